"""What a VM template and vm_attributes ask of a host and of a system datastore."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from ...cloud.storage import Datastore, Template
from ...cloud.template import member_of
from ...spec.model import Group, HostRule
from ...wording import shortened
from ..expressions.globs import literal
from ..expressions.requirement import parse_requirement

_ENCRYPTION = {"SEV": "SEV*", "SEV-ES": "SEV-*"}  # A later kind serves for an earlier one.


def expression_in(template: Template | None, key: str) -> str:
    attributes = template.attributes if template else {}
    return str(attributes.get(f"SCHED_{key}") or attributes.get(key, "")).replace("\r", " ").replace("\n", " ").strip()


def host_rules(group: Group, template: Template | None) -> Iterator[HostRule]:
    if text := expression_in(template, "REQUIREMENTS"):
        yield HostRule(text, f"does not meet the requirements of template {template}, `{shortened(text)}`")
    attributes = group.further_attributes
    firmware = member_of(attributes, "OS", "FIRMWARE")
    if firmware.upper() not in ("", "BIOS", "UEFI"):
        yield firmware_rule(firmware)
    for feature in filter(None, member_of(attributes, "CPU_MODEL", "FEATURES").split(",")):
        yield HostRule(f'KVM_CPU_FEATURES = "*{feature}*"', f"lacks the CPU feature {feature}", is_implied=True)
    if kind := member_of(attributes, "MEMORY_ENCRYPTION", "TYPE"):
        expression = f'MEMORY_ENCRYPTION = "{_ENCRYPTION.get(kind, kind)}"'
        yield HostRule(expression, f"lacks the memory encryption {kind}", is_implied=True)


def firmware_rule(firmware: str) -> HostRule:
    """Only a host or a cluster with a list of its own can be judged. Otherwise the driver's list counts."""
    expression = f'!(OVMF_UEFIS = "?*") | OVMF_UEFIS = "*{literal(firmware)}*"'
    return HostRule(expression, f"does not allow the firmware {firmware} in OVMF_UEFIS")


def datastore_rule(template: Template | None) -> str:
    driver = str(template.attributes.get("TM_MAD_SYSTEM", "")).strip() if template else ""
    text = expression_in(template, "DS_REQUIREMENTS")
    return f'({text}) & TM_MAD = "{driver}"' if text and driver else text or (driver and f'TM_MAD = "{driver}"')


def meets(datastore: Datastore, rule: str) -> bool:
    return not rule or parse_requirement(rule).matches(_Subject(datastore))


@dataclass(frozen=True)
class _Subject:
    datastore: Datastore

    def values(self, name: str) -> list[str]:
        datastore = self.datastore
        if name == "CLUSTERS/ID":
            return [str(cluster_id) for cluster_id in datastore.cluster_ids]
        own = {
            "ID": datastore.id,
            "NAME": datastore.name,
            "TM_MAD": datastore.driver,
            "FREE_MB": datastore.reported_free,
        }
        value = {**own, **datastore.attributes}.get(name)
        return [] if value is None else [str(value)]
