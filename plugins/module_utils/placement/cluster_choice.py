"""Chooses among candidate clusters."""

from __future__ import annotations

from dataclasses import replace

from ..cloud.tags import Key
from ..findings import Findings
from ..membership.owned import OwnedObjects
from ..spec.model import Deployment, Location
from ..wording import counted
from .resolve.context import candidate_locations
from .resolve.sites import find_cluster
from .validator import Validator
from .verdict import ClusterOption, Verdict


def chosen_location(deployment: Deployment, owned: OwnedObjects) -> Location | None:
    """The only candidate, or the one that an earlier run chose."""
    if not deployment.chooses_cluster:
        return deployment.candidates[0]
    recorded = owned.recorded(Key.CLUSTER_ID)
    homes = {recorded} if recorded else {str(vm.cluster_id) for vm in owned.vms[:1]}
    for location in candidate_locations(deployment, owned.snapshot) if owned.vms else ():
        cluster = location.cluster and find_cluster(location.cluster, owned.snapshot, Findings())
        if cluster and str(cluster.id) in homes:
            return location
    return None


def choose(deployment: Deployment, validator: Validator) -> Verdict:
    snapshot, misnamed, verdicts = validator.owned.snapshot, Findings(), {}
    for location in candidate_locations(deployment, snapshot):
        # A misspelt candidate is an error, and no mere loser.
        if location.cluster and (cluster := find_cluster(location.cluster, snapshot, misnamed)):
            verdicts[cluster] = validator.verdict(deployment, location)
    for verdict in verdicts.values():
        verdict.findings.errors += [shortfall.finding for shortfall in verdict.shortfalls]
    passing = {cluster: _room_left(verdict) for cluster, verdict in verdicts.items() if verdict.plan}
    agreed = validator.intent.agreed.cluster_id
    best = max(passing, key=lambda cluster: (cluster.id == agreed, passing[cluster]), default=None)

    if best is None or misnamed.errors:
        result = Verdict(misnamed, is_undecided=best is None and any(v.is_undecided for v in verdicts.values()))
        for cluster, verdict in verdicts.items() if best is None else ():
            misnamed.errors += [
                replace(e, message=f"Candidate {cluster}: {e.message}") for e in verdict.findings.errors
            ]
        if not misnamed.errors:
            message = f"User {snapshot.caller.name} may use no cluster."
            misnamed.error("cluster", ("deployment", "cluster"), message, "Ask for one to be added to your VDC.")
    else:
        result = verdicts[best]
    for cluster, verdict in verdicts.items():
        is_chosen = cluster is best and result.plan is not None
        reason = " ".join(error.message for error in verdict.findings.errors)
        if cluster in passing and best is not None:
            reason = _standing(passing[cluster], passing[best], cluster is best)
        result.cluster_options.append(ClusterOption(cluster, is_chosen, reason))
    return result


def _room_left(verdict: Verdict) -> int:
    """How many more of the largest node the cluster's hosts would take. -1 where they are hidden."""
    if verdict.plan is None or verdict.plan.context.home.hides_hosts:
        return -1
    largest = max(verdict.plan.context.deployment.groups, key=lambda group: (group.count > 0, group.cpu * group.memory))
    free = {h.id: [h.free_cpu, h.free_memory] for h in verdict.plan.context.home.hosts if not h.trouble}
    for vm in verdict.plan.vms:
        if vm.needs_a_host and vm.spot and vm.spot.host in free and vm.group.role != "seed":
            free[vm.spot.host][0] -= vm.group.cpu
            free[vm.spot.host][1] -= vm.group.memory
    return sum(max(0, min(cpu // largest.cpu, memory // largest.memory)) for cpu, memory in free.values())


def _standing(room: int, most: int, is_best: bool) -> str:
    left = "its hosts are hidden" if room < 0 else f"it would have room left for {counted(room, 'more node')}"
    if is_best:
        return f"It passes, and {left}."
    return (
        f"It passes, but {left}. The chosen one has room for {most}."
        if room < most
        else "It passes, but one that is listed earlier has as much room."
    )
