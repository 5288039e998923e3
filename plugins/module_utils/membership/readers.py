"""Which VMs make up which Kubernetes cluster. A new maker of clusters is a reader and a line here."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ..cloud.snapshot import Snapshot
from ..cloud.vms import Vm
from ..spec.model import Identity
from .cluster import KubernetesCluster, Reader
from .owned import OwnedObjects
from .stock import read_stock
from .stock_objects import StockObjects


def _read_tags(_snapshot: Snapshot, vms: Sequence[Vm]) -> Iterator[KubernetesCluster]:
    members = defaultdict(list)
    for vm in vms:
        if vm.tag:
            members[vm.tag.deployment, vm.uid, vm.owner_name].append(vm)
    return (KubernetesCluster("collection", *key, found) for key, found in members.items())


READERS: list[Reader] = [_read_tags, read_stock]


def find_clusters(snapshot: Snapshot, vms: Sequence[Vm]) -> list[KubernetesCluster]:
    """Every cluster that the caller can see, with its share of `vms`."""
    return [cluster for reader in READERS for cluster in reader(snapshot, vms)]


def find_owned(identity: Identity, snapshot: Snapshot) -> OwnedObjects:
    """The one cluster that the variables name, with all that a run may change."""
    return (StockObjects if identity.is_stock else OwnedObjects).find(identity, snapshot)
