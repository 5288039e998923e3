"""How a VM differs from what its group would be built as today. Only a replacement can mend that."""

from __future__ import annotations

import hashlib
import json

from ...cloud.tags import Key
from ...cloud.vms import Vm
from ...spec.model import CONTROL_PLANE, SEED, Deployment, Group
from ...wording import cpus, size
from ..resolve.context import Context


def settings_digest(group: Group) -> str:
    """Stands in the tag for the settings that cannot be read back from a VM. Unset ones add nothing to it."""
    settings: dict[str, object] = {
        "pci": [str(kind) for kind in group.pci],
        "pin_policy": group.is_pinned and group.pin_policy,
        "hugepage_size": group.hugepage_size,
        "security_groups": [[item.id, item.name] for item in group.security_groups],
        "disks": [[disk.size, disk.image and [disk.image.id, disk.image.name]] for disk in group.disks],
        "start_script": group.start_script,
        "user_data": group.user_data,
        "context": dict(group.context),
    }
    return _digest(settings)


def installation_digest(deployment: Deployment, group: Group) -> str:
    """Stands in the tag for what RKE2 was configured with."""
    kubernetes = deployment.kubernetes
    names = group.role == CONTROL_PLANE and [*kubernetes.api_names, *filter(None, [kubernetes.endpoint])]
    proxy = kubernetes.proxy and [kubernetes.proxy, *kubernetes.no_proxy]
    return _digest({"config": dict(group.rke2_config), "names": names, "proxy": proxy})


def _digest(settings: dict[str, object]) -> str:
    text = json.dumps({key: value for key, value in settings.items() if value}, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def drift(context: Context, group: Group, vm: Vm) -> list[str]:
    """Each difference, as "what it has, not what is wanted"."""
    if group.role == SEED or vm.tag is None:
        return []
    sizes = [("", vm.cpu, group.cpu, cpus), (" of memory", vm.memory, group.memory, size)]
    if group.disk_size and vm.disks:
        sizes.append((" of disk", vm.disks[0].size, group.disk_size, size))
    found = [f"{unit(has)}{what}, not {unit(wanted)}" for what, has, wanted, unit in sizes if has != wanted]
    if vm.vcpu != group.vcpu:
        found.append(f"{vm.vcpu} virtual CPUs, not {group.vcpu}")
    site = context.site_in(group, vm.cluster_id if vm.was_deployed else vm.tag.number(Key.CLUSTER_ID))
    boot = site and context.target(group, site).boot
    if boot and vm.disks and vm.disks[0].image_id != (boot.image and boot.image.id):
        found.append(
            f"image {context.snapshot.images.get(vm.disks[0].image_id or 0, vm.disks[0].image_id)}, not {boot}"
        )
    network = site.networks.get("private") if site and group.is_node else None
    if network and vm.nics and vm.nics[0].network_id != network.id:
        found.append(
            f"network {context.snapshot.networks.get(vm.nics[0].network_id, vm.nics[0].network_id)}, not {network}"
        )
    has, wanted = vm.marked(Key.KUBERNETES), context.deployment.kubernetes_version
    if (
        has
        and has.removesuffix("+rke2r1") != wanted.removesuffix("+rke2r1")
        and context.deployment.provisioner.has_kubernetes
    ):
        found.append(f"Kubernetes {has}, not {wanted}")
    if vm.tag.details.get(Key.SETTINGS, settings_digest(group)) != settings_digest(group):
        found.append("other devices, disks, security groups or context")
    if vm.marked(Key.RKE2) not in ("", installation_digest(context.deployment, group)):
        found.append("another configuration of RKE2")
    return found
