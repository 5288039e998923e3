"""What the loss of each fault domain would do to a deployment."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from ...cloud.hosts import Host
from ...cloud.vms import Vm
from ...spec.model import CONTROL_PLANE, SEED
from ..existing.members import Members
from ..existing.quorum import majority
from ..model.formulation import formulate
from ..resolve.context import Context
from ..solver.program import OutOfTime
from ..solver.solve import is_feasible


@dataclass(frozen=True)
class Loss:
    kind: str
    domain: str
    vms: list[Vm]
    keeps_quorum: bool
    has_room: bool | None  # None where hosts are hidden, or the time ran out.


def what_if(context: Context, members: Members, healthy: Collection[Vm], deadline: float) -> Iterator[Loss]:
    vms = [vm for name, kept in members.kept.items() for vm in kept if name != SEED and vm.host_id is not None]
    servers = [vm for vm in members.kept[CONTROL_PLANE] if vm in healthy]
    needed = majority(max(len(members.kept[CONTROL_PLANE]), 1))
    for kind, (of_vm, of_host) in _domains(context).items():
        held = defaultdict(list)
        for vm in vms:
            held[of_vm(vm)].append(vm)
        for domain, lost in sorted((domain, lost) for domain, lost in held.items() if domain):
            hosts = {host.id for host in context.snapshot.hosts.values() if of_host(host) == domain}
            room = _has_room(context, members, lost, hosts, kind == "datastore", deadline)
            yield Loss(kind, domain, lost, sum(vm not in lost for vm in servers) >= needed, room)


def _domains(context: Context) -> Mapping[str, tuple[Callable[[Vm], str], Callable[[Host], str]]]:
    """For each kind of domain, how to name a VM's and a host's."""
    snapshot, kinds = context.snapshot, {g.scheduling.spread_by for g in context.deployment.groups}

    def by_attribute(name: str) -> tuple[Callable[[Vm], str], Callable[[Host], str]]:
        return lambda vm: host.attribute(name) if (host := context.host_of(vm)) else "", lambda host: host.attribute(
            name
        )

    def cluster(item: Vm | Host) -> str:
        return snapshot.cluster(item.cluster_id or 0).name or str(item.cluster_id)

    def datastore(vm: Vm) -> str:
        found = snapshot.datastores.get(vm.datastore_id or 0)
        return found.name if found else str(vm.datastore_id)

    domains: dict[str, tuple[Callable[[Vm], str], Callable[[Host], str]]] = {
        "host": (lambda vm: vm.host_name, lambda host: host.name),
        **{name: by_attribute(name) for name in sorted(kinds) if name.isupper()},
    }
    if "datastore" in kinds:
        domains["datastore"] = datastore, lambda _host: ""
    if len({vm.cluster_id for vm in context.owned.vms}) > 1:
        domains["cluster"] = cluster, cluster
    return domains


def _has_room(
    context: Context, members: Members, lost: list[Vm], hosts: set[int], loses_datastore: bool, deadline: float
) -> bool | None:
    if context.home.hides_hosts or time.monotonic() > deadline:
        return None
    gone = set(lost)
    kept = {name: [vm for vm in vms if vm not in gone] for name, vms in members.kept.items()}
    after = Members(kept=kept, wanted=dict(Counter(vm.group for vm in lost)), gone_by_stage=(lost, lost))
    problem = formulate(context, after, [], hosts).problem
    closed = lost[0].datastore_id if loses_datastore else -1
    demands = [
        replace(demand, count=after.wanted[demand.group], slots=[s for s in demand.slots if s.spot.datastore != closed])
        for demand in problem.demands
    ]
    with suppress(OutOfTime):
        return is_feasible(replace(problem, demands=demands), deadline)
    return None
