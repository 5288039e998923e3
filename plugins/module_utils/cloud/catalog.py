"""The images or the templates. A site may have thousands, and a deployment needs a few."""

from __future__ import annotations

import time
import xml.etree.ElementTree as ET
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import copy
from typing import Self, TypeVar

from .bookmarks import Bookmarks
from .client import Client
from .fields import Owned

Item = TypeVar("Item", bound=Owned)

_ALL_OWNERS, _NO_BOUND = -2, -1
_MOST_TO_READ_BY_ID = 10


class Catalog(Mapping[int, Item]):
    """An id reads one object. A search reads the pool unless it has a bookmark. Iterating always reads the pool."""

    def __init__(self, client: Client, method: str, read: Callable[[ET.Element], Item], bookmarks: Bookmarks) -> None:
        self._client, self._method, self._read, self._bookmarks = client, method, read, bookmarks
        self._born = time.monotonic()
        self._items: dict[int, Item] = {}
        self._asked: set[int] = set()
        self._whole_up_to: int | None = None  # Every object up to this id has been read.
        self._whole_after: int | None = None  # And every one after this id, by this very snapshot.

    def __getitem__(self, object_id: int) -> Item:
        if object_id not in self._items and object_id not in self._asked and object_id >= 0:
            if self._whole_up_to is not None or len(self._asked) >= _MOST_TO_READ_BY_ID:
                self._read_whole()
            else:
                self._read_range(object_id, object_id)
                self._asked.add(object_id)
        return self._items[object_id]

    def __iter__(self) -> Iterator[int]:
        self._read_whole()
        return iter(sorted(self._items))

    def __len__(self) -> int:
        self._read_whole()
        return len(self._items)

    @property
    def known(self) -> Iterable[Item]:
        """What has been read so far."""
        return self._items.values()

    def later(self) -> Self:
        """For the next snapshot, which keeps what has been read and adds what is new."""
        later = copy(self)
        later._items, later._asked, later._whole_after = dict(self._items), set(), None
        return later

    def named(self, *names: str) -> list[Item]:
        return self.search(f"named {sorted(names)}", lambda item: item.name in names)

    def tagged(self, deployment: str) -> list[Item]:
        return self.search(f"of {deployment}", lambda item: item.tag is not None and item.tag.deployment == deployment)

    def search(self, words: str, matches: Callable[[Item], bool]) -> list[Item]:
        """In the order of their ids. `words` must say all that `matches` depends on."""
        search = f"{self._method} {words}"
        if self._whole_up_to is None and (mark := self._bookmarks.get(search)):
            self._read_after(mark.last_id)
            ids = sorted({*mark.found, *(object_id for object_id in self._items if object_id > mark.last_id)})
            return [item for item in map(self.get, ids) if item and matches(item)]
        self._read_whole()
        found = sorted(filter(matches, self._items.values()), key=lambda item: item.id)
        self._bookmarks.note(search, [item.id for item in found], self._items, self._born)
        return found

    def _read_whole(self) -> None:
        if self._whole_up_to is None or self._whole_after is None:
            self._read_after(_NO_BOUND if self._whole_up_to is None else self._whole_up_to)
            self._whole_up_to = max(self._items, default=_NO_BOUND)

    def _read_after(self, last_id: int) -> None:
        if self._whole_after is None or last_id < self._whole_after:
            self._read_range(_NO_BOUND if last_id == _NO_BOUND else last_id + 1, _NO_BOUND)
            self._whole_after = last_id

    def _read_range(self, first_id: int, last_id: int) -> None:
        elements = self._client.read(self._method, _ALL_OWNERS, first_id, last_id)
        items = (self._read(element) for element in elements if element.find("NAME") is not None)
        # Objects are compared by identity, so one that has been read stays the same object.
        self._items = {item.id: item for item in items} | self._items
