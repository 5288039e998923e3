"""A team is the OpenNebula group of `oneks_group`, whose members all run one deployment.

Only an administrator can give an object to another user. So each member owns what they create, and the group has the
rights to use and manage it.
"""

from __future__ import annotations

from collections.abc import Mapping

from ..cloud.accounts import User
from ..cloud.fields import Named, Owned
from ..cloud.snapshot import Snapshot
from ..cloud.tags import Key
from ..spec.model import Identity, Reference
from ..wording import did_you_mean, listed
from .ownership_error import OwnershipError

_PATH = ("owner_group",)


def team_of(item: Owned) -> int | None:
    """The team that an object was made for, as long as it is shared with it."""
    return item.gid if item.marked(Key.TEAM) == str(item.gid) and item.is_shared_with(item.gid) else None


def find_team(identity: Identity, records: Mapping[Owned, int], snapshot: Snapshot) -> Named | None:
    """Left out, it is the team that the owner's record has. `records` are those of the name, each with its user."""
    owner = identity.owner or Reference((), snapshot.caller.id)
    owners = (
        item for item, uid in records.items() if owner.id == uid or (owner.name, uid) == (item.owner_name, item.uid)
    )
    recorded = next((gid for record in owners if record.tag and (gid := record.tag.number(Key.TEAM)) is not None), None)
    kept = None if recorded is None else snapshot.groups.get(recorded, Named(recorded, ""))
    if identity.team is None:
        return kept
    team = _group(identity.team, snapshot)
    if kept and kept.id != team.id:
        message = f"Deployment {identity.name} belongs to group {kept}, not to {team}."
        raise OwnershipError(message, f"Set oneks_group to {kept.name or kept.id}.", _PATH)
    return team


def refuse_an_outsider(user: User, team: Named) -> None:
    if not (user.is_admin or team.id in user.group_ids):
        hint = f"Ask an administrator for `oneuser addgroup {user.id} {team.id}`."
        raise OwnershipError(f"User {user.name} is not a member of group {team}.", hint, _PATH)


def _group(wanted: Reference, snapshot: Snapshot) -> Named:
    groups, caller = snapshot.groups.values(), snapshot.caller
    if found := next((group for group in groups if wanted.id == group.id or wanted.name == group.name), None):
        return found
    names = [group.name for group in groups]
    message = f"There is no group {wanted}." if caller.is_admin else f"User {caller.name} is in no group {wanted}."
    hint = did_you_mean(wanted.name or "", names) or f"Set oneks_group to {listed(names, 'or')}, or remove it."
    raise OwnershipError(message, hint, _PATH)
