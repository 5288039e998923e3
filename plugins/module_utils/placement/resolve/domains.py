"""The kinds of fault domain, and the domains that a VM or a spot is in."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from ...cloud.snapshot import Snapshot
from ...cloud.vms import Vm
from ...spec.model import Deployment
from ..solver.problem import Spot

HOST, CLUSTER, DATASTORE = "host", "cluster", "datastore"
USUAL_ATTRIBUTE = "RACK"


class Domain(NamedTuple):
    kind: str  # One of the three above, or a host attribute in capitals.
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


def attributes_in_use(deployments: Iterable[Deployment]) -> list[str]:
    schedulings = [group.scheduling for deployment in deployments for group in deployment.groups]
    named = {kind for item in schedulings for kind in (item.spread_by, item.survive)}
    return sorted({USUAL_ATTRIBUTE, *named} - {"", HOST, CLUSTER})


def domain_at(snapshot: Snapshot, kind: str, spot: Spot) -> Domain | None:
    """The domain of that kind that a spot is in. None if the host lacks the attribute, or is hidden."""
    if kind == CLUSTER:
        return Domain(kind, snapshot.cluster(spot.cluster).name or str(spot.cluster))
    if kind == DATASTORE:
        return None if spot.datastore is None else datastore_domain(snapshot, spot.datastore)
    host = snapshot.hosts.get(spot.host)
    name = host and (host.name if kind == HOST else host.attribute(kind))
    return Domain(kind, name) if name else None


def datastore_domain(snapshot: Snapshot, datastore_id: int) -> Domain:
    found = snapshot.datastores.get(datastore_id)
    return Domain(DATASTORE, found.name if found else str(datastore_id))


def domains_of(snapshot: Snapshot, attributes: Iterable[str], vm: Vm) -> list[Domain]:
    """Each domain whose loss would stop the VM. A local datastore is one only if `attributes` has that kind."""
    if vm.host_id is None:
        return []
    spot = Spot(vm.cluster_id or 0, vm.host_id, vm.datastore_id, None)
    found = [domain_at(snapshot, HOST, spot) or Domain(HOST, vm.host_name)]
    datastore = snapshot.datastore_of(vm)
    kinds = (*attributes, CLUSTER) if datastore and not datastore.is_shared else (*attributes, CLUSTER, DATASTORE)
    found += filter(None, (domain_at(snapshot, kind, spot) for kind in kinds))
    found += (datastore_domain(snapshot, d.beside_image_in) for d in vm.disks if d.beside_image_in is not None)
    return list(dict.fromkeys(found))


def every_domain(snapshot: Snapshot, attributes: Iterable[str]) -> set[Domain]:
    """The domains in which a VM could be, as far as the user can see."""
    spots = [Spot(host.cluster_id, host.id, None, None) for host in snapshot.hosts.values()]
    found = {domain_at(snapshot, kind, spot) for kind in (HOST, *attributes, CLUSTER) for spot in spots}
    shared = (item for item in snapshot.datastores.values() if item.kind == "system" and item.is_shared)
    found |= {Domain(DATASTORE, item.name) for item in shared}
    return {domain for domain in found if domain}


def in_order(domain: Domain) -> tuple[int, Domain]:
    """A sort key. The smaller kinds of domain, whose loss is likelier, come first."""
    return {HOST: 0, CLUSTER: 2, DATASTORE: 3}.get(domain.kind, 1), domain
