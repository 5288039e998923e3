"""States `deployment.survive` as numbers, and places VMs by it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

from ...cloud.vms import Vm
from ...membership.records import UnreadableRecord, stored_deployment
from ...spec.model import CONTROL_PLANE, ROUTER, SEED, WORKER, Group
from ..existing.members import Members
from ..existing.quorum import majority
from ..filters.candidates import HostFinder
from ..filters.hardware import Hardware
from ..resolve.context import Context
from ..resolve.domains import HOST, domain_at
from ..solver.problem import SECOND, Demand, Problem, Uses
from ..solver.survival import Member, Standing, Survival
from ..solver.surviving import SurvivingSolver
from .formulation import coexisting_pairs, free_capacity


def can_prove_survival(context: Context) -> bool:
    """Where the rule is set and this is false, a check says why."""
    deployment = context.deployment
    sites = (site for group in deployment.groups if group.count for site in context.sites(group))
    return bool(deployment.survive) and deployment.provisioner.makes_vms and not any(s.hides_hosts for s in sites)


def survival_of(context: Context, sizes: Mapping[str, int], gone: Sequence[Vm] = ()) -> Survival:
    """For groups of these sizes, once the VMs in `gone` have left."""
    deployment = context.deployment
    groups = [group for group in deployment.groups if group.role != SEED and sizes.get(group.name)]
    hardware = Hardware(groups)
    finder = HostFinder(context, hardware, [], ())
    demands = [
        Demand(g.name, 0, g.cpu, g.memory, g.scheduling.policy, SECOND, finder.of(g, context.targets(g)).slots)
        for g in groups
    ]
    free = free_capacity(context, groups, hardware, [], gone)
    needed = {CONTROL_PLANE: majority(sizes.get(CONTROL_PLANE, 0)), ROUTER: 1}
    return Survival(
        rules=Problem(demands, [free, free], deployment.together_sets(), coexisting_pairs(deployment)),
        most={g.name: g.scheduling.max_per_domain for g in groups if g.scheduling.policy == "spread"},
        may_lose={name: sizes[name] - count for name, count in needed.items() if sizes.get(name)},
        domain_of=cache(partial(domain_at, context.snapshot, deployment.survive or HOST)),
    )


def placed_members(context: Context, kept: Mapping[str, Sequence[Vm]]) -> dict[Vm, Member]:
    groups = [group for group in context.deployment.groups if group.role != SEED and kept.get(group.name)]
    hardware = Hardware(groups)
    return {
        vm: Member(group.name, spot, held_by(context, hardware, group, vm))
        for group in groups
        for vm in kept[group.name]
        if (spot := context.spot_of(group, vm))
    }


def held_by(context: Context, hardware: Hardware, group: Group, vm: Vm) -> Uses:
    """What its host would have again without it."""
    host = context.host_of(vm)
    uses = hardware.uses(group, host) if host and vm.pci_count == len(group.pci) else ()
    devices = (use for use in uses if use[0][0] == "pci")
    return (("cpu", vm.host_id), vm.cpu), (("memory", vm.host_id), vm.memory), *devices


def standing_of(context: Context, kept: Mapping[str, Sequence[Vm]]) -> Standing:
    """Of the VMs that are there."""
    survival = survival_of(context, {name: len(vms) for name, vms in kept.items()})
    return Standing(survival, list(placed_members(context, kept).values()))


def surviving_solver(context: Context, members: Members, problem: Problem, deadline: float) -> SurvivingSolver:
    """`problem` states the VMs that `members` wants."""
    sizes = {
        g.name: len(members.kept.get(g.name, ())) + members.wanted.get(g.name, 0) for g in context.deployment.groups
    }
    survival = survival_of(context, sizes, members.gone_by_stage[1])
    existing = list(placed_members(context, members.kept).values())
    return SurvivingSolver(problem, survival, existing, deadline)


def was_proved(context: Context) -> bool:
    """Whether an earlier run has built what is asked now. Then the rule must not stop a repair on a damaged cloud."""
    record, earlier = context.owned.record, None
    with suppress(UnreadableRecord):
        earlier = stored_deployment(record) if record else None
    if earlier is None or not any(vm.has_run for vm in context.owned.vms_of(CONTROL_PLANE)):
        return False
    before = {group.name: group for group in earlier.groups}
    return all(g.name in before and _asks_no_more(g, before[g.name]) for g in context.deployment.groups if g.count)


def _asks_no_more(group: Group, before: Group) -> bool:
    def shape(item: Group) -> object:
        return item.cpu, item.memory, item.pci, replace(item.scheduling, own_keys=frozenset())

    is_as_many = group.count <= before.count if group.role == WORKER else group.count == before.count
    return is_as_many and shape(group) == shape(before)
