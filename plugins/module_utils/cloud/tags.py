"""The mark on every object that the collection creates. docs/architecture.md describes the format."""

from __future__ import annotations

import xml.etree.ElementTree as ET
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum

from .template import Attributes, vector, whole_number

ATTRIBUTE = "ONEKS_ANSIBLE"
FORMAT = 1
RECORD_FORMAT = 2  # Of a record that holds the variables. An earlier release would let them go out of date.
DOCUMENT_TYPE = 7420


class Key(StrEnum):
    """The details that a tag can hold, beside its format, deployment, group and owner."""

    # Of a VM.
    INDEX = "INDEX"
    CLUSTER_ID = "CLUSTER_ID"  # The record has it too.
    SETTINGS = "SETTINGS"
    DISKS = "DISKS"
    NICS = "NICS"
    DIGESTS = "DIGESTS"
    TEMPLATE = "TEMPLATE"
    REPLACES = "REPLACES"
    JOINED = "JOINED"
    KUBERNETES = "KUBERNETES"  # The record has it too.
    RKE2 = "RKE2"
    RKE2_DIGESTS = "RKE2_DIGESTS"
    LABELS = "LABELS"
    LEAVING = "LEAVING"
    MANIFESTS = "MANIFESTS"
    RESTORED = "RESTORED"
    PROVED = "PROVED"
    CHANGING = "CHANGING"
    # Of all that is made for a team.
    TEAM = "TEAM"
    # Of a template, and of an imported image.
    CONTENT = "CONTENT"
    SOURCE = "SOURCE"
    # Of the record.
    KIND = "KIND"  # The lock has it too.
    PROVISIONER = "PROVISIONER"
    PROTECTED = "PROTECTED"
    BUILT = "BUILT"
    CLAIM = "CLAIM"
    ADDRESSES = "ADDRESSES"
    FOUNDER = "FOUNDER"
    CNI = "CNI"
    AGREED = "AGREED"
    RESTORING = "RESTORING"
    TOKEN = "TOKEN"
    REPLACING = "REPLACING"
    VMS = "VMS"
    GROUPS = "GROUPS"
    RETIRED = "RETIRED"
    TRANSFER = "TRANSFER"  # The notice to the new owner has it too.
    TAKEN_FROM = "TAKEN_FROM"
    POLICY = "POLICY"
    VARIABLES = "VARIABLES"
    # Of the record and the VM group that we add to a cluster of the stock OneKS server.
    STOCK_ID = "STOCK_ID"
    # Of the lock.
    RUN = "RUN"
    BEAT = "BEAT"
    PLACING = "PLACING"
    ORIGINS = "ORIGINS"


Details = Mapping[Key, object]  # None removes a detail.


@dataclass(frozen=True)
class Tag:
    deployment: str
    group: str
    owner: int | None
    details: Mapping[str, str] = field(default_factory=dict)
    format: int = FORMAT

    @classmethod
    def read(cls, template: ET.Element | None) -> Tag | None:
        values = vector(None if template is None else template.find(ATTRIBUTE))
        if (number := whole_number(values.pop("FORMAT", ""))) is None:
            return None
        owner = values.pop("OWNER", "")
        deployment, group = values.pop("DEPLOYMENT", ""), values.pop("GROUP", "")
        return cls(deployment, group, whole_number(owner), values, number)

    @property
    def newest_format(self) -> int:
        """That this release can read, for such an object."""
        return RECORD_FORMAT if Key.KIND in self.details else FORMAT

    def number(self, key: Key) -> int | None:
        return whole_number(self.details.get(key, ""))

    def changed(self, details: Details) -> Tag:
        """A copy with these details set, or removed where they are None."""
        merged = {**self.details, **{key.value: value for key, value in details.items()}}
        kept = {key: str(value) for key, value in merged.items() if value is not None}
        return replace(self, details=kept, format=RECORD_FORMAT if details.get(Key.VARIABLES) else self.format)

    def attributes(self) -> Attributes:
        named = {"DEPLOYMENT": self.deployment or None, "GROUP": self.group or None, "OWNER": self.owner}
        return {ATTRIBUTE: {"FORMAT": self.format, **named, **self.details}}
