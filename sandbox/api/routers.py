"""Virtual routers: their floating addresses and their VMs."""

from .. import actions, creation, leases, lifecycle, quotas, recovery, template
from ..cloud import Cloud
from ..errors import ACTION, Refused
from ..model import Account, Router, Vm
from ..rights import Right, denied, fetch, restricted_in
from ..template import integer, is_yes
from .owned import instance_of, take_name
from .registry import write

_FLOATING = ("IP", "MAC", "VLAN_ID")


@write("vrouter.allocate")
def allocate(cloud: Cloud, user: Account, text: str) -> int:
    given, pool = template.parse(text), cloud.routers
    if not (user.is_admin or cloud.creates_routers):
        raise denied(user, "Not authorized to perform CREATE VROUTER.")
    router = Router(id=pool.next_id, name=take_name(pool, given), uid=user.id, gid=user.gid, template=given)
    nics = given.vectors("NIC")
    try:
        for index, nic in enumerate(nics):
            network = creation.find_network(cloud, user, nic)
            nic.update(NETWORK=network.name, NETWORK_ID=str(network.id), NIC_ID=str(index))
            if is_yes(nic.get("FLOATING_IP")):
                lease = leases.take(network, ("VROUTER", router.id), nic.pop("IP", ""))
                nic.update({f"VROUTER_{key}" if key in _FLOATING else key: value for key, value in lease.items()})
        charges = quotas.lease_charges([nic for nic in nics if "VROUTER_MAC" in nic])
        quotas.check(cloud, user.id, user.gid, charges)
    except Refused:
        leases.give_back_all(cloud, nics, "VROUTER_IP", ("VROUTER", router.id))
        raise
    quotas.charge(cloud, router, charges)
    return pool.add(router).id


@write("vrouter.instantiate")
def instantiate(
    cloud: Cloud, user: Account, router_id: int, count: int, template_id: int, name: str, hold: bool, extra: str
) -> int:
    router = fetch(cloud, user, cloud.routers, router_id, Right.MANAGE)
    if template_id == -1 and (template_id := integer(router.template.text("TEMPLATE_ID"))) == -1:
        raise Refused("A template ID was not provided, and the virtual router does not have a default one", ACTION)
    source = fetch(cloud, user, cloud.templates, template_id, Right.USE)
    if not is_yes(source.template.text("VROUTER")):
        raise Refused("Only virtual router templates are allowed", ACTION)
    created: list[Vm] = []
    try:
        for index in range(count):
            given = instance_of(cloud, user, source, (name or f"vr-{router.name}-%i").replace("%i", str(index)), extra)
            given["VROUTER_ID"] = str(router_id)
            given["VROUTER_KEEPALIVED_ID"] = router.template.text("KEEPALIVED_ID", str(router_id % 255 + 1))
            if nics := router.template.vectors("NIC"):
                dropped = restricted_in(cloud)["NIC"]  # Silently, and for an administrator too.
                given["NIC"] = [{key: value for key, value in nic.items() if key not in dropped} for nic in nics]
            created.append(creation.create_vm(cloud, user, given, hold))
    except Refused:
        for vm in created:
            lifecycle.enter(cloud, vm, "DONE")
        raise
    router.vms.update(vm.id for vm in created)
    router.template["TEMPLATE_ID"] = str(template_id)
    return router_id


@write("vrouter.delete")
def delete(cloud: Cloud, user: Account, router_id: int) -> int:
    router = fetch(cloud, user, cloud.routers, router_id, Right.MANAGE)
    for vm in [cloud.vms[vm_id] for vm_id in sorted(router.vms)]:
        if vm.state in actions.NEXT_STATES["terminate-hard"]:
            actions.perform(cloud, vm, "terminate-hard")
        else:
            recovery.delete(cloud, vm)
    leases.give_back_all(cloud, router.template.vectors("NIC"), "VROUTER_IP", ("VROUTER", router_id))
    quotas.charge(cloud, router, {})
    cloud.routers.remove(router)
    return router_id
