"""How a VM differs from what its group would be built as today. Only an upgrade changes that."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ...cloud.tags import Key
from ...cloud.vms import Vm
from ...findings import Path, variable_path
from ...spec.model import CONTROL_PLANE, SEED, WORKER, Deployment, Group
from ...spec.node_files import files_digest
from ...wording import cpus, listed, size
from ..resolve.context import Context

_SETTINGS = ("pci", "topology", "security_groups", "disks", "start_script", "user_data", "context")
_INSTALLATION = ("rke2_config", "api_names", "endpoint", "proxy")


@dataclass(frozen=True)
class Difference:
    text: str  # What the VM has, and then what is wanted.
    unset: Path | None = None  # The variable that is left out, where only a default asks for the change.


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
    registries = files_digest(kubernetes.files.registries)
    return _digest({"config": dict(group.rke2_config), "names": names, "proxy": proxy, "registries": registries})


def _digest(settings: dict[str, object]) -> str:
    text = json.dumps({key: value for key, value in settings.items() if value}, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def drift(context: Context, group: Group, vm: Vm) -> list[Difference]:
    if group.role == SEED or vm.tag is None or context.deployment.provisioner.has_server:
        return []
    return [
        *_in_size(context, group, vm),
        *_in_image_and_network(context, group, vm),
        *_in_settings(context, group, vm),
    ]


def described(differences: Iterable[Difference]) -> str:
    return "; ".join(difference.text for difference in differences)


def unrequested(differences: Iterable[Difference]) -> str:
    """Empty where the variables ask for each difference."""
    names = dict.fromkeys(variable_path(item.unset) for item in differences if item.unset)
    return (
        f"Only a default asks for that. Set {listed(names)} to what you want, even if that is empty." if names else ""
    )


def _in_size(context: Context, group: Group, vm: Vm) -> Iterator[Difference]:
    entry = context.deployment.given(group.path)
    has_flavour = group.role == WORKER and "flavour" in entry  # A control plane's flavour is a count.

    def unset(key: str) -> Path | None:
        return None if has_flavour or key in entry else (*group.path, key)

    sizes = [("cpu", "", vm.cpu, group.cpu, cpus), ("memory", " of memory", vm.memory, group.memory, size)]
    if group.disk_size and vm.disks:
        sizes.append(("disk_size", " of disk", vm.disks[0].size, group.disk_size, size))
    for key, what, has, wanted, unit in sizes:
        if has != wanted:
            yield Difference(f"{unit(has)}{what}, not {unit(wanted)}", unset(key))
    if vm.vcpu != group.vcpu:
        follows_cpu = "vcpu" not in entry and vm.cpu != group.cpu
        yield Difference(f"{vm.vcpu} virtual CPUs, not {group.vcpu}", unset("cpu" if follows_cpu else "vcpu"))


def _in_image_and_network(context: Context, group: Group, vm: Vm) -> Iterator[Difference]:
    made_for = vm.tag.number(Key.CLUSTER_ID) if vm.tag else None
    if (site := context.site_in(group, vm.cluster_id if vm.was_deployed else made_for)) is None:
        return
    boot, snapshot = context.target(group, site).boot, context.snapshot
    if boot and vm.disks and (image_id := vm.disks[0].image_id) != (boot.image and boot.image.id):
        unset = None if group.image_role in site.location.images else ("images", group.image_role)
        yield Difference(f"image {snapshot.images.get(image_id or 0, image_id)}, not {boot}", unset)
    network = site.networks.get("private") if group.is_node else None
    if network and vm.nics and (network_id := vm.nics[0].network_id) != network.id:
        yield Difference(f"network {snapshot.networks.get(network_id, network_id)}, not {network}")


def _in_settings(context: Context, group: Group, vm: Vm) -> Iterator[Difference]:
    deployment = context.deployment
    entry, has, wanted = deployment.given(group.path), vm.marked(Key.KUBERNETES), deployment.kubernetes_version
    if has and has.removesuffix("+rke2r1") != wanted.removesuffix("+rke2r1") and deployment.provisioner.has_kubernetes:
        is_given = "kubernetes_version" in deployment.variables
        yield Difference(f"Kubernetes {has}, not {wanted}", None if is_given else ("kubernetes_version",))
    if vm.marked(Key.SETTINGS) not in ("", settings_digest(group)):
        is_given = any(key in entry for key in _SETTINGS)
        yield Difference(
            "other devices, disks, security groups or context", None if is_given else (*group.path, "context")
        )
    if vm.marked(Key.RKE2) not in ("", installation_digest(deployment, group)):
        is_given = "rke2_config" in entry or any(key in deployment.given(("kubernetes",)) for key in _INSTALLATION)
        yield Difference("another configuration of RKE2", None if is_given else ("kubernetes", "rke2_config"))
