"""The members of the collection's own deployments, by the tag on each VM and the list in each record."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ..cloud.fields import Owned, listed_ids
from ..cloud.snapshot import Snapshot
from ..cloud.tags import ATTRIBUTE, Key
from ..cloud.vms import Vm
from .cluster import KubernetesCluster, as_member, unseen
from .owned import RECORD
from .stock_objects import PREFIX
from .teams import team_of

MADE_BY = "collection"


def read_tags(snapshot: Snapshot, vms: Sequence[Vm]) -> Iterator[KubernetesCluster]:
    members, records = defaultdict[tuple[str, int], list[Vm]](list), dict[tuple[str, int], Owned]()
    for item in snapshot.documents.values():
        if item.tag and item.marked(Key.KIND) == RECORD and not item.tag.deployment.startswith(PREFIX):
            records.setdefault((item.tag.deployment, holder_of(item)), item)
    # A team's VMs have several owners, and count as those of the user who has its record.
    teams = {(name, team_of(record)): uid for (name, uid), record in records.items()}
    for vm in vms:
        if vm.tag and vm.tag.deployment and vm.group:
            name, holder = vm.tag.deployment, holder_of(vm)
            members[name, teams.get((name, vm.gid), holder) if vm.is_shared_with(vm.gid) else holder].append(vm)
    taken = {vm.id for found in members.values() for vm in found}
    untagged = {vm.id: vm for vm in vms if vm.id not in taken}
    for name, uid in {**members, **records}:
        if name:
            yield _cluster(name, uid, members[name, uid], records.get((name, uid)), untagged)


def group_by_name(vm: Vm, deployment: str, groups: Iterable[str]) -> str | None:
    stem = vm.name.removeprefix(f"{deployment}-").rpartition("-")[0]
    return next((name for name in groups if name.replace("_", "-") == stem), None)


def holder_of(item: Owned) -> int:
    """What an administrator makes for a user is the user's, even before it is handed over."""
    return item.tag.owner if item.tag and item.tag.owner is not None and item.is_an_administrators else item.uid


def _cluster(name: str, uid: int, vms: list[Vm], record: Owned | None, untagged: dict[int, Vm]) -> KubernetesCluster:
    objects: list[Owned] = [record, *vms] if record else [*vms]
    faults = [
        f"{item} was written in format {item.tag.format}, and this release reads up to {item.tag.newest_format}."
        for item in objects
        if item.tag and item.tag.format > item.tag.newest_format
    ][:1]
    if record:
        recorded = listed_ids(record.marked(Key.VMS))
        # It still runs as a node, so it still counts.
        for vm in (untagged[n] for n in sorted(recorded) if n in untagged and untagged[n].uid == uid):
            faults.append(f"VM {vm} of deployment {name} has no readable attribute {ATTRIBUTE}.")
            vms.append(as_member(vm, name, group_by_name(vm, name, record.marked(Key.GROUPS).split()) or "unknown"))
        faults += unseen(f"Deployment {name}", recorded, vms)
    owner_name = next((item.owner_name for item in objects if item.uid == uid), str(uid))
    return KubernetesCluster(MADE_BY, name, uid, owner_name, sorted(vms, key=lambda vm: vm.id), None, faults, record)
