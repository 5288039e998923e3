"""Finds a deployment that is to be handed to another user, or that is half way there."""

from __future__ import annotations

from dataclasses import replace

from ..cloud.accounts import User
from ..cloud.fields import listed_ids
from ..cloud.snapshot import Snapshot
from ..cloud.tags import Key
from ..errors import OneksError
from ..spec.model import Identity, Reference
from .owned import LOCK, OwnedObjects


def find_for_transfer(identity: Identity, heir: User, snapshot: Snapshot) -> OwnedObjects:
    """With the objects of every user who has a part in the transfer."""
    source = OwnedObjects.as_it_is(identity, snapshot)
    arrived = OwnedObjects.as_it_is(replace(identity, owner=Reference((), heir.id), team=None), snapshot)
    if not (source.record or source.vms) and arrived.record:
        # A run that was cut at its very end has left its lock with the old owner.
        source = replace(arrived, partners=frozenset(ticket.uid for ticket in source.documents(LOCK)))
    if source.record is None:
        OwnedObjects.find(identity, snapshot)  # It says who has one of this name.
        hint = "Run oneks.cluster.site first." if source.vms else "Correct oneks_name or oneks_owner."
        raise OneksError(f"{source.whose} has no record of a deployment called {source.name}. {hint}")
    partners = listed_ids(source.recorded(Key.TRANSFER) or "")
    if heir.id not in partners:
        known = {(kind, item.id) for kind, items in source.by_kind().items() for item in items}
        if any((kind, item.id) not in known for kind, items in arrived.by_kind().items() for item in items):
            raise OneksError(
                f"User {heir.name} has another deployment called {source.name}. Choose another user, or destroy that."
            )
    return replace(source, partners=source.partners | partners | {heir.id, source.record.uid})
