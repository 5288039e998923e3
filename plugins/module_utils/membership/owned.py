"""What a deployment owns. Nothing else is ever changed."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeVar

from ..cloud import kinds
from ..cloud.accounts import User
from ..cloud.fields import Named, Owned, listed_ids
from ..cloud.networks import Router
from ..cloud.snapshot import ANYONE, Snapshot
from ..cloud.storage import Image, Template
from ..cloud.tags import Details, Key, Tag
from ..cloud.vms import Vm, VmGroup
from ..errors import NoSuchObject, NotAuthorized
from ..findings import variable_path
from ..spec.model import Identity, Reference
from ..spec.traits import PROVISIONERS, Traits
from ..wording import did_you_mean, listed
from .ownership_error import OwnershipError
from .teams import find_team, refuse_an_outsider, team_of

Item = TypeVar("Item", bound=Owned)

RECORD, LOCK, NOTICE = "record", "lock", "transfer"  # The kinds of document.


@dataclass(frozen=True)
class OwnedObjects:
    name: str
    owner: User  # Who gets what is created. In a team that is the member at work, with the team as their group.
    snapshot: Snapshot
    forgotten: frozenset[int] = frozenset()
    team: Named | None = None
    partners: frozenset[int] = frozenset()  # The users between whom it is being transferred.

    @classmethod
    def find(cls, identity: Identity, snapshot: Snapshot) -> OwnedObjects:
        owned = cls.as_it_is(identity, snapshot)
        if any(item.marked(Key.TRANSFER) for item in owned.own(snapshot.documents.values())):
            message = f"The transfer of deployment {owned.name} to another user has not finished."
            raise OwnershipError(message, "An administrator must run oneks.cluster.transfer again.")
        if owned.team:
            refuse_an_outsider(owned.owner, owned.team)
        owned._refuse_a_rival()
        if not owned.vms and identity.owner is None:
            owned._refuse_a_twin()
        return owned

    @classmethod
    def as_it_is(cls, identity: Identity, snapshot: Snapshot) -> OwnedObjects:
        """Also where no other work could go on."""
        callers = cls(identity.name, snapshot.caller, snapshot, identity.forgotten)
        records = callers._namesakes(RECORD)
        if (team := find_team(identity, {item: callers._holder(item) for item in records}, snapshot)) is None:
            return replace(callers, owner=find_owner(identity, snapshot))
        owner = snapshot.caller
        if owner.is_admin:
            first = next((Reference((), item.uid) for item in records if item.is_shared_with(team.id)), None)
            owner = find_owner(replace(identity, owner=identity.owner or first), snapshot)
        return replace(callers, owner=replace(owner, gid=team.id), team=team)

    def at(self, snapshot: Snapshot) -> Self:
        """The same deployment, on another look at the cloud."""
        return replace(self, snapshot=snapshot)

    @property
    def title(self) -> str:
        return f"deployment {self.name}"

    @property
    def whose(self) -> str:
        """To start a sentence."""
        return f"Group {self.team.name}" if self.team else f"User {self.owner.name}"

    @property
    def stem(self) -> str:
        """What starts the name of an object that OpenNebula wants to be unique."""
        return f"oneks-{self.name}"

    @property
    def is_callers(self) -> bool:
        return self.owner.id == self.snapshot.caller.id

    def tag(self, group: str = "", details: Details | None = None) -> Tag:
        # OpenNebula gives a new object to the caller. OWNER lets a later run finish handing it over.
        tag = Tag(self.name, group, None if self.is_callers else self.owner.id)
        return tag.changed({Key.TEAM: self.team.id if self.team else None, **(details or {})})

    def is_handed_over(self, item: Owned) -> bool:
        return item.is_shared_with(self.team.id) if self.team else item.uid in (self.owner.id, *self.partners)

    def template_name(self, group: str) -> str:
        # Two underscores keep deployment a-b's group c apart from deployment a's group b-c.
        return f"oneks-{self.name}__{group}"

    def own(self, items: Iterable[Item]) -> list[Item]:
        mine = [item for item in items if self._is_namesake(item) and self._is_ours(item)]
        for item in mine:
            if item.tag and item.tag.format > (newest := item.tag.newest_format):
                message = f"{item} was written in format {item.tag.format}, and this release reads up to {newest}."
                raise OwnershipError(message, "Upgrade the collection.")
        return mine

    @cached_property
    def vms(self) -> list[Vm]:
        """With the recorded ones that the pool's listing has missed: they were handed over or made a moment ago."""
        return [*self._listed_vms, *self.own(vm for vm in self._unlisted_vms.values() if vm.state != "DONE")]

    @cached_property
    def _listed_vms(self) -> list[Vm]:
        holders = dict.fromkeys([ANYONE] if self.team else [self.owner.id, self.snapshot.caller.id, *self.partners])
        return self.own(vm for uid in holders for vm in self.snapshot.tagged_vms_of(uid))

    @cached_property
    def _unlisted_vms(self) -> dict[int, Vm]:
        listed_here = {vm.id for vm in self._listed_vms}
        return self.snapshot.vms_by_id(sorted((self.recorded_vm_ids or frozenset()) - listed_here - self.forgotten))

    def vms_of(self, group: str) -> list[Vm]:
        return [vm for vm in self.vms if vm.group == group]

    @cached_property
    def vm_groups(self) -> list[VmGroup]:
        return self.own(self.snapshot.vm_groups.values())

    @cached_property
    def routers(self) -> list[Router]:
        routers = self.snapshot.routers.values()
        # Cluster API makes its router without our tag, under a name that was free when it got its token.
        named = [item for item in routers if (item.name, item.uid) == (f"{self.name}-cp", self.owner.id)]
        # A member who was cut off may have left one that the others could not see, and so made again.
        return sorted(self.own(routers), key=lambda item: not item.vm_ids) or (
            named if named and self.recorded(Key.TOKEN) else []
        )

    @cached_property
    def templates(self) -> list[Template]:
        return self.own(self.snapshot.templates.tagged(self.name))

    @cached_property
    def images(self) -> list[Image]:
        """Those that its VMs were made from, as far as the caller sees them. They are not the deployment's own."""
        image_ids = {disk.image_id for vm in self.vms for disk in vm.disks if disk.image_id is not None}
        return list(filter(None, map(self.snapshot.images.get, sorted(image_ids))))

    @property
    def unshared_imports(self) -> list[Image]:
        """Those that the caller has imported, and the rest of the team cannot use yet."""
        mine = (image for image in (self.images if self.team else ()) if image.uid == self.snapshot.caller.id)
        return [
            item for item in mine if item.marked(Key.SOURCE) and not (item.group_uses or item.others_use or item.lock)
        ]

    def by_kind(self) -> dict[str, Sequence[Owned]]:
        """All that a deployment can own, in the order of creation. Handing over and destroying both go by this."""
        return {
            kinds.DOCUMENT: self.documents(RECORD),
            kinds.VM_GROUP: self.vm_groups,
            kinds.TEMPLATE: self.templates,
            kinds.ROUTER: self.routers,
            kinds.VM: self.vms,
        }

    @cached_property
    def recorded_vm_ids(self) -> frozenset[int] | None:
        """None where the record lists no VMs: Cluster API makes them, or the first release made the record."""
        written = self.recorded(Key.VMS)
        return None if written is None else frozenset(int(word) for word in written.split() if word.isdecimal())

    @cached_property
    def strayed(self) -> dict[int, Vm | None]:
        """Recorded VMs that live on without our tag or with another owner. None for one that is closed to the user."""
        missing = sorted((self.recorded_vm_ids or frozenset()) - {vm.id for vm in self.vms} - self.forgotten)
        found = {vm_id: self._unlisted_vms[vm_id] for vm_id in missing if vm_id in self._unlisted_vms}
        hidden = [vm_id for vm_id in missing if vm_id not in found and self.snapshot.is_hidden(kinds.VM, vm_id)]
        living = {vm.id: vm for vm in found.values() if not vm.is_ending}
        return {**living, **dict.fromkeys(hidden)}

    def documents(self, kind: str) -> list[Owned]:
        found = self.own(self._namesakes(kind))
        # The record that the whole team sees counts, and not an older one that a member failed to share.
        return sorted(found, key=lambda item: not self.is_handed_over(item)) if self.team and kind == RECORD else found

    @property
    def record(self) -> Owned | None:
        return next(iter(self.documents(RECORD)), None)

    def recorded(self, key: Key) -> str | None:
        return self.record.tag.details.get(key) if self.record and self.record.tag else None

    @property
    def provisioner(self) -> Traits | None:
        """The one that built the deployment."""
        name = self.recorded(Key.PROVISIONER)
        if name and name not in PROVISIONERS:
            message = f"Deployment {self.name} was built by provisioner {name}, which this release does not have."
            raise OwnershipError(message, "Upgrade the collection.")
        return PROVISIONERS[name] if name else None

    def _is_namesake(self, item: Owned) -> bool:
        return item.tag is not None and item.tag.deployment == self.name

    def _namesakes(self, kind: str) -> list[Owned]:
        documents = self.snapshot.documents.values()
        return [item for item in documents if self._is_namesake(item) and item.marked(Key.KIND) == kind]

    def _is_ours(self, item: Owned) -> bool:
        if self.team and item.is_shared_with(self.team.id):
            return True
        # A lock counts in any case, since the run that holds it may be about to share the deployment.
        is_another_teams = team_of(item) is not None and item.marked(Key.KIND) != LOCK
        return not is_another_teams and self._holder(item) in (self.owner.id, *self.partners)

    def _holder(self, item: Owned) -> int:
        caller = self.snapshot.caller
        if caller.is_admin and item.uid == caller.id and item.tag and item.tag.owner not in (None, *self._taken_from):
            return item.tag.owner or 0
        return item.uid

    @cached_property
    def _taken_from(self) -> frozenset[int]:
        """The users for whom the caller once made this deployment, before a transfer gave it to the caller."""
        records = (item for item in self._namesakes(RECORD) if item.uid == self.snapshot.caller.id)
        return listed_ids(" ".join(item.marked(Key.TAKEN_FROM) for item in records))

    def _refuse_a_rival(self) -> None:
        """A member's VMs of a team's deployment must never be taken for one of their own, nor the other way round."""
        if self.team:
            built = [item for item in self.documents(RECORD) if item.marked(Key.BUILT)]
            if len({item.uid for item in built}) > 1:
                message = f"Both group {self.team.name} and user {built[-1].owner_name} have a deployment {self.name}."
                raise OwnershipError(message, "Let another member run this, or destroy the user's.", ("owner_group",))
        elif not self.record:
            for gid in (team_of(item) for item in self._namesakes(RECORD)):
                if gid is not None and (gid in self.owner.group_ids or self.is_callers):
                    team = self.snapshot.groups.get(gid, Named(gid, ""))
                    message = f"User {self.owner.name} has no deployment called {self.name}, but group {team} has."
                    hint = f"Set oneks_group to {team.name or gid} to work on that one, or choose another oneks_name."
                    raise OwnershipError(message, hint, ("owner_group",))

    def _refuse_a_twin(self) -> None:
        # Every deployment has a record, so listing everyone's VMs is needed only where ours has lost its VMs.
        visible: Iterable[Owned] = () if self.record else self.snapshot.documents.values()
        if self.recorded(Key.BUILT):
            visible = (vm for vm in self.snapshot.vms_named(f"{self.name}-") if not vm.is_ending)
        others = {
            item.owner_name if self._holder(item) == item.uid else str(self._holder(item))
            for item in visible
            if self._is_namesake(item) and not self._is_ours(item) and not (self.team and team_of(item) is not None)
        }
        if others:
            raise OwnershipError(
                f"{self.whose} has no deployment called {self.name}, but user {listed(sorted(others))} has.",
                f"Set oneks_owner to {min(others)} to work on that one, or to {self.owner.name} for one of your own.",
            )


def find_owner(identity: Identity, snapshot: Snapshot) -> User:
    return find_user(identity.owner, snapshot) if identity.owner else snapshot.caller


def find_user(wanted: Reference, snapshot: Snapshot) -> User:
    caller = snapshot.caller
    if caller.id == wanted.id or caller.name == wanted.name:
        return caller
    uid = wanted.id
    if uid is None:
        uid = next((user.id for user in snapshot.users.values() if user.name == wanted.name), None)
    try:
        if uid is not None:
            return snapshot.user(uid)
    except (NoSuchObject, NotAuthorized):
        pass
    hint = did_you_mean(wanted.name or "", (user.name for user in snapshot.users.values()))
    raise OwnershipError(
        f"User {caller.name} can see no user {wanted}.", hint or f"Correct {variable_path(wanted.path)}."
    )
