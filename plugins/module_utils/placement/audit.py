"""Judges a deployment as it runs, and asks what the loss of each fault domain would do to it."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from ..cloud.hosts import Host
from ..cloud.vms import Vm
from ..findings import Findings
from ..spec.model import CONTROL_PLANE, SEED
from ..wording import counted
from .checks.existing import advise_on_drift, advise_on_health, advise_on_strays
from .formulation import formulate
from .quorum import majority
from .roster import Roster
from .solver.program import OutOfTime
from .solver.solve import is_feasible
from .survey import Survey
from .violations import find_violations


@dataclass(frozen=True)
class Loss:
    kind: str
    domain: str
    vms: list[Vm]
    keeps_quorum: bool
    has_room: bool | None  # None where hosts are hidden, or the time ran out.


def check_as_it_runs(survey: Survey, roster: Roster, findings: Findings) -> None:
    for violation in find_violations(survey, roster.kept):
        findings.error("hosts", violation.path, violation.message, "Run oneks.cluster.rebalance.")
    unwell = Findings()
    advise_on_health(survey, roster, unwell)
    findings.errors += unwell.advice
    for group in (group for group in survey.deployment.groups if group.role != SEED):
        if missing := roster.wanted[group.name]:
            taken = {vm.index for vm in roster.kept[group.name]}
            names = [survey.deployment.vm_name(group.name, n) for n in range(group.count) if n not in taken]
            which = f": {names[0]} is missing" if missing == len(names) == 1 and None not in taken else ""
            message = f"Group {group.name} has {counted(group.count - missing, 'VM')} of {group.count}{which}."
            findings.error("hosts", group.path, message, "Run oneks.cluster.site to replace what is missing.")
        if extra := sum(vm.group == group.name for vm in roster.surplus):
            message = f"Group {group.name} has {counted(extra, 'VM')} more than its count."
            findings.advise("hosts", group.path, message, "Run oneks.cluster.site.")
    if survey.home.hides_hosts:
        findings.skip("hosts", f"User {survey.snapshot.caller.name} may not list hosts.")
    advise_on_drift(survey, roster, findings)
    advise_on_strays(survey, roster, findings)


def what_if(survey: Survey, roster: Roster, deadline: float) -> Iterator[Loss]:
    vms = [vm for name, kept in roster.kept.items() for vm in kept if name != SEED and vm.host_id is not None]
    servers = [vm for vm in roster.kept[CONTROL_PLANE] if vm.is_running]
    needed = majority(max(len(roster.kept[CONTROL_PLANE]), 1))
    for kind, (of_vm, of_host) in _domains(survey).items():
        held = defaultdict(list)
        for vm in vms:
            held[of_vm(vm)].append(vm)
        for domain, lost in sorted((domain, lost) for domain, lost in held.items() if domain):
            hosts = {host.id for host in survey.snapshot.hosts.values() if of_host(host) == domain}
            room = _has_room(survey, roster, lost, hosts, kind == "datastore", deadline)
            yield Loss(kind, domain, lost, sum(vm not in lost for vm in servers) >= needed, room)


def _domains(survey: Survey) -> Mapping[str, tuple[Callable[[Vm], str], Callable[[Host], str]]]:
    """For each kind of domain, how to name a VM's and a host's."""
    snapshot, kinds = survey.snapshot, {g.scheduling.spread_by for g in survey.deployment.groups}

    def by_attribute(name: str) -> tuple[Callable[[Vm], str], Callable[[Host], str]]:
        return lambda vm: host.attribute(name) if (host := survey.host_of(vm)) else "", lambda host: host.attribute(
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
    if len({vm.cluster_id for vm in survey.estate.vms}) > 1:
        domains["cluster"] = cluster, cluster
    return domains


def _has_room(
    survey: Survey, roster: Roster, lost: list[Vm], hosts: set[int], loses_datastore: bool, deadline: float
) -> bool | None:
    if survey.home.hides_hosts or time.monotonic() > deadline:
        return None
    gone = set(lost)
    kept = {name: [vm for vm in vms if vm not in gone] for name, vms in roster.kept.items()}
    after = Roster(kept=kept, wanted=dict(Counter(vm.group for vm in lost)), gone_by_stage=(lost, lost))
    problem = formulate(survey, after, [], hosts).problem
    closed = lost[0].datastore_id if loses_datastore else -1
    demands = [
        replace(demand, count=after.wanted[demand.group], slots=[s for s in demand.slots if s.spot.datastore != closed])
        for demand in problem.demands
    ]
    with suppress(OutOfTime):
        return is_feasible(replace(problem, demands=demands), deadline)
    return None
