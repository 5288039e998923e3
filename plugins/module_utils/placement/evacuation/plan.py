"""The moves that empty some hosts of every cluster's VMs, or none and the reasons."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice

from ...cloud.snapshot import Snapshot
from ...cloud.vms import Vm
from ...errors import OneksError
from ...membership import tagged
from ...membership.cluster import KubernetesCluster
from ...membership.records import UnreadableRecord, stored_deployment
from ...spec.model import Deployment
from ..existing.recovery import recovery_hint
from ..rebalance.placement import Placement
from ..rebalance.problem import Relocation
from ..rebalance.sequence import find_steps
from ..rebalance.surviving import SurvivalKeeper, standing_after
from ..solver.problem import Spot
from ..solver.program import OutOfTime
from .model import EvacuationModel, Leeway
from .reasons import why_stuck
from .request import Known, Request
from .resident import Resident

# In groups times hosts. Every such pair is a variable of the integer program that makes room.
_MOST_PLACES_ASIDE = 20_000


@dataclass(frozen=True)
class Move:
    cluster: KubernetesCluster
    vm: Vm
    spot: Spot
    replaces: bool


@dataclass(frozen=True)
class Left:
    cluster: KubernetesCluster
    vm: Vm
    host_id: int
    reason: str
    is_blocked: bool = True  # Otherwise it could move, and stays because another cannot.


@dataclass(frozen=True)
class EvacuationPlan:
    moves: Sequence[Move] = ()
    left: Sequence[Left] = ()  # With any of these, there is no move.
    leeway: Leeway = field(default_factory=Leeway)
    warnings: Sequence[str] = ()


class Planner:
    def __init__(
        self,
        snapshot: Snapshot,
        clusters: Sequence[KubernetesCluster],
        known: Callable[[KubernetesCluster], Known],
        request: Request,
    ) -> None:
        """`known` costs calls, and is asked only about the clusters that matter."""
        self._snapshot, self._clusters, self._known, self._request = snapshot, clusters, known, request
        self._residents: dict[KubernetesCluster, Resident] = {}
        self.on_the_hosts = [item for item in clusters if any(vm.host_id in request.evacuate for vm in item.vms)]

    def resident(self, cluster: KubernetesCluster) -> Resident:
        if cluster not in self._residents:
            self._residents[cluster] = Resident(self._snapshot, cluster, self._known(cluster), self._request)
        return self._residents[cluster]

    def plan(self, deadline: float, begun: EvacuationPlan) -> EvacuationPlan:
        """`begun` is the rest of an earlier plan, which is kept for as long as it still works."""
        try:
            model, placement = self._continued(begun, deadline) or self._solved(deadline)
        except OutOfTime:
            raise OneksError("The search for moves ran out of time. Raise oneks_solver_timeout.") from None
        moves = list(_moves(model, placement.steps))
        blocked = {model.vms[index].id: why_stuck(model, placement, index) for index in _stuck(model, placement)}
        halfway = list(self._stopped_halfway())
        if not (blocked or halfway):
            return EvacuationPlan(moves, (), model.leeway, list(_without_spare_room(model, placement, deadline)))
        left, last_moves = halfway, {move.vm.id: move for move in moves}
        for vm in filter(model.must_leave, model.vms):
            cluster, host_id = model.resident_of[vm.id].cluster, vm.host_id or 0
            if vm.id in blocked:
                left.append(Left(cluster, vm, host_id, blocked[vm.id]))
            else:
                host = self._snapshot.hosts[last_moves[vm.id].spot.host]
                reason = f"It could go to host {host}, and stays because another VM cannot move."
                left.append(Left(cluster, vm, host_id, reason, is_blocked=False))
        return EvacuationPlan((), left)

    def is_leaving(self, vm: Vm) -> bool:
        return self._earlier_host(vm) in self._request.evacuate

    def _earlier_host(self, vm: Vm) -> int | None:
        """Its history names the new host as soon as a migration starts, wherever its disks are."""
        return self._snapshot.vm_with_history(vm.id).earlier_host_id if vm.history_length > 1 else None

    def _stopped_halfway(self) -> Iterator[Left]:
        for cluster in self._clusters:
            for vm in (vm for vm in cluster.vms if vm.has_failed and vm.host_id not in self._request.evacuate):
                if (host_id := self._earlier_host(vm)) is not None and host_id in self._request.evacuate:
                    yield Left(cluster, vm, host_id, f"Its migration stopped in state {vm.state}. {recovery_hint(vm)}")

    @cached_property
    def _surviving(self) -> list[KubernetesCluster]:
        """Any VM may take the spare room of these, so they are part of every plan."""
        return [cluster for cluster, deployment in stored_deployments(self._clusters).items() if deployment.survive]

    def _model(self, leeway: Leeway) -> EvacuationModel:
        helping = (item for item in self._clusters if any(vm.id in leeway.aside for vm in item.vms))
        residents = list(map(self.resident, dict.fromkeys([*self.on_the_hosts, *helping, *self._surviving])))
        return EvacuationModel(self._snapshot, residents, self._request, leeway)

    def _continued(self, begun: EvacuationPlan, deadline: float) -> tuple[EvacuationModel, Placement] | None:
        if not begun.moves:
            return None
        model = self._model(begun.leeway)
        placement, index_of = Placement(model.problem), {vm.id: index for index, vm in enumerate(model.vms)}
        for move in begun.moves:
            index = index_of.get(move.vm.id)
            destination = None if index is None else placement.vms[index].vm_class.destinations.get(move.spot)
            if index is None or destination is None or destination.replaces != move.replaces:
                return None
            if not placement.admits(step := Relocation(index, move.spot)):
                return None
            placement.take(step)
        is_broken = SurvivalKeeper(model.problem, deadline).price(placement.steps).breaks_a_rule
        return None if is_broken or _stuck(model, placement) else (model, placement)

    def _solved(self, deadline: float) -> tuple[EvacuationModel, Placement]:
        leeway = Leeway(aside=self._handed_over(None)) if self._request.refill else Leeway()
        while True:
            model = self._model(leeway)
            placement = Placement(model.problem, find_steps(model.problem, None, deadline))
            stuck = [model.vms[index] for index in _stuck(model, placement)]
            wider = (item for item in self._widenings(model, stuck) if item != model.leeway)
            if not stuck or (next_leeway := next(wider, None)) is None:
                return model, placement
            leeway = next_leeway

    def _widenings(self, model: EvacuationModel, stuck: Sequence[Vm]) -> Iterator[Leeway]:
        """The least harmful first."""
        leeway, ids = model.leeway, {vm.id for vm in stuck}
        if any(model.options(vm).destinations for vm in stuck):
            wishing = {vm.id for limit in model.limits if limit.is_wish for vm in limit.vms if model.must_leave(vm)}
            yield replace(leeway, less_spread=leeway.less_spread | (wishing & ids))
            yield replace(leeway, aside=self._handed_over(_MOST_PLACES_ASIDE))
            yield replace(leeway, less_spread=leeway.less_spread | wishing)
        if self._request.allow_replace:
            yield replace(leeway, replaceable=leeway.replaceable | ids)

    def _handed_over(self, most_places: int | None) -> frozenset[int]:
        """VMs that may be moved though nobody has named their host: those whose policy is in a record of ours."""
        found, places = set[int](), 0
        for cluster in dict.fromkeys([*self.on_the_hosts, *self._clusters]):
            places += len({vm.group for vm in cluster.vms}) * len(self._snapshot.hosts) if cluster.record else 0
            if most_places is not None and places > most_places:
                break
            if cluster.record and (self._request.refill or cluster.made_by == tagged.MADE_BY):
                resident = self.resident(cluster)
                found |= {vm.id for vm in resident.vms if resident.group_of(vm)}
        return frozenset(found)


def stored_deployments(clusters: Sequence[KubernetesCluster]) -> dict[KubernetesCluster, Deployment]:
    found = {}
    for cluster in clusters:
        with suppress(UnreadableRecord):  # It is reported where it matters, for a cluster that must move.
            if cluster.record and (deployment := stored_deployment(cluster.record)):
                found[cluster] = deployment
    return found


def _stuck(model: EvacuationModel, placement: Placement) -> list[int]:
    return [index for index, vm in enumerate(model.vms) if model.must_leave(vm) and not placement.vms[index].may_stay]


def _without_spare_room(model: EvacuationModel, placement: Placement, deadline: float) -> Iterator[str]:
    for resident, rule in model.survivals.items():
        with suppress(OutOfTime):
            for domain in islice(standing_after(rule.survival, placement).short_of_room(deadline), 1):
                whose = f"{resident.cluster.name} of user {resident.cluster.owner_name}"
                yield f"Deployment {whose} has no room for its VMs if {domain} is lost now."


def _moves(model: EvacuationModel, steps: Sequence[Relocation]) -> Iterator[Move]:
    for step in steps:
        vm, destination = model.vms[step.vm], model.problem.vms[step.vm].vm_class.destinations[step.spot]
        yield Move(model.resident_of[vm.id].cluster, vm, step.spot, destination.replaces)
