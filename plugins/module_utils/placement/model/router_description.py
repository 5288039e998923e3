"""What the virtual router is made of: the router itself, the template that its VMs need, and their context."""

from __future__ import annotations

from ...cloud.networks import Network
from ...cloud.tags import Key
from ...cloud.template import Attributes
from ...spec.model import CONTROL_PLANE, ROUTER
from ...spec.ports import API_PORT, JOIN_PORT
from ..resolve.consumption import shares_public_address
from ..resolve.context import Context
from ..resolve.targets import Target
from .description import Description, vm_restrictions


def describe_router(context: Context) -> Description:
    """OpenNebula takes any router, and then drops the restricted attributes of its NICs from its VMs, for everyone."""
    owned, target = context.owned, context.target_at(context.deployment.group(ROUTER), None)
    # Nodes and kubeconfigs know the addresses of a router that was lost, so its successor takes them again.
    known = (owned.recorded(Key.ADDRESSES) or "").split() if owned.vms else []
    public, private = known if len(known) == 2 else (context.deployment.public_address, None)
    nics = [
        _floating_nic(context, target, network, address)
        for network, address in zip(target.networks, (public, private), strict=False)
    ]
    if shares_public_address(context):
        nics[0]["FLOATING_ONLY"] = True
    dropped = context.snapshot.settings.vm_restrictions.broken_by({"NIC": [{**item, "IP": None} for item in nics]})
    attributes = {"NAME": f"{owned.name}-router", "NIC": nics, **owned.tag(ROUTER).attributes()}
    return Description(attributes, refused=tuple(dropped))


def describe_router_template(context: Context) -> Description:
    owned = context.owned
    attributes = {"NAME": owned.template_name(ROUTER), "VROUTER": True, **owned.tag(ROUTER).attributes()}
    return Description.within(vm_restrictions(context.snapshot), attributes, ())


def router_context(context: Context) -> Attributes:
    public = context.home.networks.get("public")
    servers = ",".join(context.deployment.kubernetes.dns_servers or (public.dns_servers if public else ()))
    return {
        "ONEAPP_VNF_ROUTER4_ENABLED": True,
        "ONEAPP_VNF_NAT4_ENABLED": True,
        "ONEAPP_VNF_NAT4_INTERFACES_OUT": "eth0",
        "ONEAPP_VNF_DNS_ENABLED": True,
        "ONEAPP_VNF_DNS_USE_ROOTSERVERS": not servers,
        "ONEAPP_VNF_DNS_NAMESERVERS": servers or None,
        **(balancer_context(context, 0) if context.deployment.provisioner.makes_vms else {}),
    }


def balancer_context(context: Context, at_least: int) -> dict[str, str]:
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


def nic(target: Target, network: Network) -> Attributes:
    return {"NETWORK_ID": network.id, "SECURITY_GROUPS": ",".join(map(str, target.security_group_ids)) or None}


def _floating_nic(context: Context, target: Target, network: Network, wanted: str | None) -> Attributes:
    addressing = context.addressing(network)
    if not (wanted and network.holds(wanted)):
        wanted = addressing.free_address() if addressing.is_floating_only and addressing.stray_range(1) else None
    return {**nic(target, network), "FLOATING_IP": True, "IP": wanted}
