"""Shell patterns as C's fnmatch reads them. Python's differs over backslashes, [^...] and named classes."""

from __future__ import annotations

import re
from collections.abc import Callable

_PIECE = re.compile(r"\\.|\[[!^]?+\]?+(?:\[:[a-z]+:\]|\\.|[^\]])*+\]|.", re.DOTALL)
_MEMBER = re.compile(r"\[:([a-z]+):\]|(\\.|.)(?:-(\\.|.))?", re.DOTALL)
_CLASSES = {
    "alnum": "A-Za-z0-9", "alpha": "A-Za-z", "blank": r" \t", "cntrl": r"\x00-\x1f\x7f", "digit": "0-9",
    "graph": "!-~", "lower": "a-z", "print": " -~", "punct": r"!-/:-@\[-`{-~", "space": r" \t-\r", "upper": "A-Z",
    "xdigit": "0-9A-Fa-f",
}  # fmt: skip
_NOTHING = "(?!)"


def matcher(pattern: str) -> Callable[[str], bool]:
    if not any(special in pattern for special in "*?[\\"):
        return pattern.__eq__
    runs = [""]
    for piece in _PIECE.findall(pattern):
        if piece == "*":
            runs.append("")
        else:
            runs[-1] += _translated(piece)
    # Each run between stars takes its first match and keeps it, so no pattern can take exponential time.
    middle = "".join(f"(?>.*?{run})" for run in runs[1:-1])
    compiled = re.compile(runs[0] + middle + (f".*{runs[-1]}" if len(runs) > 1 else ""), re.DOTALL)
    return lambda value: compiled.fullmatch(value) is not None


def literal(text: str) -> str:
    """A pattern that matches this text alone."""
    return re.sub(r"[*?\[]", r"[\g<0>]", text)


def _translated(piece: str) -> str:
    if piece == "?":
        return "."
    if piece == "\\":
        return _NOTHING
    if piece[0] != "[" or len(piece) == 1:
        return re.escape(piece[-1])
    is_negated = piece[1] in "!^"
    members = ""
    for name, low, high in _MEMBER.findall(piece[1 + is_negated : -1]):
        if name:
            members += _CLASSES.get(name, "")
        elif low[-1] <= (high or low)[-1]:
            members += f"\\U{ord(low[-1]):08x}-\\U{ord((high or low)[-1]):08x}"
    if not members:
        return "." if is_negated else _NOTHING
    return f"[{'^' if is_negated else ''}{members}]"
