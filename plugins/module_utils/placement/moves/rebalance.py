"""The moves that restore one deployment's policy, and what they leave unrepaired."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from ...cloud.vms import Vm
from ...clusters.control_plane import is_unreachable
from ...findings import Finding, Findings
from ...spec.model import Group
from ...spec.traits import Feature
from ...wording import listed
from ..existing.members import Members
from ..existing.pending import kept_pending
from ..existing.recovery import zombie_of
from ..existing.violations import Violation, find_violations
from ..model.projection import at_spot
from ..model.survival import can_prove_survival, survival_check_of, survival_fault
from ..resolve.context import Context
from ..solver.program import OutOfTime
from ..solver.survival import first_of_each
from .migrations import left_behind
from .mobility import Mobility
from .model import MoveModel, why_immobile, why_no_host
from .request import Move, MoveRequest, within_the_time
from .search.problem import Placement, Relocation
from .search.sequence import find_steps
from .search.surviving import SurvivalKeeper, survival_check_after


@dataclass(frozen=True)
class RebalancePlan:
    moves: Sequence[Move] = ()
    left: Sequence[str] = ()  # What the moves do not repair, and why.
    stranded_on: frozenset[int] = frozenset()  # Hosts that are to be emptied, and will not be.
    is_cut_short: bool = False  # More moves would follow, but for the limit on them.


def plan_rebalance(context: Context, mobility: Mobility, deadline: float, begun: Sequence[Move] = ()) -> RebalancePlan:
    """`begun` is the rest of an earlier plan, which is kept for as long as it still works."""
    request, model = mobility.request, MoveModel.of(mobility)
    with within_the_time():
        steps = _still_good(model, begun, deadline) or find_steps(model.problem, request.most_moves, deadline)
        hints = _Hints(context, mobility, deadline)
        outcome = _Outcome.of(context, mobility, model, steps, deadline)
        left = [f"{violation.message} {hints.why_left(violation)}" for violation in outcome.violations]
        is_at_limit = len(steps) == request.most_moves
        is_cut_short = is_at_limit and len(hints.trial(request).placement.steps) > len(steps)
    stranded = {placed.spot.host for placed in outcome.placement.vms[: len(mobility.vms)]}
    others = list(request.unmigratable.values())
    for host_id, line in _leftovers(context, mobility):
        stranded.add(host_id)
        others.append(line)
    left += [why for why in dict.fromkeys(others) if not any(line.endswith(why) for line in left)]
    if is_cut_short and not left:
        left.append("More moves would even out the groups, and oneks_max_moves allows no more in this run.")
    return RebalancePlan(model.moves(steps), left, frozenset(stranded.intersection(request.evacuate)), is_cut_short)


def may_need_moves(context: Context, members: Members, deadline: float) -> bool:
    """A quick test, for a run that looks at every cluster. Where it is false, no rule asks for a move."""
    hosts = (context.snapshot.host_of(vm) for vms in members.kept.values() for vm in vms)
    if any(host and host.trouble == "disabled" for host in hosts) or find_violations(context, members.kept):
        return True
    if any(kept_pending(context, members)):
        return True
    if can_prove_survival(context):
        with within_the_time("a proof of deployment.survive"):
            if any(True for _failure in survival_check_of(context, members.kept).failures(deadline)):
                return True
    groups = context.deployment.groups
    return any(_is_uneven(context, group, members) for group in groups)


def _is_uneven(context: Context, group: Group, members: Members) -> bool:
    sites = context.sites(group)
    if len(sites) > 1:
        return True
    if group.scheduling.policy != "balance":
        return False
    held = Counter(spot.domain for vm in members.kept[group.name] if (spot := context.spot_of(group, vm)))
    if (most := max(held.values(), default=0)) < 2:
        return False
    working = (host for site in sites for host in site.hosts if not host.trouble)
    return any(held[context.spot(group, host.cluster_id, host.id, None).domain] < most - 1 for host in working)


def usual_moves(context: Context, members: Members, deadline: float) -> list[Move]:
    """Returns the moves of a rebalance with no options, for a report. There are none where the time runs out."""
    model = MoveModel.of(Mobility.of(context, members, MoveRequest()))
    with suppress(OutOfTime):
        return model.moves(find_steps(model.problem, None, deadline))
    return []


def try_rebalancing(context: Context, members: Members, findings: Findings, deadline: float) -> None:
    """Where a finding says to rebalance and that would not repair it, its hint becomes the reason."""
    if not any(finding.vms_to_move for finding in (*findings.errors, *findings.advice)):
        return
    refusal = context.deployment.provisioner.refusals.get(Feature.MAINTENANCE)
    hints = _Hints(context, Mobility.of(context, members, MoveRequest()), deadline)

    def tried(finding: Finding) -> Finding:
        if finding.vms_to_move and refusal:
            return replace(finding, hint=str(refusal))
        for violation in hints.trial(MoveRequest()).violations if finding.vms_to_move else ():
            if violation.path in ((), finding.path) and any(vm.id in finding.vms_to_move for vm in violation.vms):
                return replace(finding, hint=hints.why_left(violation))
        return finding

    with suppress(OutOfTime):
        findings.errors, findings.advice = list(map(tried, findings.errors)), list(map(tried, findings.advice))


def _still_good(model: MoveModel, moves: Sequence[Move], deadline: float) -> list[Relocation]:
    if (placement := model.replayed(moves)) is None:
        return []
    if model.problem.survivals:
        keeper = SurvivalKeeper(model.problem, deadline)
        return placement.steps if keeper.cost(placement.steps) < keeper.cost([]) else []
    return placement.steps if placement.cost() < Placement(model.problem).cost() else []


def _leftovers(context: Context, mobility: Mobility) -> Iterator[tuple[int, str]]:
    """Yields a host and a line for each VM that no move is planned for, and that keeps the host from being empty."""
    request = mobility.request
    for vm, host_id, why in left_behind(context.snapshot, context.owned.vms):
        yield host_id, request.unmigratable.get(vm.id, why) if vm.has_failed else why
    for vm in context.owned.vms:
        host = context.snapshot.host_of(vm)
        if host and vm.id not in mobility.governed and (host.id in request.evacuate or host.trouble):
            cause = "it is due to be removed. Run oneks.cluster.site"
            if vm in mobility.members.orphans:
                cause = f"its group {vm.group} is no longer in the variables. Put the group back, or remove it"
            yield host.id, f"Cannot move {vm.name} off host {host}: {cause}."


@dataclass(frozen=True)
class _Outcome:
    """Where the VMs are after some moves, and the rules that they then break."""

    model: MoveModel
    placement: Placement
    violations: list[Violation]

    @classmethod
    def of(
        cls, context: Context, mobility: Mobility, model: MoveModel, steps: Sequence[Relocation], deadline: float
    ) -> _Outcome:
        placement = Placement(model.problem, steps)
        violations = []
        by_group: dict[str, list[Vm]] = defaultdict(list)
        given_room = set()
        for vm, placed in zip(mobility.vms, placement.vms, strict=False):
            if vm.is_waiting:
                given_room |= {vm} if placed.may_stay and model.moves(steps) else set()
                continue
            moved = vm if placed.spot == mobility.spot(vm) else at_spot(context.snapshot, vm, placed.spot)
            by_group[vm.group].append(moved)
            if why := mobility.why_it_must_leave(moved):
                violations.append(
                    Violation((), (moved,), f"{vm.name} is on host {context.snapshot.host_of(moved)}, which {why}.")
                )
        violations += find_violations(context, by_group)
        violations += [item for item in kept_pending(context, mobility.members) if item.vms[0] not in given_room]
        for rule in model.problem.survivals:
            check = survival_check_after(rule.survival, placement)
            for failure in first_of_each(check.failures(deadline)):
                fault = survival_fault(context, check, failure)
                vms = tuple(vm for vm in mobility.vms if failure.group in (None, vm.group))
                violations.append(Violation(fault.path, vms, fault.message, fault.hint))
        return cls(model, placement, violations)

    def repairs(self, violation: Violation) -> bool:
        ids = {vm.id for vm in violation.vms}
        return not any(left.path == violation.path and any(vm.id in ids for vm in left.vms) for left in self.violations)


class _Hints:
    """Says why a violation is left. What the operator might allow is offered only after a plan with it has worked."""

    def __init__(self, context: Context, mobility: Mobility, deadline: float) -> None:
        self._context = context
        self._mobility = mobility
        self._deadline = deadline
        self._trials: dict[Hashable, _Outcome] = {}

    def trial(self, request: MoveRequest) -> _Outcome:
        """Plans with other options, and with no limit on the moves."""
        pretences = request.as_admin, request.ignores_locks, request.sees_dead_hosts
        key = tuple(request.presumed_dead), request.allow_replace, pretences
        if key not in self._trials:
            mobility = replace(self._mobility, request=replace(request, most_moves=None))
            model = MoveModel.of(mobility)
            steps = find_steps(model.problem, None, self._deadline)
            self._trials[key] = _Outcome.of(self._context, mobility, model, steps, self._deadline)
        return self._trials[key]

    def why_left(self, violation: Violation) -> str:
        snapshot, request = self._context.snapshot, self._mobility.request
        vms = [vm for vm in self._mobility.vms if any(vm.id == other.id for other in violation.vms)]
        if not vms:  # It is pending under deployment.survive.
            return "Run oneks.cluster.site, which finds it a host."
        if not snapshot.hosts:
            return f"User {snapshot.caller.name} needs the right USE on hosts to plan a move."
        for vm in vms:
            if zombie := zombie_of(snapshot, vm):
                return str(zombie)
            if request.unmigratable.get(vm.id):
                return request.unmigratable[vm.id]
        if request.only is not None and not any(vm.id in request.only for vm in vms):
            return "oneks_only leaves that for another run."
        if request.most_moves is not None and self.trial(request).repairs(violation):
            return "oneks_max_moves leaves that for a run with a higher limit."
        silent = [vm.name for vm in vms if is_unreachable(snapshot, vm) and vm.name not in request.presumed_dead]
        presuming = replace(request, presumed_dead=(*request.presumed_dead, *silent)) if silent else request
        remedy = self._way_to_restart(presuming, violation, vms) or self._remedy(presuming, violation)
        if remedy is None:
            return self._why_no_remedy(presuming, violation, vms[-1])
        if not silent:
            return remedy
        presume = f"{listed(silent)} may still be running. Once you know that it is not, name it in oneks_presume_dead."
        if not remedy and self.trial(replace(request, allow_replace=True)).repairs(violation):
            remedy = f"Without that, it can only be replaced. {self._mobility.why_no_consent(self._context, vms[-1])}"
        return f"{presume} {remedy}".strip()

    def _way_to_restart(self, request: MoveRequest, violation: Violation, vms: Sequence[Vm]) -> str:
        steps = map(replace(self._mobility, request=request).step_before_a_restart, vms)
        step = next(filter(None, steps), "")
        return step if step and self.trial(replace(request, sees_dead_hosts=True)).repairs(violation) else ""

    def _remedy(self, request: MoveRequest, violation: Violation) -> str | None:
        """Returns what else the operator must do for this request to repair it. None if nothing would help."""
        if request != self._mobility.request and self.trial(request).repairs(violation):
            return ""
        generous = self.trial(replace(request, allow_replace=True, ignores_locks=True))
        if generous.repairs(violation):
            return self._what_to_allow(replace(self._mobility, request=request), generous)
        caller = self._context.snapshot.caller
        if not caller.is_admin and self.trial(replace(request, as_admin=True)).repairs(violation):
            return (
                f"That needs a migration, which user {caller.name} may not make. "
                f"Have an administrator run oneks.cluster.rebalance with oneks_owner set to {caller.name}."
            )
        return None

    def _what_to_allow(self, mobility: Mobility, generous: _Outcome) -> str:
        for move in generous.model.moves(generous.placement.steps):
            vm = move.vm
            if vm.is_locked and not move.replaces:
                return f"{vm.name} is locked. If it may be moved, run `onevm unlock {vm.id}`."
            if move.replaces and (why := mobility.why_no_consent(self._context, vm)):
                return f"Migrations alone cannot do it: {vm.name} would have to be replaced. {why}"
        return ""

    def _why_no_remedy(self, request: MoveRequest, violation: Violation, vm: Vm) -> str:
        request = replace(request, allow_replace=True, ignores_locks=True, as_admin=True, sees_dead_hosts=True)
        generous = self.trial(request)
        if violation.hint:
            return violation.hint
        if why := why_immobile(generous.model, vm):
            return f"Cannot move {vm.name}. {why}"
        why = why_no_host(generous.model, generous.placement, vm)
        return f"Cannot move {vm.name}: {why[0].lower()}{why[1:]}"
