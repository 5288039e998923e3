"""What the virtual router is made of: the router itself, the template that its VMs need, and their context."""

from __future__ import annotations

from ...cloud.tags import Key
from ...cloud.template import Attributes
from ...spec.model import ROUTER
from ..resolve.consumption import shares_public_address
from ..resolve.context import Context
from ..resolve.nics import TargetNic
from .balancer_description import balancer_context
from .description import Description, vm_restrictions


def describe_router(context: Context) -> Description:
    """OpenNebula takes any router, and then drops the restricted attributes of its NICs from its VMs, for everyone."""
    owned, target = context.owned, context.target_at(context.deployment.group(ROUTER), None)
    # Nodes and kubeconfigs know the addresses of a router that was lost, so its successor takes them again.
    known = (owned.recorded(Key.ADDRESSES) or "").split() if owned.vms else []
    public, private = known if len(known) == 2 else (context.deployment.public_address, None)
    nics = [
        _floating_nic(context, item, address) for item, address in zip(target.nics, (public, private), strict=False)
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
        **(balancer_context(context, {}) if context.deployment.provisioner.makes_vms else {}),
    }


def _floating_nic(context: Context, nic: TargetNic, wanted: str | None) -> Attributes:
    network = nic.network
    addressing = context.addressing(network)
    if not (wanted and network.holds(wanted)):
        wanted = addressing.free_address() if addressing.is_floating_only and addressing.stray_range(1) else None
    return {**nic.attributes, "FLOATING_IP": True, "IP": wanted}
