"""What every reader of membership gives: a Kubernetes cluster, and its VMs by group."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from ..cloud.fields import Owned
from ..cloud.snapshot import Snapshot
from ..cloud.tags import Key, Tag
from ..cloud.vms import Vm
from ..spec.model import CONTROL_PLANE, ROUTER
from ..wording import listed


@dataclass(frozen=True, eq=False)
class KubernetesCluster:
    made_by: str
    name: str
    uid: int
    owner_name: str
    vms: Sequence[Vm]  # Each has its `group`.
    id: int | None = None  # Where its maker has one, since names need not be unique there.
    faults: Sequence[str] = ()  # What could not be read of it, in sentences.
    record: Owned | None = None  # Ours. A stock cluster has one once its variables have been applied.

    @property
    def servers(self) -> list[Vm]:
        """The members of etcd, running or not."""
        return [
            vm
            for vm in self.vms
            if vm.group == CONTROL_PLANE and vm.has_run and not (vm.is_ending or vm.marked(Key.LEAVING))
        ]

    @property
    def routers(self) -> list[Vm]:
        """Those that carry the API's address, running or not. The router of a Service is not one."""
        return [vm for vm in self.vms if vm.group == ROUTER and not vm.is_ending]


# From the VMs that have been listed. A reader adds no more than one read of each pool of its own.
Reader = Callable[[Snapshot, Sequence[Vm]], Iterable[KubernetesCluster]]


def as_member(vm: Vm, name: str, group: str) -> Vm:
    """Another maker's VM, as if it had our tag. That tag is never stored."""
    return replace(vm, tag=Tag(name, group, None))


def unseen(lister: str, vm_ids: Iterable[int], vms: Sequence[Vm]) -> list[str]:
    """The fault of a document that lists more than `vms`, if it does."""
    missing = sorted(set(vm_ids) - {vm.id for vm in vms})
    return [f"{lister} lists VMs that are gone, hidden or another user's: {listed(missing)}."] if missing else []
