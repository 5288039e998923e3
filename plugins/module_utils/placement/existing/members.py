"""Sorts the deployment's VMs into those that stay and those that go, and counts those to come."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field

from ...cloud.tags import Key
from ...cloud.vms import Vm
from ...spec.model import CONTROL_PLANE, LOAD_BALANCER, SEED, WORKER, Group
from ..resolve.context import Context
from ..solver.costs import next_share_cost
from .violations import misplaced


@dataclass
class Members:
    kept: dict[str, list[Vm]] = field(default_factory=dict)
    waiting: dict[str, list[Vm]] = field(default_factory=dict)  # They exist, and still need a host.
    wanted: dict[str, int] = field(default_factory=dict)  # How many need a host, the waiting ones included.
    discarded: list[Vm] = field(default_factory=list)  # Of no use, and removed before anything else.
    surplus: list[Vm] = field(default_factory=list)
    orphans: list[Vm] = field(default_factory=list)  # Their group is no longer in the variables.
    gone_by_stage: tuple[list[Vm], list[Vm]] = field(default_factory=lambda: ([], []))

    def creates(self, group: str) -> bool:
        return self.wanted.get(group, 0) > len(self.waiting.get(group, ()))


def control_plane_is_up(context: Context) -> bool:
    has_booted = any(
        vm.was_deployed and not (vm.is_starting or vm.never_started or vm.is_ending)
        for vm in context.owned.vms_of(CONTROL_PLANE)
    )
    if not context.deployment.provisioner.seed_builds_cluster:
        return has_booted
    # Until the seed has moved Cluster API into the new cluster, that cluster depends on it.
    seeds = [vm for vm in context.owned.vms_of(SEED) if not vm.is_ending]
    return has_booted and all(seed.attributes.get("ONEKS_STATE") == "RUNNING" for seed in seeds)


def find_members(context: Context, building: Collection[str] | None = None, remove_orphans: bool = False) -> Members:
    """`building` names the groups that are about to be made to match, where that is not all of them."""
    members, is_up = Members(), control_plane_is_up(context)
    groups = context.deployment.groups
    for group in groups:
        is_retired = group.role == SEED and is_up
        living, useless = _sifted(context.owned.vms_of(group.name), is_retired)
        count = 0 if is_retired else group.count
        surplus = _least_missed(context, group, living, len(living) - count)
        going = set(surplus)
        staying = [vm for vm in living if vm not in going]
        members.kept[group.name] = [vm for vm in staying if not vm.is_waiting]
        members.waiting[group.name] = [vm for vm in staying if vm.is_waiting]
        members.wanted[group.name] = count - len(members.kept[group.name])
        members.discarded += useless
        members.surplus += surplus
    members.orphans = [vm for vm in context.owned.vms if vm.group not in (*members.kept, LOAD_BALANCER)]

    # Where workers are built now, only what leaves in the same call makes room for them.
    builds_workers = building is not None and any(group.role == WORKER and group.name in building for group in groups)
    leaving = building if building is not None and builds_workers else members.kept
    freed = [vm for vm in members.surplus if vm.group in leaving]
    freed += members.kept[SEED] if CONTROL_PLANE in leaving else []
    freed += members.orphans if remove_orphans else []
    at_once = [*members.discarded, *(vm for vms in members.waiting.values() for vm in vms)]
    members.gone_by_stage = at_once, [*at_once, *freed]
    return members


def _sifted(vms: Sequence[Vm], is_retired: bool) -> tuple[list[Vm], list[Vm]]:
    living, useless, indexes = [], [], set()
    for vm in sorted(vms, key=lambda vm: (vm.is_waiting, vm.id)):
        # A create call that was given up on, and then carried out after all, leaves a twin on hold.
        is_twin = vm.is_waiting and vm.index is not None and vm.index in indexes
        if is_retired or vm.is_ending or vm.never_started or vm.marked(Key.LEAVING) or is_twin:
            useless.append(vm)
        else:
            living.append(vm)
            indexes.add(vm.index)
    return sorted(living, key=lambda vm: (vm.index or 0, vm.id)), useless


def _least_missed(context: Context, group: Group, vms: Sequence[Vm], count: int) -> list[Vm]:
    """The VMs whose loss best keeps the group's policy."""
    if count <= 0:
        return []
    spots = {vm: spot for vm in vms if (spot := context.spot_of(group, vm))}
    in_domain, in_cluster = Counter(s.domain for s in spots.values()), Counter(s.cluster for s in spots.values())
    astray = {violation.vms[0] for violation in misplaced(context, group, list(spots))}
    avoided = {vm.host_id for name in context.deployment.avoided_by(group.name) for vm in context.owned.vms_of(name)}
    # A replacement that was cut short has left two VMs, and one of those two should go.
    replaced = {str(vm.id) for vm in vms} & {vm.marked(Key.REPLACES) for vm in vms}
    weights, scheduling = context.weights(group), group.scheduling

    def expendability(vm: Vm) -> tuple[float, ...]:
        spot, host = spots.get(vm), context.host_of(vm)
        is_doubled = str(vm.id) in replaced or vm.marked(Key.REPLACES) in replaced
        if spot is None:
            return is_doubled, 2 + vm.is_waiting, vm.index or 0
        crowd = in_domain[spot.domain]
        return (
            is_doubled,
            not vm.marked(Key.JOINED),
            not vm.is_running,
            str(vm.id) in replaced,
            vm in astray or vm.host_id in avoided or bool(host and host.trouble),
            scheduling.policy == "spread" and crowd > scheduling.max_per_domain,
            next_share_cost(in_cluster[spot.cluster] - 1, weights[spot.cluster]) if spot.cluster in weights else 0,
            crowd if scheduling.uses_domains else -crowd if scheduling.policy in ("pack", "together") else 0,
            vm.index or 0,
        )

    if count == len(vms):
        return list(vms)
    # The VMs of one domain keep their order as it empties, so only the first of each need be compared.
    queues: dict[Hashable, list[Vm]] = defaultdict(list)
    for vm in sorted(vms, key=expendability):
        queues[(spots[vm].cluster, spots[vm].domain) if vm in spots else None].append(vm)
    chosen = []
    for _turn in range(count):
        chosen.append(vm := max(filter(None, queues.values()), key=lambda queue: expendability(queue[-1])).pop())
        if spot := spots.get(vm):
            in_domain[spot.domain] -= 1
            in_cluster[spot.cluster] -= 1
    return chosen
