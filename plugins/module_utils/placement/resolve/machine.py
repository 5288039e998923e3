"""A VM's hardware, as the attributes of an OpenNebula template. It is the part of its description that quotas count."""

from __future__ import annotations

from ...cloud.template import TO_COME, Attributes
from .architectures import FIRMWARE
from .targets import Target, TargetDisk
from .template_faults import amount


def machine_attributes(target: Target) -> Attributes:
    group = target.group
    arch, firmware = group.scheduling.arch, FIRMWARE.get(group.scheduling.arch)
    # The default model hides from the guest the very features that it was placed for, and KVM on ARM has no other.
    shows_the_cpu = group.scheduling.cpu_features or firmware
    return {
        "CPU": _cpu(target),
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


def _cpu(target: Target) -> str:
    """In the template's own spelling, such as 2.0, which counts where a site restricts CPU."""
    given = str(target.template.attributes.get("CPU")) if target.template else ""
    return given if round(100 * amount(given)) == target.group.cpu else f"{target.group.cpu / 100:g}"


def disk_attributes(disk: TargetDisk) -> Attributes:
    if disk.source is None:
        kind = {} if "TYPE" in disk.attributes else {"TYPE": "fs", "FORMAT": "raw"}
        return {**kind, "SIZE": disk.size, "DEV_PREFIX": disk.device_prefix, **disk.attributes}
    image_id = disk.source.image.id if disk.source.image else TO_COME
    states_size = disk.size > disk.source.size or "SIZE" in disk.attributes
    return {"IMAGE_ID": image_id, **disk.attributes, "SIZE": disk.size if states_size else None}
