"""Says which of a deployment's VMs should go where, and how, and what that leaves unmended."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from ...cloud.vms import Vm
from ...errors import OneksError
from ...findings import Finding, Findings
from ...spec.model import CONTROL_PLANE, Group
from ..existing.members import Members
from ..resolve.context import Context
from ..solver.problem import Spot
from ..solver.program import OutOfTime
from .leftovers import find_leftovers
from .model import MoveModel, Request
from .obstacles import Obstacles
from .placement import Placement
from .problem import Relocation
from .sequence import find_steps
from .surviving import SurvivalKeeper


@dataclass(frozen=True)
class Move:
    vm: Vm
    group: Group
    spot: Spot
    replaces: bool


@dataclass(frozen=True)
class MovePlan:
    moves: list[Move]
    left: list[str]  # What the moves do not fix, and why.
    stranded_on: frozenset[int]  # Hosts that are to be emptied, and will not be.
    is_cut_short: bool = False  # More moves would follow, but for the limit on them.


def plan_moves(
    context: Context, members: Members, request: Request, deadline: float, begun: Sequence[Move] = ()
) -> MovePlan:
    """`begun` is the rest of an earlier plan, which is kept for as long as it still works."""
    model = MoveModel(context, members, request)
    try:
        steps = _still_good(model, begun, deadline) or find_steps(model.problem, request.most_moves, deadline)
        obstacles = Obstacles(model, steps, deadline)
        left = [f"{found.message} {obstacles.why_left(found)}" for found in model.violations_after(steps, deadline)]
        is_at_limit = len(steps) == request.most_moves
        is_cut_short = is_at_limit and len(obstacles.trial(replace(request, most_moves=None)).steps) > len(steps)
    except OutOfTime:
        raise OneksError("The search for moves ran out of time. Raise oneks_solver_timeout.") from None
    stranded = {placed.spot.host for placed in Placement(model.problem, steps).vms}
    others = list(request.unmigratable.values())
    for host_id, line in find_leftovers(context, members, request):
        stranded.add(host_id)
        others.append(line)
    left += [why for why in dict.fromkeys(others) if not any(line.endswith(why) for line in left)]
    if is_cut_short and not left:
        left.append("More moves would even out the groups, and oneks_max_moves allows no more in this run.")
    return MovePlan(_moves(model, steps), left, frozenset(stranded.intersection(request.evacuate)), is_cut_short)


def usual_moves(context: Context, members: Members, deadline: float) -> list[Move]:
    """Those of a rebalance with no options, for a report. None where the time runs out."""
    model = _usual_model(context, members)
    with suppress(OutOfTime):
        return _moves(model, find_steps(model.problem, None, deadline))
    return []


def try_rebalancing(context: Context, members: Members, findings: Findings, deadline: float) -> None:
    """Where a finding says to rebalance and that would not repair it, its hint becomes the reason."""
    if not any(finding.vms_to_move for finding in (*findings.errors, *findings.advice)):
        return
    model = _usual_model(context, members)
    with suppress(OutOfTime):
        is_refused = context.deployment.provisioner.seed_builds_cluster
        steps = [] if is_refused else find_steps(model.problem, None, deadline)
        obstacles, left = Obstacles(model, steps, deadline), model.violations_after(steps, deadline)

        def tried(finding: Finding) -> Finding:
            same = (found for found in left if found.path in ((), finding.path))
            found = next((found for found in same if any(vm.id in finding.vms_to_move for vm in found.vms)), None)
            return replace(finding, hint=obstacles.why_left(found)) if found else finding

        findings.errors, findings.advice = list(map(tried, findings.errors)), list(map(tried, findings.advice))


def _usual_model(context: Context, members: Members) -> MoveModel:
    return MoveModel(context, members, Request([vm for vm in members.kept[CONTROL_PLANE] if vm.is_running]))


def _moves(model: MoveModel, steps: Sequence[Relocation]) -> list[Move]:
    moves = []
    for step in steps:
        vm, destination = model.vms[step.vm], model.problem.vms[step.vm].vm_class.destinations[step.spot]
        moves.append(Move(vm, model.context.deployment.group(vm.group), step.spot, destination.replaces))
    return moves


def _still_good(model: MoveModel, moves: Sequence[Move], deadline: float) -> list[Relocation]:
    placement, index_of = Placement(model.problem), {vm.id: index for index, vm in enumerate(model.vms)}
    before = placement.cost()
    for move in moves:
        if (index := index_of.get(move.vm.id)) is None:
            return []
        destination = placement.vms[index].vm_class.destinations.get(move.spot)
        step = Relocation(index, move.spot)
        if destination is None or destination.replaces != move.replaces or not placement.admits(step):
            return []
        placement.take(step)
    if moves and model.problem.survivals:
        keeper = SurvivalKeeper(model.problem, deadline)
        return placement.steps if keeper.price(placement.steps) < keeper.price([]) else []
    return placement.steps if placement.cost() < before else []
