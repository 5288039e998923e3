"""Joins a guest script to its values, which reach it as data and never as shell."""

from __future__ import annotations

import string
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from ..cloud.template import encoded

_DIGITS = string.ascii_uppercase + string.ascii_lowercase + string.digits + "+/"


@dataclass(frozen=True)
class Pad:
    """Random base64 that a guest has made and keeps. guest/common.sh says why."""

    name: str
    text: str = field(repr=False)

    def covers(self, values: Mapping[str, object]) -> bool:
        return set(self.text) <= set(_DIGITS) and len(self.text) * 3 >= pad_bytes(values) * 4

    def sealed(self, text: str, offset: int) -> str:
        pairs = zip(text, self.text[offset:], strict=False)
        return "".join(a if a == "=" else _DIGITS[(_DIGITS.index(a) + _DIGITS.index(b)) % 64] for a, b in pairs)


def pad_bytes(values: Mapping[str, object]) -> int:
    return sum(len(encoded(str(value))) for value in values.values()) * 3 // 4


def compose(scripts: Mapping[str, str], name: str, values: Mapping[str, object], pad: Pad | None = None) -> str:
    # The shell reads its script from stdin, so nothing else may.
    return "\n".join([scripts["common"], *_assignments(values, pad), scripts[name], "main </dev/null", ""])


def _assignments(values: Mapping[str, object], pad: Pad | None) -> Iterator[str]:
    offset = 0
    for key, value in values.items():
        text = encoded(str(value))
        if pad:
            yield f"ONEKS_{key}=$(unseal {pad.name} {offset} '{pad.sealed(text, offset)}')"
        else:
            yield f"ONEKS_{key}=$(printf %s '{text}' | base64 -d)"
        offset += len(text)
