"""What a VM of a group is made of, as the attributes of an OpenNebula template."""

from __future__ import annotations

from ..cloud.networks import Network
from ..cloud.tags import Details, Key
from ..cloud.template import Attributes, encoded
from ..placement.existing.drift import settings_digest
from ..placement.model.scheduler_rules import grouping_for, rules_for
from ..placement.resolve.context import Context
from ..placement.resolve.targets import Target, TargetDisk
from ..placement.solver.problem import Spot
from ..spec.appliance_text import readable_key, unreadable_part
from ..spec.model import ROUTER, SEED, Group


def target_at(context: Context, group: Group, spot: Spot | None) -> Target:
    return context.target(group, context.site_at(group, spot))


def blueprint(context: Context, group: Group, spot: Spot | None, details: Details) -> Attributes:
    """`details` go into the tag."""
    target = target_at(context, group, spot)
    tag = context.owned.tag(
        group.name, {Key.CLUSTER_ID: target.site.cluster.id, Key.SETTINGS: settings_digest(group), **details}
    )
    return {
        "CPU": f"{group.cpu / 100:g}",
        "VCPU": group.vcpu,
        "MEMORY": group.memory,
        "OS": {"ARCH": group.scheduling.arch},
        # The default model hides from the guest the very features that it was placed for.
        "CPU_MODEL": {"MODEL": "host-passthrough" if group.scheduling.cpu_features else None},
        "TOPOLOGY": {
            "PIN_POLICY": group.pin_policy.upper() if group.is_pinned else None,
            "HUGEPAGE_SIZE": group.hugepage_size or None,
        },
        "PCI": [
            {key: code or None for key, code in zip(("VENDOR", "DEVICE", "CLASS"), kind.codes, strict=True)}
            for kind in group.pci
        ],
        "DISK": [_disk(disk) for disk in target.disks],
        # A router's VMs take their NICs from the router.
        "NIC": [] if group.role == ROUTER else [_node_nic(context, target, network) for network in target.networks],
        "NIC_DEFAULT": {"MODEL": "virtio"},
        "GRAPHICS": {"TYPE": "vnc", "LISTEN": "0.0.0.0"},
        "FEATURES": {"GUEST_AGENT": True},
        "CONTEXT": _context(context, group),
        "VMGROUP": _membership(context, group),
        **{key: value or None for key, value in rules_for(context, group, spot).attributes().items()},
        **tag.attributes(),
    }


def nic(target: Target, network: Network) -> Attributes:
    return {"NETWORK_ID": network.id, "SECURITY_GROUPS": ",".join(map(str, target.security_group_ids)) or None}


def _node_nic(context: Context, target: Target, network: Network) -> Attributes:
    has_router = target.group.is_node and context.deployment.group(ROUTER).count > 0
    router = next(iter(context.owned.routers), None) if has_router else None
    gateway = router.addresses[-1] if router and router.network_ids[-1:] == (network.id,) else None
    servers = " ".join(context.deployment.kubernetes.dns_servers) or None
    return {
        **nic(target, network),
        "IP": _own_address(context, target, network),
        "GATEWAY": gateway,
        "DNS": gateway or servers,
    }


def _own_address(context: Context, target: Target, network: Network) -> str | None:
    """A seed that comes before the router must not be given the address that the router is to have."""
    reserved = context.deployment.public_address
    if target.group.role != SEED or context.owned.routers or not (reserved and network.holds(reserved)):
        return None
    taken = {reserved, *context.snapshot.leases(network.id)}
    return next((address for address in network.addresses() if address not in taken), None)


def _disk(disk: TargetDisk) -> Attributes:
    if disk.source is None or disk.source.image is None:
        return {"TYPE": "fs", "FORMAT": "raw", "SIZE": disk.size}
    return {"IMAGE_ID": disk.source.image.id, "SIZE": disk.size if disk.size > disk.source.size else None}


def _context(context: Context, group: Group) -> Attributes:
    encoding = "base64" if group.user_data else None
    return {
        "NETWORK": True,
        "SET_HOSTNAME": "$NAME",
        "GROW_FS": "/",
        "SSH_PUBLIC_KEY": _ssh_keys(context, group),
        "TOKEN": True if context.snapshot.settings.onegate_endpoint else None,
        "START_SCRIPT_BASE64": encoded(group.start_script) or None,
        "USER_DATA": encoded(group.user_data) or None,
        "USER_DATA_ENCODING": encoding,  # As OpenNebula's context packages spell it,
        "USERDATA_ENCODING": encoding,  # and as cloud-init does.
        **group.context,
    }


def _ssh_keys(context: Context, group: Group) -> str:
    given = context.deployment.kubernetes.ssh_keys
    every_key = [*given, *context.snapshot.caller.ssh_keys]
    if not group.is_node and any(map(unreadable_part, every_key)):
        return "\n".join(filter(None, map(readable_key, every_key)))
    return "\n".join([*given, "$USER[SSH_PUBLIC_KEY]"])  # OpenNebula cannot parse a line break after a variable.


def _membership(context: Context, group: Group) -> Attributes | None:
    grouping = grouping_for(context.deployment)
    role = grouping.role_of.get(group.name)
    vm_group = grouping.served_by(context.owned.vm_groups) if role else None
    return {"VMGROUP_ID": vm_group.id, "ROLE": role} if vm_group else None
