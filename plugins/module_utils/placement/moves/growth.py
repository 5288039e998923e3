"""Proves that VMs which are changed in place fit, one after another, and finds the migrations that make the room."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from ...cloud.hosts import Host
from ...cloud.vms import Vm
from ...errors import Refused
from ...findings import Finding, Findings
from ...wording import size
from ..existing.alterations import Alteration
from ..existing.as_built import Setting
from ..filters.hardware import shortage
from ..filters.host_filters import Reason
from ..model.survival import survival_fault
from ..resolve.context import Context
from ..resolve.shared_limits import SharedLimit, find_limits, quota_limits
from ..solver.problem import Resource
from ..solver.survival import Failure
from .migrations import uses_on
from .mobility import Mobility
from .model import MoveModel
from .request import Move, within_the_time
from .search.problem import Placement, Relocation
from .search.surviving import SurvivalKeeper, survival_check_after


def plan_growth(
    context: Context, mobility: Mobility, alterations: Sequence[Alteration], deadline: float, findings: Findings
) -> dict[Vm, Move]:
    """Returns, for each VM that needs one, the migration to make just before it changes: its own, or a neighbour's."""
    for item in (item for item in alterations if item.in_setting(Setting.DISKS)):
        errors = item.target(context).findings.errors
        path = (*item.group.path, "disks")
        findings.absorb(Findings([error for error in errors if error.path[: len(path)] == path]))
    outcomes = {item.vm: item.outcome(context) for item in alterations if item.needs_a_restart}
    if not outcomes:
        return {}
    for limit in _limits(context, alterations, findings):
        needed = peak = 0
        for vm, after in outcomes.items():
            needed += limit.refund(after) - limit.refund(vm)
            peak = max(peak, needed)
        if peak > max(0, limit.free):
            findings.error(limit.check, limit.path, *limit.shortfall(peak, max(0, limit.free)))
    if len(seen := [vm for vm in outcomes if context.snapshot.host_of(vm)]) < len(outcomes):
        findings.skip("hosts", f"User {context.snapshot.caller.name} may not list hosts, so their room is unknown.")
    room = _Room(context, MoveModel.of(mobility), deadline)
    with within_the_time("room"):
        moves = {vm: move for vm in seen if (move := room.make(vm, outcomes[vm], findings))}
        if any(outcomes[vm].cpu > vm.cpu or outcomes[vm].memory > vm.memory for vm in seen):
            findings.errors += room.survival_faults()
    return moves


def _limits(context: Context, alterations: Sequence[Alteration], findings: Findings) -> list[SharedLimit]:
    """A VM is charged to its own user and group, whoever changes it."""
    snapshot = context.snapshot
    limits = find_limits(context, [item.target(context) for item in alterations], findings)
    for vm in {item.vm.uid: item.vm for item in alterations if item.vm.uid != context.owned.owner.id}.values():
        with suppress(Refused):
            limits += quota_limits(snapshot, replace(snapshot.user(vm.uid), gid=vm.gid), findings)
            continue
        findings.skip("quota", f"User {snapshot.caller.name} may not read the quotas of user {vm.owner_name}.")
    return list({limit.resource: limit for limit in limits}.values())


class _Room:
    """What the hosts have left, as the VMs change in their order."""

    def __init__(self, context: Context, model: MoveModel, deadline: float) -> None:
        self._context = context
        self._model = model
        self._placement = Placement(model.problem)
        self._deadline = deadline
        self._settled: set[int] = set()  # The problem knows only their old size, so they stay where they are.

    def make(self, vm: Vm, after: Vm, findings: Findings) -> Move | None:
        move = None
        if lacking := self._lack(vm, after):
            if (step := next((step for step in self._moves(vm) if self._helps(step, vm, after)), None)) is None:
                message = f"{vm.name} cannot grow on host {self._host(vm)}, which {str(lacking).removeprefix('Host ')}"
                findings.error("hosts", (), message, self._hint(vm))
                return None
            self._placement.take(step)
            self._settled.add(step.vm)
            (move,) = self._model.moves([step])
        index, growth = self._model.index_of[vm.id], self._growth(vm, after)
        placed = self._placement.vms[index]
        self._placement.used.update(growth)
        self._placement.vms[index] = placed._replace(
            holds=tuple((key, n + growth.get(key, 0)) for key, n in placed.holds)
        )
        self._settled.add(index)
        return move

    def survival_faults(self) -> Iterator[Finding]:
        """The larger VMs must leave the spare room that `deployment.survive` asks for."""
        for rule in (rule for rule in self._model.problem.survivals if rule.keeps_room):
            check = survival_check_after(rule.survival, self._placement)
            for domain in islice(check.short_of_room(self._deadline), 1):
                yield survival_fault(self._context, check, Failure(domain, None))

    def _host(self, vm: Vm) -> Host:
        return self._context.snapshot.hosts[self._placement.vms[self._model.index_of[vm.id]].spot.host]

    def _growth(self, vm: Vm, after: Vm) -> dict[Resource, int]:
        host, datastore = self._host(vm), self._context.snapshot.datastore_of(vm)
        growth = Counter(dict(uses_on(host, after, datastore)))
        growth.subtract(dict(uses_on(host, vm, datastore)))
        return growth

    def _lack(self, vm: Vm, after: Vm) -> Reason | None:
        placement = self._placement
        for resource, needed in self._growth(vm, after).items():
            left = placement.problem.free.get(resource, needed) - placement.used[resource]
            if needed > max(0, left):
                if resource[0] == "disk":
                    return Reason("lacks space on its system datastore", needed, left, size)
                return shortage(resource, needed, left)
        return None

    def _moves(self, vm: Vm) -> Iterator[Relocation]:
        """Yields the VM's own migrations first, since it is to be disturbed anyway."""
        placement, own = self._placement, self._model.index_of[vm.id]
        neighbours = (n for n, other in enumerate(placement.vms) if other.spot.host == self._host(vm).id and n != own)
        for index in (own, *neighbours):
            placed = placement.vms[index]
            if index not in self._settled and placed.group not in placement.problem.set_of:
                crowd = placement.in_domain
                spots = sorted(placed.vm_class.destinations, key=lambda spot: crowd[placed.group, spot.domain])
                yield from (Relocation(index, spot) for spot in spots)

    def _helps(self, step: Relocation, vm: Vm, after: Vm) -> bool:
        if not self._placement.admits(step, strictly=True):
            return False
        placement = self._placement
        placement.take(step)
        lacking, steps = self._lack(vm, after), list(placement.steps)
        placement.undo()
        if lacking or not placement.problem.survivals:
            return not lacking
        return not SurvivalKeeper(placement.problem, self._deadline).cost(steps).breaks_a_rule

    def _hint(self, vm: Vm) -> str:
        if failure := self._model.request.unmigratable.get(vm.id):
            return failure
        if self._context.snapshot.caller.is_admin:
            return "No migration makes room within the rules. Free that host, or ask for less."
        owner = self._context.owned.owner.name
        return f"Have an administrator run this with `-e oneks_owner={owner}`, which can migrate it."
