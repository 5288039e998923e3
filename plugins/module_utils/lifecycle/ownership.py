"""Gives the owner what an administrator creates for them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

from ..cloud.fields import Owned
from ..placement.estate import RECORD, Estate
from .changes import Change, Step


def hand_over(estate: Estate, kind: str, object_id: int) -> None:
    if not estate.is_callers:
        estate.snapshot.client.assign(f"{kind}.chown", object_id, estate.owner.id, estate.owner.gid)


def handover_steps(estate: Estate) -> Iterator[Step]:
    """For what a run created, and was cut off before it could hand over."""
    if estate.is_callers:
        return
    kinds: dict[str, Sequence[Owned]] = {
        "document": estate.documents(RECORD),
        "vmgroup": estate.vm_groups,
        "template": estate.templates,
        "vrouter": estate.routers,
        "vm": estate.vms,
    }
    for kind, items in kinds.items():
        for item in items:
            if item.uid != estate.owner.id:
                change = Change("update", kind, item.name, f"give it to user {estate.owner.name}")
                yield Step([change], partial(hand_over, estate, kind, item.id))
