"""What a Kubernetes cluster would lose with each fault domain that holds one of its VMs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from ...cloud.snapshot import Snapshot
from ...cloud.vms import Vm
from ...membership.cluster import KubernetesCluster
from ...spec.model import CONTROL_PLANE, ROUTER, SEED, Deployment
from ..resolve.domains import Domain, domains_of
from .quorum import majority

QUORUM = "quorum"


@dataclass(frozen=True)
class Loss:
    domain: Domain
    vms: list[Vm]
    lacks: list[str]  # Of the quorum and a router, what the cluster would be without.
    loses: list[str]  # The same, where this domain has a part in it.


class Vitals:
    """The VMs without which a cluster stops. `well` are those of its VMs that do their work."""

    def __init__(self, cluster: KubernetesCluster, well: Collection[Vm], deployment: Deployment | None) -> None:
        servers, routers = cluster.servers, cluster.routers
        self._cluster, self._well = cluster, {vm for vm in (*servers, *routers) if vm in well}
        self._needs = {QUORUM: (CONTROL_PLANE, majority(len(servers)))}
        if routers or (deployment and deployment.group(ROUTER).count):  # Else the site has its own way to the API.
            self._needs[ROUTER] = ROUTER, 1

    def lacks(self, lost: Iterable[Vm] = ()) -> list[str]:
        left = [vm.group for vm in self._well.difference(lost)]
        return [need for need, (group, least) in self._needs.items() if left.count(group) < least]

    def losses(self, snapshot: Snapshot, attributes: Collection[str]) -> list[Loss]:
        held = defaultdict(list)
        for vm in self._cluster.vms:
            for domain in domains_of(snapshot, attributes, vm) if vm.group != SEED and not vm.is_ending else ():
                held[domain].append(vm)
        return [self._loss(domain, vms) for domain, vms in held.items()]

    def _loss(self, domain: Domain, vms: list[Vm]) -> Loss:
        lacks, groups = self.lacks(vms), {vm.group for vm in self._well.intersection(vms)}
        return Loss(domain, vms, lacks, [need for need in lacks if self._needs[need][0] in groups])


def working(snapshot: Snapshot, vms: Iterable[Vm]) -> set[Vm]:
    """OpenNebula goes on calling a VM RUNNING for a while after its host has failed."""
    hosts = snapshot.hosts
    return {vm for vm in vms if vm.is_running and (vm.host_id not in hosts or hosts[vm.host_id or 0].is_reachable)}
