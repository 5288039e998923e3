"""Gives the owner what an administrator creates for them."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from ..cloud import writes
from ..cloud.client import Client
from ..cloud.template import Attributes
from ..membership.owned import OwnedObjects
from .changes import Change, Step


def hand_over(client: Client, owned: OwnedObjects, kind: str, object_id: int) -> None:
    if not owned.is_callers:
        writes.change_owner(client, kind, object_id, owned.owner.id, owned.owner.gid)


def create_owned(client: Client, owned: OwnedObjects, kind: str, attributes: Attributes) -> None:
    hand_over(client, owned, kind, writes.create(client, kind, attributes))


def handover_steps(client: Client, owned: OwnedObjects) -> Iterator[Step]:
    """For what a run created, and was cut off before it could hand over."""
    if owned.is_callers:
        return
    for kind, items in owned.by_kind().items():
        for item in items:
            if item.uid != owned.owner.id:
                change = Change("update", kind, item.name, f"give it to user {owned.owner.name}")
                yield Step([change], partial(hand_over, client, owned, kind, item.id))
