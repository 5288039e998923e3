"""The objects of one kind, by id and by owner."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Generic, TypeVar

from .errors import NO_EXISTS, Refused
from .model import Record

R = TypeVar("R", bound=Record)


class Pool(Generic[R]):
    def __init__(self, tag: str, noun: str, acl_name: str = "") -> None:
        self.tag = tag  # Its XML element.
        self.noun = noun  # Its name where it is missing.
        self.acl_name = acl_name or tag  # Its name where it is forbidden.
        self.next_id = 0
        self.by_id: dict[int, R] = {}
        self.by_owner: defaultdict[int, dict[int, R]] = defaultdict(dict)

    def __iter__(self) -> Iterator[R]:
        return iter(self.by_id.values())

    def __getitem__(self, object_id: int) -> R:
        if object_id not in self.by_id:
            raise Refused(f"Error getting {self.noun} [{object_id}].", NO_EXISTS, object_id)
        return self.by_id[object_id]

    def add(self, record: R) -> R:
        if record.id in self.by_id:
            raise ValueError(f"There is already a {self.noun} with id {record.id}.")
        self.by_id[record.id] = self.by_owner[record.uid][record.id] = record
        self.next_id = max(self.next_id, record.id + 1)
        return record

    def remove(self, record: R) -> None:
        del self.by_id[record.id], self.by_owner[record.uid][record.id]

    def named(self, name: str, uid: int) -> R | None:
        return next((record for record in self.by_owner[uid].values() if record.name == name), None)

    def check_name(self, name: str, unique_for: int | None = None) -> str:
        """Return a name that a new object may have, unique among one user's objects if that is asked."""
        if not name:
            raise Refused("Invalid NAME, it cannot be empty")
        for character in name:
            if character in "&|:\\\";/'#{}$<>" or character < " ":
                raise Refused(f"Invalid NAME, char '{character}' is not allowed")
        if len(name.encode()) > 128:
            raise Refused("Invalid NAME, max length is 128 chars")
        if unique_for is not None and (twin := self.named(name, unique_for)):
            kind = "VMGroup" if self.tag == "VM_GROUP" else self.acl_name
            raise Refused(f"NAME is already taken by {kind} {twin.id}.")
        return name
