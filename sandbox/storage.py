"""Transfer drivers: where each puts a VM's disks, and which system datastores it can work with."""

from collections import Counter

from .cloud import Cloud
from .errors import ACTION, Refused
from .model import Datastore, Vm, target_of
from .template import integer

_OVER_SSH = {"LN_TARGET_SSH": "SYSTEM", "CLONE_TARGET_SSH": "SYSTEM", "DISK_TYPE_SSH": "FILE"}
_TARGETS = {
    "shared": {"LN_TARGET": "NONE", "CLONE_TARGET": "SYSTEM", **_OVER_SSH},
    "qcow2": {"LN_TARGET": "NONE", "CLONE_TARGET": "SYSTEM", **_OVER_SSH},
    "ceph": {"LN_TARGET": "NONE", "CLONE_TARGET": "SELF", **_OVER_SSH},
}
PERSISTENT_ONLY = ("dev", "iscsi_libvirt")


def targets_of(driver: str) -> dict[str, str]:
    """What the stock oned.conf writes into an image datastore with this driver."""
    return _TARGETS.get(driver, {"LN_TARGET": "SYSTEM", "CLONE_TARGET": "SYSTEM"})


def beside_images(vm: Vm) -> Counter[int]:
    """The space that its disks take in each image datastore."""
    sizes = Counter[int]()
    for disk in vm.template.vectors("DISK"):
        if target_of(disk) == "SELF":
            sizes[integer(disk["DATASTORE_ID"])] += integer(disk["SIZE"])
    return sizes


def transfer_modes(cloud: Cloud, vm: Vm, system: Datastore) -> dict[int, dict[str, str]]:
    """The new targets of each disk whose image has another driver. They are set at the first deployment."""
    modes = {}
    for index, disk in enumerate([] if "TM_MAD_SYSTEM" in vm.template else vm.template.vectors("DISK")):
        if disk.get("TM_MAD", system.driver) != system.driver:
            known = cloud.datastores[integer(disk["DATASTORE_ID"])].template
            keys = ("LN_TARGET", "CLONE_TARGET", "DISK_TYPE")
            modes[index] = {key: known.text(f"{key}_{system.driver.upper()}") for key in keys}
            if not all(modes[index].values()):
                raise Refused(f"Image Datastore does not support transfer mode: {system.driver}", ACTION)
    return modes
