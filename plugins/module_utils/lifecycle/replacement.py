"""Puts a new VM in the place of an old one, and finishes the job if a run was cut off in the middle of it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from ..cloud.tags import Key
from ..cloud.vms import Vm
from ..errors import OneksError
from ..findings import Findings
from ..placement.checks.platform import MOVING_BETWEEN_GROUPS
from ..placement.checks.registry import Occasion, run_checks
from ..placement.existing.devices import added_by_hand
from ..placement.existing.members import Members, find_members
from ..placement.existing.named import free_indexes, named_vms, retirement
from ..placement.existing.removals import Cause, Removal
from ..placement.planner import current_context
from ..placement.resolve.context import Context
from ..placement.solver.problem import Spot
from ..placement.verdict import Invalid, PlannedVm, Verdict
from ..spec.parse import Parsed
from ..wording import listed
from .balancer import update_balancers
from .building import create, enrol
from .changes import Change, Step
from .converge import Scope, bring_up, converge
from .dispatch import await_running, dispatch
from .gate import confirm
from .provisioner import Provisioner
from .record import census, remember


@dataclass(frozen=True)
class Replacer:
    provisioner: Provisioner
    parsed: Parsed
    successors: dict[str, str] = field(default_factory=dict)  # By name, of the VMs that this run has replaced.

    def context(self, is_glance: bool = False) -> Context:
        run = self.provisioner.run
        context = current_context(self.parsed, run.glance() if is_glance else run.look())
        if not (context.owned.vms or context.owned.record):
            raise OneksError(f"User {context.owned.owner.name} has no deployment called {context.owned.name}.")
        return context

    def look(self, is_glance: bool = False) -> tuple[Context, Members]:
        """Refuses a deployment whose VMs are not ours to move, or are in doubt."""
        context, findings = self.context(is_glance), Findings()
        if not all(
            traits.makes_vms or traits.has_server
            for traits in (context.deployment.provisioner, context.owned.provisioner)
            if traits
        ):
            raise OneksError(
                f"Cluster API manages the machines of {context.owned.name}, so they cannot be moved or replaced here. "
                "Run oneks.cluster.site to update their templates, then delete a Machine to have it replaced."
            )
        members = find_members(context)
        run_checks(Occasion.MAINTENANCE, context, members, findings)
        if findings.errors:
            raise Invalid(Verdict(findings, context))
        return context, members

    def resuming_steps(self, context: Context) -> Iterator[Step]:
        name = context.owned.recorded(Key.REPLACING)
        if name:
            change = Change("update", "group", name, "finish an earlier replacement")
            yield Step([change], partial(self._finish, name), outdates_plan=True)

    def replace(
        self, context: Context, old: Vm, spot: Spot, *, removes_first: bool, version: str | None = None
    ) -> None:
        provisioner, group = self.provisioner, context.deployment.group(old.group)
        is_named = old.id in (vm.id for vm in named_vms(context, "replace"))
        run, removals = provisioner.run, [Removal(old, Cause.NAMED_TO_REPLACE if is_named else Cause.REPLACED)]
        confirm(run, removals)
        if by_hand := added_by_hand(context, old):
            run.report(f"Replacing {old.name} loses what was added by hand: {listed(by_hand)}.")
        retired = retirement(context.owned, [old] if is_named else [])
        remember(run.client, context.owned, {**census(context.owned), **retired, Key.REPLACING: group.name})
        if removes_first:
            provisioner.remove(context, removals)
            context = self.context(is_glance=True)
        taken = {vm.index for vm in context.owned.vms_of(group.name)}
        index = next(free_indexes(context, group.name, taken))
        pinned = replace(group, scheduling=replace(group.scheduling, placed_by="plan"))
        planned = PlannedVm(context.deployment.vm_name(group.name, index), pinned, index, spot)
        # The scheduler would hold the new VM to its VM group's rules against the old one, so it joins afterwards.
        snapshot = context.snapshot
        joins_later = spot.host >= 0 and not snapshot.caller.is_admin and snapshot.version >= MOVING_BETWEEN_GROUPS
        batch = {create(provisioner, context, planned, old.id, is_grouped=not joins_later): planned}
        enrol(run, context, batch)
        dispatch(run, context, batch)
        await_running(run, context, batch)
        context = self.context(is_glance=True)
        provisioner.enlist(context, next(vm for vm in context.owned.vms if vm.id in batch), version)
        # One change of the router, and so one pause, serves for both VMs.
        update_balancers(provisioner, context, without=[old])
        if not removes_first:
            provisioner.remove(self.context(is_glance=True), removals)
            context = self.context(is_glance=True)
        self.successors[old.name] = planned.name
        remember(run.client, context.owned, {**census(context.owned), Key.REPLACING: None})

    def _finish(self, group: str) -> None:
        context = self.context()
        if any(group == known.name for known in context.deployment.groups):
            converge(self.provisioner, self.parsed, Scope(frozenset([group])))
            bring_up(self.provisioner, self.parsed, Scope(frozenset([group])))
        remember(self.provisioner.run.client, context.owned, {Key.REPLACING: None})
