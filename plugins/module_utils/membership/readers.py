"""Which VMs make up which Kubernetes cluster. A new maker of clusters is a reader and a line here."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..cloud.fields import Named
from ..cloud.snapshot import Snapshot
from ..cloud.vms import Vm
from ..spec.model import Identity
from . import stock
from .cluster import KubernetesCluster, Reader
from .oneke import read_oneke
from .owned import OwnedObjects
from .stock_objects import StockObjects
from .tagged import read_tags
from .teams import team_of

READERS: list[Reader] = [read_tags, stock.read_stock, read_oneke]


def find_clusters(snapshot: Snapshot, vms: Sequence[Vm]) -> list[KubernetesCluster]:
    """Every cluster that the caller can see, with its share of `vms`."""
    return [cluster for reader in READERS for cluster in reader(snapshot, vms)]


def owned_by(cluster: KubernetesCluster, snapshot: Snapshot) -> OwnedObjects:
    """For a look at many clusters. It makes no call for this one alone."""
    unseen = replace(snapshot.caller, id=cluster.uid, name=cluster.owner_name, gid=0, quotas=(), login_tokens=())
    owner = snapshot.accounts.get(cluster.uid, unseen)
    if cluster.made_by == stock.MADE_BY:
        owned: OwnedObjects = StockObjects(cluster.name, owner, snapshot, stock_id=cluster.id)
    elif cluster.record and (gid := team_of(cluster.record)) is not None:
        owned = OwnedObjects(
            cluster.name, replace(owner, gid=gid), snapshot, team=snapshot.groups.get(gid, Named(gid, ""))
        )
    else:
        owned = OwnedObjects(cluster.name, owner, snapshot)
    vars(owned)["vms"] = list(cluster.vms)
    return owned


def find_owned(identity: Identity, snapshot: Snapshot) -> OwnedObjects:
    """The one cluster that the variables name, with all that a run may change."""
    return (StockObjects if identity.is_stock else OwnedObjects).find(identity, snapshot)
