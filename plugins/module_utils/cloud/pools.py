"""Picks our VMs out of a pool's text, where parsing the rest would cost more than all that is done with them."""

from __future__ import annotations

import re
import xml.etree.ElementTree as ET
from itertools import pairwise

from .client import parsed
from .tags import ATTRIBUTE
from .vms import Vm

_VM_START = re.compile(r"<VM><ID>[0-9]")


def tagged_vms(pool: str) -> list[Vm]:
    picked = _picked(pool)
    elements = parsed(pool, "vmpool.infoextended") if picked is None else picked
    return [vm for vm in map(Vm.read, elements) if vm.tag]


def _picked(pool: str) -> list[ET.Element] | None:
    """The VMs that may have the tag. None where their own texts look like the pool's markup."""
    starts = [match.start() for match in _VM_START.finditer(pool)]
    parts = [pool[start:end] for start, end in pairwise([*starts, pool.rfind("</VM_POOL>")])]
    if not parts or any(part.rfind("<![CDATA[") > part.rfind("]]>") or not part.endswith("</VM>") for part in parts):
        return None
    try:
        return [ET.fromstring(part) for part in parts if f"<{ATTRIBUTE}>" in part]
    except ET.ParseError:
        return None
