"""What the scripts of the router and the seed can read. They stop at any other context value, and nothing starts."""

from __future__ import annotations

import re

_UNREADABLE = re.compile(r'"|[^\x00-\x7f]|\\[xu]')
_UP_TO_THE_COMMENT = re.compile(r"(?:.*? )??(?:ssh|ecdsa|sk)-\S+\s+[A-Za-z0-9+/=]+")


def unreadable_part(text: str) -> str:
    found = _UNREADABLE.search(text)
    return found[0] if found else ""


def readable_key(line: str) -> str:
    """A line of authorized_keys without its comment. Empty if its options are unreadable: they limit the key."""
    found = _UP_TO_THE_COMMENT.match(line.strip())
    return found[0] if found and not unreadable_part(found[0]) else ""
