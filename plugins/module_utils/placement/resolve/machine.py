"""A VM's hardware, as the attributes of an OpenNebula template. It is the part of its description that quotas count."""

from __future__ import annotations

from ...cloud.template import TO_COME, Attributes
from .architectures import FIRMWARE
from .targets import Target, TargetDisk


def machine_attributes(target: Target) -> Attributes:
    group = target.group
    arch, firmware = group.scheduling.arch, FIRMWARE.get(group.scheduling.arch)
    # The default model hides from the guest the very features that it was placed for, and KVM on ARM has no other.
    shows_the_cpu = group.scheduling.cpu_features or firmware
    return {
        "CPU": f"{group.cpu / 100:g}",
        "VCPU": group.vcpu,
        "MEMORY": group.memory,
        "OS": {
            "ARCH": arch,
            **({"MACHINE": "virt", "FIRMWARE": firmware, "FIRMWARE_SECURE": False} if firmware else {}),
        },
        "CPU_MODEL": {"MODEL": "host-passthrough" if shows_the_cpu else None},
        "TOPOLOGY": {
            "PIN_POLICY": group.pin_policy.upper() if group.is_pinned else None,
            "HUGEPAGE_SIZE": group.hugepage_size or None,
        },
        "PCI": [
            {key: code or None for key, code in zip(("VENDOR", "DEVICE", "CLASS"), kind.codes, strict=True)}
            for kind in group.pci
        ],
        "DISK": [disk_attributes(disk) for disk in target.disks],
    }


def disk_attributes(disk: TargetDisk) -> Attributes:
    if disk.source is None:
        return {"TYPE": "fs", "FORMAT": "raw", "SIZE": disk.size, "DEV_PREFIX": disk.device_prefix}
    image_id = disk.source.image.id if disk.source.image else TO_COME
    return {"IMAGE_ID": image_id, "SIZE": disk.size if disk.size > disk.source.size else None}
