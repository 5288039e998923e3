"""The virtual router: the nodes' way out, and the balancer of the control plane."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import partial

from ..cloud import kinds, writes
from ..cloud.lookups import read_router, read_vms
from ..cloud.tags import Key
from ..cloud.template import Attributes
from ..cloud.vms import Vm
from ..errors import MayNotCreate, OneksError
from ..kubernetes.rke2 import API_PORT, JOIN_PORT
from ..placement.resolve.context import Context
from ..spec.model import CONTROL_PLANE, ROUTER
from .blueprint import nic, target_at
from .changes import Change, Step
from .ownership import create_owned
from .record import remember
from .run import Run

_BACK_END = re.compile(r"ONEAPP_VNF_HAPROXY_LB0_SERVER(\d+)_HOST")


def router_steps(run: Run, context: Context) -> Iterator[Step]:
    """The router itself, which holds the two addresses, and the template that OpenNebula wants for its VMs."""
    owned = context.owned
    if not owned.routers:
        yield Step(
            [Change("create", kinds.ROUTER, f"{owned.name}-router")], partial(_create, run, context), outdates_plan=True
        )
    elif owned.recorded(Key.ADDRESSES) != (addresses := " ".join(owned.routers[0].addresses)):
        yield Step([], partial(remember, run.client, owned, {Key.ADDRESSES: addresses}))
    if not owned.templates:
        name = owned.template_name(ROUTER)
        attributes = {"NAME": name, "VROUTER": True, **owned.tag(ROUTER).attributes()}
        create = partial(create_owned, run.client, owned, kinds.TEMPLATE, attributes)
        yield Step([Change("create", kinds.TEMPLATE, name)], create, outdates_plan=True)


def gateway_context(context: Context) -> Attributes:
    public = context.home.networks["public"]
    servers = ",".join(context.deployment.kubernetes.dns_servers or public.dns_servers)
    return {
        "ONEAPP_VNF_ROUTER4_ENABLED": True,
        "ONEAPP_VNF_NAT4_ENABLED": True,
        "ONEAPP_VNF_NAT4_INTERFACES_OUT": "eth0",
        "ONEAPP_VNF_DNS_ENABLED": True,
        "ONEAPP_VNF_DNS_USE_ROOTSERVERS": not servers,
        "ONEAPP_VNF_DNS_NAMESERVERS": servers or None,
    }


def create_router_vm(run: Run, context: Context, name: str, attributes: Attributes) -> int:
    router, template = context.owned.routers[0], context.owned.templates[0]
    guest_context = {**gateway_context(context), **_balancer_context(context, 0), **attributes["CONTEXT"]}
    writes.add_vm_to_router(run.client, router.id, template.id, name, {**attributes, "CONTEXT": guest_context})
    return max(read_router(run.client, router.id).vm_ids)


def balancer_steps(run: Run, context: Context, routers: Sequence[Vm]) -> Iterator[Step]:
    """Static back ends, so that the API does not depend on OneGate."""
    for vm in routers:
        guest_context = _balancer_context(context, sum(bool(_BACK_END.fullmatch(key)) for key in vm.context))
        if vm.state in ("RUNNING", "POWEROFF") and any(
            vm.context.get(key) != item for key, item in guest_context.items()
        ):
            change = Change("update", kinds.VM, vm.name, "balance the control plane")
            yield Step([change], partial(_reconfigure, run, vm, guest_context))


def _balancer_context(context: Context, at_least: int) -> dict[str, str]:
    servers = [vm.addresses[0] for vm in context.owned.vms_of(CONTROL_PLANE) if vm.addresses and not vm.is_ending]
    # A merge cannot remove a key, so a place that is no longer needed repeats a server, which the router ignores.
    servers += servers[:1] * (at_least - len(servers))
    guest_context = {"ONEAPP_VNF_HAPROXY_ENABLED": "YES"}
    for number, port in enumerate((API_PORT, JOIN_PORT)):
        prefix = f"ONEAPP_VNF_HAPROXY_LB{number}"
        guest_context |= {f"{prefix}_IP": "<ETH0_EP0>", f"{prefix}_PORT": str(port)}
        for place, address in enumerate(servers):
            guest_context |= {f"{prefix}_SERVER{place}_HOST": address, f"{prefix}_SERVER{place}_PORT": str(port)}
    return guest_context


def _reconfigure(run: Run, vm: Vm, guest_context: dict[str, str]) -> None:
    writes.update_context(run.client, vm.id, guest_context)
    run.waiter.until(
        lambda: [
            f"{vm.name} is taking its new context"
            for now in read_vms(run.client, [vm.id]).values()
            if now.state == "HOTPLUG"
        ]
    )


def _create(run: Run, context: Context) -> None:
    owned = context.owned
    target = target_at(context, context.deployment.group(ROUTER), None)
    # Nodes and kubeconfigs know the addresses of a router that was lost, so its successor takes them again.
    known = (owned.recorded(Key.ADDRESSES) or "").split() if owned.vms else []
    public, private = known if len(known) == 2 else (context.deployment.public_address, None)
    nics = [
        {**nic(target, network), "FLOATING_IP": True, "IP": address if address and network.holds(address) else None}
        for network, address in zip(target.networks, (public, private), strict=True)
    ]
    nics[0]["FLOATING_ONLY"] = True
    attributes = {"NAME": f"{owned.name}-router", "NIC": nics, **owned.tag(ROUTER).attributes()}
    try:
        create_owned(run.client, owned, kinds.ROUTER, attributes)
    except MayNotCreate:
        user = owned.snapshot.caller
        raise OneksError(
            f"User {user.name} may not create a virtual router. Ask an administrator for "
            f"`oneacl create '#{user.id} VROUTER/* CREATE'`, or set oneks_router.enabled to false."
        ) from None
