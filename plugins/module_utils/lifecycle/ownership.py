"""Gives the owner what an administrator creates for them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

from ..cloud.fields import Owned
from ..membership.owned import RECORD, OwnedObjects
from .changes import Change, Step


def hand_over(owned: OwnedObjects, kind: str, object_id: int) -> None:
    if not owned.is_callers:
        owned.snapshot.client.assign(f"{kind}.chown", object_id, owned.owner.id, owned.owner.gid)


def handover_steps(owned: OwnedObjects) -> Iterator[Step]:
    """For what a run created, and was cut off before it could hand over."""
    if owned.is_callers:
        return
    kinds: dict[str, Sequence[Owned]] = {
        "document": owned.documents(RECORD),
        "vmgroup": owned.vm_groups,
        "template": owned.templates,
        "vrouter": owned.routers,
        "vm": owned.vms,
    }
    for kind, items in kinds.items():
        for item in items:
            if item.uid != owned.owner.id:
                change = Change("update", kind, item.name, f"give it to user {owned.owner.name}")
                yield Step([change], partial(hand_over, owned, kind, item.id))
