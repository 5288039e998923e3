"""What a deployment owns. Nothing outside its estate is ever changed."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeVar

from ..cloud import kinds
from ..cloud.accounts import User
from ..cloud.fields import Owned
from ..cloud.networks import Router
from ..cloud.snapshot import Snapshot
from ..cloud.storage import Template
from ..cloud.tags import Details, Key, Tag
from ..cloud.vms import Vm, VmGroup
from ..errors import NoSuchObject, NotAuthorized, OneksError
from ..findings import Finding, Path
from ..spec.model import Identity
from ..spec.traits import PROVISIONERS, Traits
from ..wording import did_you_mean, listed

Item = TypeVar("Item", bound=Owned)

RECORD, LOCK = "record", "lock"  # The two kinds of document.


class OwnershipError(OneksError):
    def __init__(self, message: str, hint: str, path: Path = ("owner",)) -> None:
        super().__init__(f"{message} {hint}")
        self.finding = Finding("access", path, message, hint)


@dataclass(frozen=True)
class OwnedObjects:
    name: str
    owner: User
    snapshot: Snapshot
    forgotten: frozenset[int] = frozenset()

    @classmethod
    def find(cls, identity: Identity, snapshot: Snapshot) -> OwnedObjects:
        owned = cls(identity.name, find_owner(identity, snapshot), snapshot, identity.forgotten)
        if not owned.vms and identity.owner is None:
            owned._refuse_a_twin()
        return owned

    def at(self, snapshot: Snapshot) -> Self:
        """The same deployment, on another look at the cloud."""
        return replace(self, snapshot=snapshot)

    @property
    def title(self) -> str:
        return f"deployment {self.name}"

    @property
    def stem(self) -> str:
        """What starts the name of an object that OpenNebula wants to be unique."""
        return f"oneks-{self.name}"

    @property
    def is_callers(self) -> bool:
        return self.owner.id == self.snapshot.caller.id

    def tag(self, group: str = "", details: Details | None = None) -> Tag:
        # OpenNebula gives a new object to the caller. OWNER lets a later run finish handing it over.
        return Tag(self.name, group, None if self.is_callers else self.owner.id).changed(details or {})

    def template_name(self, group: str) -> str:
        # Two underscores keep deployment a-b's group c apart from deployment a's group b-c.
        return f"oneks-{self.name}__{group}"

    def own(self, items: Iterable[Item]) -> list[Item]:
        mine = [item for item in items if self._is_namesake(item) and self._holder(item) == self.owner.id]
        for item in mine:
            if item.tag and item.tag.format > (newest := item.tag.newest_format):
                message = f"{item} was written in format {item.tag.format}, and this release reads up to {newest}."
                raise OwnershipError(message, "Upgrade the collection.")
        return mine

    @cached_property
    def vms(self) -> list[Vm]:
        holders = dict.fromkeys((self.owner.id, self.snapshot.caller.id))
        return self.own(vm for uid in holders for vm in self.snapshot.tagged_vms_of(uid))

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
        return self.own(routers) or (named if named and self.recorded(Key.TOKEN) else [])

    @cached_property
    def templates(self) -> list[Template]:
        return self.own(self.snapshot.templates.tagged(self.name))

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
        found = self.snapshot.vms_by_id(missing)
        hidden = [vm_id for vm_id in missing if vm_id not in found and self.snapshot.is_hidden(kinds.VM, vm_id)]
        # Another run may have created one since the pool was read.
        living = {vm.id: vm for vm in found.values() if not (vm.is_ending or self.own([vm]))}
        return {**living, **dict.fromkeys(hidden)}

    def documents(self, kind: str) -> list[Owned]:
        return [item for item in self.own(self.snapshot.documents.values()) if item.marked(Key.KIND) == kind]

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

    def _holder(self, item: Owned) -> int:
        caller = self.snapshot.caller
        if caller.is_admin and item.uid == caller.id and item.tag and item.tag.owner is not None:
            return item.tag.owner
        return item.uid

    def _refuse_a_twin(self) -> None:
        # Every deployment has a record, so listing everyone's VMs is needed only where ours has lost its VMs.
        visible: Iterable[Owned] = () if self.record else self.snapshot.documents.values()
        if self.recorded(Key.BUILT):
            visible = (vm for vm in self.snapshot.vms_named(f"{self.name}-") if not vm.is_ending)
        others = {
            item.owner_name if self._holder(item) == item.uid else str(self._holder(item))
            for item in visible
            if self._is_namesake(item) and self._holder(item) != self.owner.id
        }
        if others:
            raise OwnershipError(
                f"User {self.owner.name} has no deployment called {self.name}, but user {listed(sorted(others))} has.",
                f"Set oneks_owner to {min(others)} to work on that one, or to {self.owner.name} for one of your own.",
            )


def find_owner(identity: Identity, snapshot: Snapshot) -> User:
    wanted, caller = identity.owner, snapshot.caller
    if wanted is None or caller.id == wanted.id or caller.name == wanted.name:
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
    raise OwnershipError(f"User {caller.name} can see no user {wanted}.", hint or "Correct oneks_owner, or remove it.")
