"""A setting in which a VM is not as the variables say, with its old and its new value."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from ...findings import Path, variable_path
from ...wording import listed


class Setting(StrEnum):
    """Each is named after its variable. The comments say what a difference's `old` and `new` are."""

    CPU = "cpu"  # Hundredths of a CPU.
    VCPU = "vcpu"
    MEMORY = "memory"  # MB.
    DISK_SIZE = "disk_size"  # MB. `device` is the disk's id.
    IMAGE = "image"  # An image's id, and an ImageChoice.
    NETWORK = "network"  # The private network's id.
    DISKS = "disks"  # A VmDisk and a TargetDisk. One is None for a disk to add or to remove.
    NICS = "nics"  # A Nic and a TargetNic, likewise.
    SECURITY_GROUPS = "security_groups"  # Sets of ids, the network's own included. `device` is the NIC's id.
    KUBERNETES_VERSION = "kubernetes_version"
    # These are compared by digest. Their values are text, and None where they are unknown or may be secret.
    PCI = "pci"
    TOPOLOGY = "topology"
    START_SCRIPT = "start_script"
    USER_DATA = "user_data"
    CONTEXT = "context"
    VM_ATTRIBUTES = "vm_attributes"
    TEMPLATE = "template"
    RKE2_CONFIG = "rke2_config"


@dataclass(frozen=True)
class Difference:
    """Two are equal where they read the same, so that a message can name the VMs that differ alike."""

    setting: Setting
    text: str
    old: Any = field(default=None, compare=False, repr=False)
    new: Any = field(default=None, compare=False, repr=False)
    device: int | None = field(default=None, compare=False)
    unset: Path | None = None  # The variable that is left out, where only a default asks for the change.


def described(differences: Iterable[Difference]) -> str:
    return "; ".join(dict.fromkeys(difference.text for difference in differences))


def unrequested(differences: Iterable[Difference]) -> str:
    """Empty where the variables ask for each difference."""
    paths = dict.fromkeys(item.unset for item in differences if item.unset)
    if not paths:
        return ""
    nothing = "`none`" if all(path[-1] == Setting.TEMPLATE for path in paths) else "empty"
    names = listed(map(variable_path, paths))
    return f"Only a default asks for that. Set {names} to what you want, even if that is {nothing}."
