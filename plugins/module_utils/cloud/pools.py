"""Picks our VMs out of a pool's text, where parsing the rest would cost more than all that is done with them."""

from __future__ import annotations

import re
import xml.etree.ElementTree as ET
from itertools import pairwise

from .client import parsed
from .fields import number
from .tags import ATTRIBUTE
from .vms import Vm

VM_POOL = "vmpool.infoextended"
_VM_START = re.compile(r"<VM><ID>([0-9]+)")


def tagged_vms(pool: str) -> tuple[list[Vm], list[int]]:
    """With the ids of all VMs in the pool."""
    starts = list(_VM_START.finditer(pool))
    elements, ids = _picked(pool, [match.start() for match in starts]), [int(match[1]) for match in starts]
    if elements is None:
        elements = list(parsed(pool, VM_POOL))
        ids = [number(element, "ID") for element in elements]
    return [vm for vm in map(Vm.read, elements) if vm.tag], ids


def _picked(pool: str, starts: list[int]) -> list[ET.Element] | None:
    """The VMs that may have the tag. None where their own texts look like the pool's markup."""
    parts = [pool[start:end] for start, end in pairwise([*starts, pool.rfind("</VM_POOL>")])]
    if not parts or any(part.rfind("<![CDATA[") > part.rfind("]]>") or not part.endswith("</VM>") for part in parts):
        return None
    try:
        return [ET.fromstring(part) for part in parts if f"<{ATTRIBUTE}>" in part]
    except ET.ParseError:
        return None
