"""Sorts the deployment's VMs into those that stay and those that go, and counts those to come."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from ...cloud.tags import Key
from ...cloud.vms import Vm
from ...spec.model import CONTROL_PLANE, LOAD_BALANCER, SEED, WORKER, Group
from ..resolve.context import Context
from .named import named_vms
from .removals import Cause, Removal
from .scale_down import choose_surplus


@dataclass
class Members:
    kept: dict[str, list[Vm]] = field(default_factory=dict)
    waiting: dict[str, list[Vm]] = field(default_factory=dict)  # They exist, and still need a host.
    wanted: dict[str, int] = field(default_factory=dict)  # How many need a host, the waiting ones included.
    removals: list[Removal] = field(default_factory=list)  # What this task would end.
    surplus: list[Vm] = field(default_factory=list)  # Beyond their group's count, whatever the task.
    undecided: list[tuple[Vm, Vm]] = field(default_factory=list)  # A VM and a successor that may not be fit.
    orphans: list[Vm] = field(default_factory=list)  # Their group is no longer in the variables.
    gone_by_stage: tuple[list[Vm], list[Vm]] = field(default_factory=lambda: ([], []))

    def creates(self, group: str) -> bool:
        return self.wanted.get(group, 0) > len(self.waiting.get(group, ()))


def control_plane_is_up(context: Context) -> bool:
    has_booted = any(vm.has_run and not vm.is_ending for vm in context.owned.vms_of(CONTROL_PLANE))
    if not context.deployment.provisioner.seed_builds_cluster:
        return has_booted
    # Until the seed has moved Cluster API into the new cluster, that cluster depends on it.
    seeds = [vm for vm in context.owned.vms_of(SEED) if not vm.is_ending]
    return has_booted and all(seed.attributes.get("ONEKS_STATE") == "RUNNING" for seed in seeds)


def find_members(context: Context, building: Collection[str] | None = None, remove_orphans: bool = False) -> Members:
    """`building` names the groups that are about to be made to match, where that is not all of them."""
    members, is_up, groups = Members(), control_plane_is_up(context), context.deployment.groups
    useless: list[Removal] = []
    requested: list[Removal] = []
    named = set(named_vms(context, "remove"))
    for group in groups:
        is_retired = group.role == SEED and is_up
        living = _living(context.owned.vms_of(group.name), is_retired, useless)
        living = _without_doubles(context, group, living, requested, members.undecided)
        count = 0 if is_retired else group.count
        surplus = [vm for vm in living if vm in named][: max(0, len(living) - count)]
        others = [vm for vm in living if vm not in surplus]
        surplus += choose_surplus(context, group, others, len(others) - count)
        cause = Cause.SEED_RETIRED if group.role == SEED else Cause.LOWER_COUNT
        requested += [Removal(vm, Cause.NAMED_TO_GO if vm in named else cause) for vm in surplus]
        members.surplus += surplus
        going = set(surplus)
        members.kept[group.name] = [vm for vm in living if vm not in going and not vm.is_waiting]
        members.waiting[group.name] = [vm for vm in living if vm not in going and vm.is_waiting]
        members.wanted[group.name] = count - len(members.kept[group.name])
    members.orphans = [vm for vm in context.owned.vms if vm.group not in (*members.kept, LOAD_BALANCER)]
    # Variables with no oneks_workers at all do not say that every group has vanished.
    vanished = members.orphans if remove_orphans and "workers" in context.deployment.variables else []
    members.removals = [
        *useless,
        *(item for item in requested if building is None or item.vm.group in building),
        *(Removal(vm, Cause.VANISHED) for vm in vanished),
    ]
    if context.deployment.provisioner.has_server:  # It clears up after itself, and ends other VMs only if asked.
        members.removals = [item for item in members.removals if item.cause is Cause.LOWER_COUNT]

    # Where workers are built now, only what leaves in the same call makes room for them.
    builds_workers = building is not None and any(group.role == WORKER and group.name in building for group in groups)
    leaving = building if building is not None and builds_workers else members.kept
    freed = [*(item.vm for item in requested if item.vm.group in leaving), *vanished]
    freed += members.kept[SEED] if CONTROL_PLANE in leaving else []
    at_once = [*(item.vm for item in useless), *(vm for vms in members.waiting.values() for vm in vms)]
    members.gone_by_stage = at_once, [*at_once, *freed]
    return members


def _living(vms: Sequence[Vm], is_retired: bool, useless: list[Removal]) -> list[Vm]:
    living, indexes = [], set()
    for vm in sorted(vms, key=lambda vm: (vm.is_waiting, vm.id)):
        if is_retired:
            useless.append(Removal(vm, Cause.SEED_RETIRED))
        elif vm.is_ending:
            useless.append(Removal(vm, Cause.ALREADY_ENDING))
        elif vm.marked(Key.LEAVING):
            useless.append(Removal(vm, Cause.LEFT_ETCD))
        elif vm.never_started or (vm.is_waiting and vm.index is not None and vm.index in indexes):
            useless.append(Removal(vm, Cause.NEVER_RAN))
        else:
            living.append(vm)
            indexes.add(vm.index)
    return sorted(living, key=lambda vm: (vm.index or 0, vm.id))


def _without_doubles(
    context: Context, group: Group, vms: list[Vm], removals: list[Removal], undecided: list[tuple[Vm, Vm]]
) -> list[Vm]:
    """A replacement that was cut off has left two VMs. The old one goes only once the new one can do its work."""
    staying = {str(vm.id): vm for vm in vms}
    must_join = group.is_node and context.deployment.provisioner.installs_rke2
    for new in sorted(vms, key=lambda vm: vm.id):
        if (old := staying.get(new.marked(Key.REPLACES))) is None:
            continue
        is_fit = new.marked(Key.JOINED) if must_join else context.owned.recorded(Key.REPLACING) == group.name
        if is_fit and new.is_running:
            removals.append(Removal(staying.pop(str(old.id)), Cause.REPLACED))
            continue
        del staying[str(new.id)]
        if not new.has_run:
            removals.append(Removal(new, Cause.NEVER_RAN))
        elif must_join and not is_fit:
            removals.append(Removal(new, Cause.UNUSED_SUCCESSOR))
        else:
            undecided.append((old, new))
    return list(staying.values())
