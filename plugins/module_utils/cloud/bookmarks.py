"""Where a search of a large pool found its objects, so that the next search need not read the pool again.

OpenNebula cannot search a pool on every database. Ids only rise, so a later search reads what was found and what is
newer. A bookmark holds ids and nothing else: the objects themselves are always read from the cloud.
"""

from __future__ import annotations

import time
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

STEADY_SECONDS = 10  # For so long, an old object is trusted not to have been renamed, tagged or handed over.
_WORTH_SKIPPING = 100  # Fewer objects than this cost no more than the calls that would skip them.


class Bookmark(NamedTuple):
    found: list[int]
    last_id: int
    scanned: float  # When the pool was last read whole, by the machine's monotonic clock.


@dataclass
class Bookmarks:
    marks: dict[str, Bookmark] = field(default_factory=dict)  # By the pool's method, and what was searched for.

    def get(self, search: str) -> Bookmark | None:
        mark = self.marks.get(search)
        return mark if mark and 0 <= time.monotonic() - mark.scanned < STEADY_SECONDS else None

    def note(self, search: str, found: Collection[int], pool: Collection[int], scanned: float) -> None:
        """After a read of the whole pool."""
        if len(pool) - len(found) >= _WORTH_SKIPPING:
            self.marks[search] = Bookmark(sorted(found), max(pool), scanned)

    def advance(self, search: str, found: Collection[int], newer: Collection[int]) -> None:
        """After a read from the bookmark on. That does not make it last longer."""
        mark = self.marks[search]
        self.marks[search] = Bookmark(sorted(found), max([mark.last_id, *newer]), mark.scanned)

    def forget(self, method: str = "") -> None:
        self.marks = {search: mark for search, mark in self.marks.items() if not search.startswith(method)}
