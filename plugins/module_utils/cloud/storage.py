"""Datastores, images, and the templates and marketplace apps that come with images."""

from __future__ import annotations

import xml.etree.ElementTree as ET
from collections.abc import Mapping
from dataclasses import dataclass, field

from .fields import Named, Owned, ids, named_fields, number, owned_fields, text
from .template import vector

_DATASTORE_KINDS = ("image", "system", "file", "backup")
_IMAGE_STATES = (
    "INIT", "READY", "USED", "DISABLED", "LOCKED", "ERROR", "CLONE", "DELETE", "USED_PERS", "LOCKED_USED",
    "LOCKED_USED_PERS",
)  # fmt: skip
_DISK_IMAGE_TYPES = (0, 1, 2)  # OS, CDROM and DATABLOCK, as against files and backups.


@dataclass(frozen=True, eq=False)
class Datastore(Named):
    kind: str
    is_enabled: bool
    cluster_ids: frozenset[int]
    driver: str
    is_shared: bool
    is_monitored: bool
    free: int
    attributes: Mapping[str, str] = field(repr=False)

    @classmethod
    def read(cls, element: ET.Element) -> Datastore:
        attributes = vector(element.find("TEMPLATE"))
        free, used, limit = (
            number(element, "FREE_MB"),
            number(element, "USED_MB"),
            number(element, "TEMPLATE/LIMIT_MB", -1),
        )
        return cls(
            **named_fields(element),
            kind=dict(enumerate(_DATASTORE_KINDS)).get(number(element, "TYPE"), "other"),
            is_enabled=number(element, "STATE") == 0,
            cluster_ids=ids(element, "CLUSTERS"),
            driver=text(element, "TM_MAD"),
            is_shared=attributes.get("SHARED", "YES").upper() == "YES",
            is_monitored=bool(free or used or number(element, "TOTAL_MB")),
            free=free if limit < 0 else max(0, min(free, limit - used)),
            attributes=attributes,
        )

    def copy_target(self, system: Datastore, is_persistent: bool) -> str | None:
        """Where a VM's copy of an image from here goes: SYSTEM, SELF or NONE. None if it cannot run from `system`."""
        compatible = self.attributes.get("COMPATIBLE_SYS_DS", "").replace(",", " ").split()
        if compatible and str(system.id) not in compatible:
            return None
        key = "LN_TARGET" if is_persistent else "CLONE_TARGET"
        if system.driver.lower() == self.driver.lower():
            return self.attributes.get(key, "SYSTEM").upper()
        return self.attributes.get(f"{key}_{system.driver.upper()}", "").upper() or None


@dataclass(frozen=True, eq=False)
class Image(Owned):
    state: str
    datastore_id: int
    datastore_name: str
    size: int
    is_disk: bool
    is_persistent: bool
    vm_ids: frozenset[int]
    error: str
    source: str = field(repr=False)

    @classmethod
    def read(cls, element: ET.Element) -> Image:
        state = number(element, "STATE")
        is_persistent = number(element, "PERSISTENT") == 1
        return cls(
            **owned_fields(element),
            state=_IMAGE_STATES[state] if state < len(_IMAGE_STATES) else str(state),
            datastore_id=number(element, "DATASTORE_ID"),
            datastore_name=text(element, "DATASTORE"),
            size=number(element, "SIZE"),
            is_disk=number(element, "TYPE") in _DISK_IMAGE_TYPES,
            is_persistent=is_persistent,
            vm_ids=ids(element, "VMS") if is_persistent else frozenset(),
            error=text(element, "TEMPLATE/ERROR") if state == _IMAGE_STATES.index("ERROR") else "",
            source=text(element, "PATH"),
        )

    @property
    def is_ready(self) -> bool:
        return self.state in ("READY", "USED", "USED_PERS")

    @property
    def is_arriving(self) -> bool:
        return self.state.startswith(("INIT", "LOCKED"))


@dataclass(frozen=True, eq=False)
class Template(Owned):
    element: ET.Element = field(repr=False)

    @classmethod
    def read(cls, element: ET.Element) -> Template:
        return cls(**owned_fields(element), element=element)

    @property
    def context(self) -> dict[str, str]:
        return vector(self.element.find("TEMPLATE/CONTEXT"))

    def uses(self, image: Image) -> bool:
        for disk in self.element.iter("DISK"):
            if disk.findtext("IMAGE_ID") == str(image.id):
                return True
            owners = (disk.findtext("IMAGE_UID"), disk.findtext("IMAGE_UNAME"))
            is_owner = owners in ((None, None), (None, image.owner_name)) or owners[0] == str(image.uid)
            if disk.findtext("IMAGE") == image.name and is_owner:
                return True
        return False


@dataclass(frozen=True, eq=False)
class MarketApp(Named):
    is_usable: bool
    size: int
    arch: str
    market: str
    image_template: str = field(repr=False)  # In base64.

    @classmethod
    def read(cls, element: ET.Element) -> MarketApp:
        return cls(
            **named_fields(element),
            is_usable=number(element, "STATE") == 1 and number(element, "TYPE") == 1,
            size=number(element, "SIZE"),
            arch=text(element, "TEMPLATE/ARCH"),
            market=text(element, "MARKETPLACE"),
            image_template=text(element, "APPTEMPLATE64"),
        )
