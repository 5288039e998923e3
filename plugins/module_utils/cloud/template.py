"""OpenNebula's KEY="value" syntax, in both directions of meaning: written from a mapping, read from XML."""

from __future__ import annotations

import base64
import re
import xml.etree.ElementTree as ET
from collections.abc import Mapping
from typing import Any

from ..errors import OneksError

Attributes = dict[str, Any]

# XML cannot carry these at all, and turns a carriage return into a line feed.
NOT_XML = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
_KEY = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def render(attributes: Mapping[str, Any]) -> str:
    """A mapping becomes a vector, a list repeats its key, and None is left out."""
    lines = []
    for key, values in attributes.items():
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, Mapping):
                if pairs := [_pair(name, item) for name, item in value.items() if item is not None]:
                    lines.append(f"{_key(key)}=[{','.join(pairs)}]")
            elif value is not None:
                lines.append(_pair(key, value))
    return "\n".join(lines)


def encoded(text: str) -> str:
    """Base64, the only form in which any text survives OpenNebula's context."""
    return base64.b64encode(text.encode()).decode()


def vector(element: ET.Element | None) -> dict[str, str]:
    return {} if element is None else {child.tag: child.text or "" for child in element if not len(child)}


def _key(key: str) -> str:
    if not _KEY.fullmatch(key):
        raise OneksError(f"OpenNebula cannot store an attribute called {key!r}.")
    return key


def _pair(key: str, value: object) -> str:
    text = ("YES" if value else "NO") if isinstance(value, bool) else str(value)
    if text.endswith("\\") or "]]>" in text or NOT_XML.search(text):
        raise OneksError(
            f"OpenNebula cannot store the value of {key}: it ends in a backslash, or holds ]]> or a control character."
        )
    escaped = text.replace('"', '\\"')
    return f'{_key(key)}="{escaped}"'
