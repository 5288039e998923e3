"""Joins a guest script to its values, which reach it as data and never as shell."""

from __future__ import annotations

import base64
import io
import string
import tarfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ..cloud.template import encoded

_DIGITS = string.ascii_uppercase + string.ascii_lowercase + string.digits + "+/"
_PIECE, _LAST_PIECE = 22_000, 4_000  # In characters. The last one shares its command with the job's values.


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


def compose(
    scripts: Mapping[str, str],
    names: Sequence[str],
    values: Mapping[str, object],
    pad: Pad | None = None,
    entry: str = "main",
) -> str:
    parts = [scripts["common"], *_assignments(values, pad), *(scripts[name] for name in names)]
    # Every command stays in the accounting records, so the comments are left behind.
    lines = [line for part in parts for line in part.splitlines() if line and not line.lstrip().startswith("#")]
    # The shell reads its script from stdin, so nothing else may.
    return "\n".join([*lines, f"{entry} </dev/null", ""])


def archive_pieces(files: Mapping[str, bytes]) -> list[str]:
    """What guest/files.sh puts together and unpacks."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", format=tarfile.USTAR_FORMAT) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(content), 0o600
            archive.addfile(member, io.BytesIO(content))
    text = base64.b64encode(packed.getvalue()).decode()
    pieces = [text[start : start + _PIECE] for start in range(0, len(text), _PIECE)]
    return pieces if len(pieces[-1]) <= _LAST_PIECE else [*pieces, ""]


def _assignments(values: Mapping[str, object], pad: Pad | None) -> Iterator[str]:
    offset = 0
    for key, value in values.items():
        text = encoded(str(value))
        if pad:
            yield f"ONEKS_{key}=$(unseal {pad.name} {offset} '{pad.sealed(text, offset)}')"
        else:
            yield f"ONEKS_{key}=$(printf %s '{text}' | base64 -d)"
        offset += len(text)
