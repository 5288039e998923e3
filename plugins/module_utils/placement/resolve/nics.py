"""The NICs of a group's VMs in one cluster."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ...cloud.networks import Network
from ...cloud.snapshot import Snapshot
from ...cloud.template import Attributes
from ...findings import Findings, Path
from ...spec.model import ROUTER, SEED, Deployment, Group, Reference
from .references import resolve
from .sites import Site, find_network


@dataclass(frozen=True)
class TargetNic:
    network: Network
    path: Path  # Where the variables name the network.
    security_group_ids: tuple[int, ...]
    is_further: bool = False  # It is on neither of the deployment's two networks as such.
    model: str = ""

    @property
    def attributes(self) -> Attributes:
        groups = ",".join(map(str, self.security_group_ids))
        return {"NETWORK_ID": self.network.id, "SECURITY_GROUPS": groups or None, "MODEL": self.model or None}


def network_kinds(deployment: Deployment, group: Group) -> tuple[str, ...]:
    if group.role == SEED and not deployment.provisioner.makes_vms:
        return ("public",)
    return ("public", "private") if group.role in (ROUTER, SEED) else ("private",)


def find_nics(
    deployment: Deployment, group: Group, site: Site, snapshot: Snapshot, findings: Findings
) -> tuple[TargetNic, ...]:
    usual = _security_group_ids(group.security_groups, snapshot, findings)
    kinds = (kind for kind in network_kinds(deployment, group) if kind in site.networks)
    nics = [TargetNic(site.networks[kind], site.location.networks[kind].path, usual) for kind in kinds]
    for nic in group.nics:
        own = usual if nic.security_groups is None else _security_group_ids(nic.security_groups, snapshot, findings)
        if network := find_network(nic.network, site.cluster, snapshot, findings):
            nics.append(TargetNic(network, nic.network.path, own, is_further=True, model=nic.model))
    return tuple(nics)


def _security_group_ids(references: Sequence[Reference], snapshot: Snapshot, findings: Findings) -> tuple[int, ...]:
    pool = snapshot.security_groups if references else {}
    found = (resolve("security group", reference, pool, pool.values(), snapshot, findings) for reference in references)
    return tuple(item.id for item in found if item)
