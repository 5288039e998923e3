"""States `deployment.survive` for the solver, and says why a deployment would not survive a loss."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

from ...cloud.vms import Vm
from ...clusters.control_plane import majority
from ...clusters.records import UnreadableRecord
from ...findings import Finding
from ...spec.model import CONTROL_PLANE, ROUTER, SEED, SURVIVE, WORKER, Group
from ...wording import counted, cpus, listed, size
from ..existing.members import Members
from ..filters.candidates import HostFinder
from ..filters.hardware import Hardware
from ..filters.host_filters import summed_up
from ..resolve.context import Context
from ..resolve.domains import HOST, domain_at
from ..solver.greedy import greedy
from ..solver.problem import SECOND, Assignment, Demand, Ledger, Problem, Uses
from ..solver.survival import Failure, Member, Survival, SurvivalCheck, SurvivingSolver
from .formulation import coexisting_pairs, demand_of, free_capacity, lack

_LEAST_TO_SURVIVE = {CONTROL_PLANE: 3, ROUTER: 2}


def can_prove_survival(context: Context) -> bool:
    """Whether `survive` is set and can be planned for. Where it is set and cannot, a check says why."""
    if not (context.deployment.survive and context.deployment.provisioner.makes_vms):
        return False
    return not any(site.hides_hosts for site in context.sites_in_use)


def survival_of(context: Context, sizes: Mapping[str, int], gone: Sequence[Vm] = ()) -> Survival:
    """The rule for groups of these sizes, with the room that is free once the VMs in `gone` have left."""
    deployment = context.deployment
    groups = [group for group in deployment.groups if group.role != SEED and sizes.get(group.name)]
    hardware = Hardware(groups)
    finder = HostFinder(context, hardware, [], ())
    demands = [demand_of(group, 0, SECOND, finder.of(group, context.targets(group)).slots) for group in groups]
    free = free_capacity(context, groups, hardware, [], gone)
    needed = {CONTROL_PLANE: majority(sizes.get(CONTROL_PLANE, 0)), ROUTER: 1}
    return Survival(
        rules=Problem(demands, [free, free], deployment.together_sets(), coexisting_pairs(deployment)),
        most={g.name: g.scheduling.max_per_domain for g in groups if g.scheduling.policy == "spread"},
        may_lose={name: sizes[name] - count for name, count in needed.items() if sizes.get(name)},
        domain_of=cache(partial(domain_at, context.snapshot, deployment.survive or HOST)),
    )


def placed_members(context: Context, kept: Mapping[str, Sequence[Vm]]) -> dict[Vm, Member]:
    groups = [group for group in context.deployment.governed_groups if kept.get(group.name)]
    hardware = Hardware(groups)
    return {
        vm: Member(group.name, spot, held_by(context, hardware, group, vm))
        for group in groups
        for vm in kept[group.name]
        if (spot := context.spot_of(group, vm))
    }


def held_by(context: Context, hardware: Hardware, group: Group, vm: Vm) -> Uses:
    """The CPU, memory and devices that the VM takes from its host."""
    host = context.snapshot.host_of(vm)
    uses = hardware.uses(group, host) if host and vm.pci_count == len(group.pci) else ()
    devices = (use for use in uses if use[0][0] == "pci")
    return (("cpu", vm.host_id), vm.cpu), (("memory", vm.host_id), vm.memory), *devices


def survival_check_of(context: Context, kept: Mapping[str, Sequence[Vm]]) -> SurvivalCheck:
    """The check for the VMs that exist."""
    survival = survival_of(context, {name: len(vms) for name, vms in kept.items()})
    return SurvivalCheck(survival, list(placed_members(context, kept).values()))


def surviving_solver(context: Context, members: Members, problem: Problem, deadline: float) -> SurvivingSolver:
    """A solver for `problem`, which states the VMs that `members` wants."""
    sizes = Counter(members.wanted) + Counter({name: len(vms) for name, vms in members.kept.items()})
    survival = survival_of(context, sizes, list(dict.fromkeys([*members.gone_by_stage[1], *members.outgoing])))
    existing = list(placed_members(context, members.kept).values())
    return SurvivingSolver(problem, survival, existing, deadline)


def was_proved(context: Context) -> bool:
    """Whether an earlier run has built what is asked now. A repair then goes on, even if `survive` cannot hold."""
    earlier = None
    with suppress(UnreadableRecord):
        earlier = context.owned.stored_deployment
    if earlier is None or not any(vm.has_run for vm in context.owned.vms_of(CONTROL_PLANE)):
        return False
    before = {group.name: group for group in earlier.groups}
    return all(g.name in before and _asks_no_more(g, before[g.name]) for g in context.deployment.groups if g.count)


def _asks_no_more(group: Group, before: Group) -> bool:
    def shape(item: Group) -> object:
        return item.cpu, item.memory, item.pci, replace(item.scheduling, own_keys=frozenset())

    is_as_many = group.count <= before.count if group.role == WORKER else group.count == before.count
    return is_as_many and shape(group) == shape(before)


def survival_fault(context: Context, check: SurvivalCheck, failure: Failure) -> Finding:
    if failure.group is None:
        cause, hint = _lack_of_room(context, check, failure)
    else:
        cause, hint = _too_many(context, check, failure, failure.group)
    message = f"Deployment {context.deployment.name} would not survive the loss of {failure.domain}: {cause}"
    return Finding("hosts", SURVIVE, message, hint)


def is_too_small(check: SurvivalCheck, failure: Failure) -> bool:
    """Whether the group can lose no VM, wherever its VMs are."""
    return failure.group is not None and not check.survival.may_lose[failure.group]


def _too_many(context: Context, check: SurvivalCheck, failure: Failure, group: str) -> tuple[str, str]:
    survival, kind = check.survival, context.deployment.survive
    total = sum(member.group == group for member in check.members)
    lost = sum(member.group == group for member in check.by_domain[failure.domain])
    if group == ROUTER:
        cause = f"no router would be left, as it has {'the only one' if total == 1 else 'both'}."
    else:
        share = "the only control-plane node" if total == 1 else f"{lost} of the {total} control-plane nodes"
        cause = f"etcd would lose its quorum of {majority(total)}, as it has {share}."
    if is_too_small(check, failure):
        is_built = context.deployment.group(group).count >= _LEAST_TO_SURVIVE[group]
        hint = "Run oneks.cluster.site." if is_built else f"Set oneks_{group}.count to {_LEAST_TO_SURVIVE[group]}."
        return cause, hint
    needed = math.ceil(total / survival.may_lose[group])
    usable = len({survival.domain_of(spot) for spot in survival.slots[group]})
    domains = "hosts" if kind == "host" else f"{kind} domains"
    if usable < needed:
        return f"{cause} Group {group} needs {needed} {domains}, and can use {usable}.", f"Add {domains}."
    return cause, f"Make room for group {group} in {needed} {domains}, with rules that let it use them."


def _lack_of_room(context: Context, check: SurvivalCheck, failure: Failure) -> tuple[str, str]:
    problem = check.recovery(check.by_domain[failure.domain], check.inside(failure.domain))
    lost = listed(f"{counted(demand.count, 'VM')} of {demand.group}" for demand in problem.demands)
    demand, ledger = _first_that_fails(problem)
    group = context.deployment.group(demand.group)
    cause = f"the other hosts have no room for its {lost}. {_what_runs_out(group, demand, ledger)}"
    return cause, "Add or free hosts, ask for less, or soften the rules that close hosts to that group."


def _first_that_fails(problem: Problem) -> tuple[Demand, Ledger]:
    """The first demand that does not fit, and the room that those before it leave."""
    placed: Assignment = {}
    for count, demand in enumerate(problem.demands[:-1], 1):
        first = problem.demands[:count]
        if (with_it := greedy(problem.only(item.group for item in first), first)) is None:
            return demand, Ledger.after(problem, placed)
        placed = with_it
    return problem.demands[-1], Ledger.after(problem, placed)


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
