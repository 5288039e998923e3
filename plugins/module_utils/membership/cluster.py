"""What every reader of membership gives: a Kubernetes cluster, and its VMs by group."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from ..cloud.snapshot import Snapshot
from ..cloud.tags import Tag
from ..cloud.vms import Vm


@dataclass(frozen=True)
class KubernetesCluster:
    made_by: str
    name: str
    uid: int
    owner_name: str
    vms: Sequence[Vm]  # Each has its `group`.
    id: int | None = None  # Where its maker has one, since names need not be unique there.
    faults: Sequence[str] = ()  # What could not be read of it, in sentences.


# From the VMs that have been listed. A reader adds no more than one read of each pool of its own.
Reader = Callable[[Snapshot, Sequence[Vm]], Iterable[KubernetesCluster]]


def as_member(vm: Vm, name: str, group: str) -> Vm:
    """Another maker's VM, as if it had our tag. That tag is never stored."""
    return replace(vm, tag=Tag(name, group, None))
