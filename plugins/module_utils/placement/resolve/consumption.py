"""What a VM takes of all that hosts share, counted as OpenNebula counts it.

A quota is not always charged with what is really used, so each has a kind of its own. VM, NETWORK, IMAGE and DATASTORE
are the quotas' kinds. ADDRESS, SYSTEM and IMAGE_SPACE are the addresses and the room on the two types of datastore.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import TypeAlias

from ...cloud.storage import Image
from ...cloud.vms import Vm
from ...spec.model import ROUTER
from .context import Context
from .machine import machine_attributes
from .targets import Store, Target

# Amounts by the kind of object, its id, and the name that OpenNebula's quotas have for the amount.
Consumption: TypeAlias = "Counter[tuple[str, int | None, str]]"

WHOLE_METRICS = ("VMS", "MEMORY", "PCI_DEV", "PCI_NIC", "SYSTEM_DISK_SIZE", "LEASES", "RVMS", "IMAGES", "SIZE")


def scale_of(metric: str) -> int:
    """CPU, and the attribute of a generic quota, may be a fraction. Those are counted in hundredths."""
    return 1 if metric.removeprefix("RUNNING_") in WHOLE_METRICS else 100


def planned_consumption(context: Context, target: Target, store: Store | None) -> Consumption:
    group, cluster_id, charged = target.group, target.site.cluster.id, target.charged
    inherited = target.template.attributes if target.template else {}
    attributes = {**inherited, **group.further_attributes, **machine_attributes(target)}
    used = _vm(cluster_id, attributes, len(group.pci), is_running=True)
    used["VM", cluster_id, "SYSTEM_DISK_SIZE"] = charged.size if store else 0
    # The quota counts even a NIC that has the router's floating address and none of its own.
    used.update(("NETWORK", network.id, "LEASES") for network in target.networks)
    leasing = list(target.networks)
    if group.role == ROUTER and leasing and shares_public_address(context):
        del leasing[0]
    used.update(("ADDRESS", network.id, "LEASES") for network in leasing)
    used.update(("IMAGE", disk.image.id, "RVMS") for disk in target.disks if disk.image)
    if store:
        used["SYSTEM", store.datastore.id, "SIZE"] = store.size
        used.update({("IMAGE_SPACE", key, "SIZE"): amount for key, amount in store.beside_images.items()})
        used.update({("DATASTORE", key, "SIZE"): amount for key, amount in charged.beside_images.items()})
    return used


def shares_public_address(context: Context) -> bool:
    """Whether the router's VMs do with its floating address on the public network."""
    public = context.home.networks.get("public")
    if public is None or not context.deployment.provisioner.makes_vms:
        return False
    return public is context.home.networks.get("private") or context.addressing(public).is_floating_only


def actual_consumption(vm: Vm) -> Consumption:
    attributes = {**vm.attributes, "CPU": vm.cpu / 100, "VCPU": vm.vcpu, "MEMORY": vm.memory}
    is_running = vm.state not in ("POWEROFF", "SUSPENDED", "STOPPED", "UNDEPLOYED")
    used = _vm(vm.cluster_id, attributes, vm.pci_count, is_running)
    on_system = sum(disk.size for disk in vm.disks if disk.is_on_system_datastore)
    used["VM", vm.cluster_id, "SYSTEM_DISK_SIZE"] = used["SYSTEM", vm.datastore_id, "SIZE"] = on_system
    for disk in (disk for disk in vm.disks if disk.beside_image_in is not None):
        used.update({(kind, disk.beside_image_in, "SIZE"): disk.size for kind in ("DATASTORE", "IMAGE_SPACE")})
    used.update(("NETWORK", nic.network_id, "LEASES") for nic in vm.nics)
    used.update(("ADDRESS", nic.network_id, "LEASES") for nic in vm.nics if nic.address or not nic.floating_address)
    used.update(("IMAGE", disk.image_id, "RVMS") for disk in vm.disks if disk.image_id is not None)
    return used


def image_consumption(images: Iterable[Image]) -> Consumption:
    used: Consumption = Counter()
    for image in images:
        used["DATASTORE", image.datastore_id, "IMAGES"] += 1
        used["DATASTORE", image.datastore_id, "SIZE"] += image.size
    return used


def _vm(cluster_id: int | None, attributes: Mapping[str, object], devices: int, is_running: bool) -> Consumption:
    """Any attribute that is a number may have a generic quota."""
    amounts = {}
    for key, value in {**attributes, "VMS": 1, "PCI_DEV": devices}.items():
        if isinstance(value, (str, int, float)):
            with suppress(ValueError, OverflowError):
                amounts[key] = max(0, round(float(value) * scale_of(key)))
    prefixes = ("", "RUNNING_") if is_running else ("",)
    return Counter({("VM", cluster_id, prefix + key): n for prefix in prefixes for key, n in amounts.items()})
