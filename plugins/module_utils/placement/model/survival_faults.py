"""Says which loss a deployment would not survive, and what is short."""

from __future__ import annotations

from ...findings import Finding
from ...spec.model import CONTROL_PLANE, ROUTER, SURVIVE, Group
from ...wording import counted, cpus, listed, size
from ..existing.quorum import majority
from ..filters.reasons import summed_up
from ..resolve.context import Context
from ..solver.greedy import greedy
from ..solver.problem import SECOND, Demand, Ledger, Problem
from ..solver.survival import Failure, Standing
from .formulation import lack

_LEAST_TO_SURVIVE = {CONTROL_PLANE: 3, ROUTER: 2}


def survival_fault(context: Context, standing: Standing, failure: Failure) -> Finding:
    if failure.group is None:
        cause, hint = _lack_of_room(context, standing, failure)
    else:
        cause, hint = _too_many(context, standing, failure, failure.group)
    message = f"Deployment {context.deployment.name} would not survive the loss of {failure.domain}: {cause}"
    return Finding("hosts", SURVIVE, message, hint)


def is_too_small(standing: Standing, failure: Failure) -> bool:
    """Whether the group can lose no VM, wherever its VMs are."""
    return failure.group is not None and not standing.survival.may_lose[failure.group]


def _too_many(context: Context, standing: Standing, failure: Failure, group: str) -> tuple[str, str]:
    survival, kind = standing.survival, context.deployment.survive
    total = sum(member.group == group for member in standing.members)
    lost = sum(member.group == group for member in standing.by_domain[failure.domain])
    if group == ROUTER:
        cause = f"no router would be left, as it has {'the only one' if total == 1 else 'both'}."
    else:
        share = "the only control-plane node" if total == 1 else f"{lost} of the {total} control-plane nodes"
        cause = f"etcd would lose its quorum of {majority(total)}, as it has {share}."
    if is_too_small(standing, failure):
        is_built = context.deployment.group(group).count >= _LEAST_TO_SURVIVE[group]
        return (
            cause,
            "Run oneks.cluster.site." if is_built else f"Set oneks_{group}.count to {_LEAST_TO_SURVIVE[group]}.",
        )
    needed = -(-total // survival.may_lose[group])
    usable = len({survival.domain_of(spot) for spot in survival.slots[group]})
    domains = "hosts" if kind == "host" else f"{kind} domains"
    if usable < needed:
        return f"{cause} Group {group} needs {needed} {domains}, and can use {usable}.", f"Add {domains}."
    return cause, f"Make room for group {group} in {needed} {domains}, with rules that let it use them."


def _lack_of_room(context: Context, standing: Standing, failure: Failure) -> tuple[str, str]:
    problem = standing.recovery(standing.by_domain[failure.domain], standing.inside(failure.domain))
    lost = listed(f"{counted(demand.count, 'VM')} of {demand.group}" for demand in problem.demands)
    demand, ledger = _first_that_fails(problem)
    group = context.deployment.group(demand.group)
    cause = f"the other hosts have no room for its {lost}. {_what_runs_out(group, demand, ledger)}"
    return cause, "Add or free hosts, ask for less, or soften the rules that close hosts to that group."


def _first_that_fails(problem: Problem) -> tuple[Demand, Ledger]:
    """With what the groups before it leave."""
    ledger = Ledger(problem.capacity)
    for count, demand in enumerate(problem.demands[:-1], 1):
        if (placed := greedy(problem.only(d.group for d in problem.demands[:count]), problem.demands[:count])) is None:
            return demand, ledger
        ledger = Ledger(problem.capacity)
        for slot in (slot for slots in placed.values() for slot in slots):
            ledger.take(slot.uses, SECOND)
    return problem.demands[-1], ledger


def _what_runs_out(group: Group, demand: Demand, ledger: Ledger) -> str:
    if not demand.slots:
        return f"The rules of group {group.name} allow no other host."
    fitting = 0
    for slot in demand.slots:
        fitting += (room := ledger.room(slot.uses, SECOND, demand.count))
        ledger.take(slot.uses, SECOND, room)
    if fitting >= demand.count:
        return f"Those of group {group.name} fit only by breaking `avoid` or policy together."
    reasons = {slot.spot.host: lack(group, slot, ledger) for slot in demand.slots}
    return (
        f"Group {group.name} would lack room for {counted(demand.count - fitting, 'VM')} of {cpus(group.cpu)} and "
        f"{size(group.memory)}: of the hosts that it may use, {summed_up(reasons.values())}."
    )
