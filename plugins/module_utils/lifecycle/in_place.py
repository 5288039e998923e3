"""Changes a VM and keeps it: drain, change, wait until Ready, uncordon.

The VM's tag says that this has begun, so the next run brings back a VM that a cut left switched off or cordoned.
"""

from __future__ import annotations

import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import partial

from ..cloud import kinds
from ..cloud.tags import Details, Key
from ..cloud.vms import Vm
from ..errors import OneksError, Refused
from ..findings import Findings, refuse
from ..placement.existing.alterations import Alteration
from ..placement.existing.devices import Devices
from ..placement.existing.differences import Setting, described
from ..placement.existing.members import Members
from ..placement.existing.quorum import refuse_to_risk_quorum
from ..placement.rebalance.growth import Migration, plan_growth
from ..placement.rebalance.model import Request
from ..placement.resolve.context import Context
from ..spec.model import CONTROL_PLANE
from .changes import Change, Step
from .hardware import await_rest, change_hardware, power_off, power_on
from .messages import reason_of
from .migration import Migrations, await_migrations, is_on_its_way
from .record import mark
from .replacement import Replacer

IN_PLACE = "change"  # The action of its changes.


class _Reach(StrEnum):
    """How far the change that has begun goes."""

    VM = "VM"
    RKE2 = "RKE2"  # RKE2 may be half configured, so it is configured again, even if the variables have changed back.


@dataclass
class InPlace:
    replacer: Replacer
    unchecked: list[str] = field(default_factory=list)
    _migrations: Migrations = field(default_factory=Migrations)

    def resuming_steps(self, context: Context, members: Members, but: Collection[Vm]) -> Iterator[Step]:
        run = self.replacer.provisioner.run
        vms = [vm for kept in members.kept.values() for vm in kept if vm not in but]
        if moving := [vm.id for vm in vms if is_on_its_way(vm) and not run.check_mode]:
            yield Step([], partial(await_migrations, run, moving), outdates_plan=True)
        for vm in (vm for vm in vms if vm.marked(Key.CHANGING)):
            detail = described(Alteration.of(context, vm).differences) or "finish an earlier change"
            yield Step([Change(IN_PLACE, kinds.VM, vm.name, detail)], partial(self._finish, vm), outdates_plan=True)

    def prove(self, context: Context, members: Members, alterations: Sequence[Alteration]) -> dict[Vm, Migration]:
        """Refuses unless every one of them fits."""
        provisioner, findings = self.replacer.provisioner, Findings()
        healthy = provisioner.healthy(context, members.kept[CONTROL_PLANE])
        request = Request(healthy, unmigratable=self._migrations.failed, excluded=provisioner.run.excluded)
        deadline = time.monotonic() + provisioner.run.options["solver_timeout"]
        moves = plan_growth(context, members, alterations, request, deadline, findings)
        refuse(findings.errors)
        self.unchecked = [f"Not checked: {reason}" for _check, reason in findings.not_checked]
        return moves

    def moving_steps(
        self, context: Context, members: Members, item: Alteration, move: Migration | None
    ) -> Iterator[Step]:
        if move:
            change = Change("migrate", kinds.VM, move[0].name, f"to host {move[1]}, so that {item.vm.name} can grow")
            yield Step([change], partial(self._migrate, context, members, move), outdates_plan=True)

    def _migrate(self, context: Context, members: Members, move: Migration) -> None:
        provisioner, (vm, host) = self.replacer.provisioner, move
        self._keep_quorum(context, members, vm)
        after = self._migrations.attempt(provisioner.run, vm, host)
        if vm.group == CONTROL_PLANE and after.is_running:
            provisioner.run.waiter.until(
                lambda: [] if provisioner.healthy(context, [after]) else [f"{vm.name} is not Ready"]
            )

    def _keep_quorum(self, context: Context, members: Members, vm: Vm) -> None:
        if vm.group == CONTROL_PLANE:
            servers = members.kept[CONTROL_PLANE]
            refuse_to_risk_quorum("Changing", vm, servers, self.replacer.provisioner.healthy(context, servers))

    def change(self, context: Context, members: Members, item: Alteration) -> None:
        provisioner, vm = self.replacer.provisioner, item.vm
        self._keep_quorum(context, members, vm)
        self._mark(context, vm, _Reach.RKE2 if item.installs_rke2 else _Reach.VM)
        if item.needs_a_restart or item.installs_rke2:
            try:
                provisioner.drain(context, vm)
            except OneksError:
                self._mark(context, vm, None)
                raise
        if item.needs_a_restart:
            power_off(provisioner.run, vm)
        self._finish(vm)

    def _finish(self, vm: Vm) -> None:
        """Whatever OpenNebula refuses, the node is back at work before the run fails."""
        provisioner, refusal = self.replacer.provisioner, ""
        run = provisioner.run
        await_rest(run, vm)
        context, item = self._look_at(vm)
        if item.of_the_vm and (item.vm.state == "POWEROFF" or not item.needs_a_restart):
            try:
                change_hardware(run, item)
            except Refused as error:
                refusal = str(error).rstrip(".")
            context, item = self._look_at(vm)
            if item.of_the_vm:
                reason = refusal or reason_of(item.vm, "ERROR") or "OpenNebula gives no reason"
                refusal = f"{vm.name} could not be changed ({described(item.of_the_vm)}): {reason}."
        power_on(run, vm)
        context, item = self._look_at(vm)
        version = item.new(Setting.KUBERNETES_VERSION, item.vm.marked(Key.KUBERNETES))
        provisioner.bring_back(context, item.vm, version if item.vm.marked(Key.CHANGING) == _Reach.RKE2 else None)
        self._mark(context, item.vm, None)
        if refusal:
            raise OneksError(f"{refusal} It runs again.")

    def _look_at(self, vm: Vm) -> tuple[Context, Alteration]:
        context = self.replacer.context(is_glance=True)
        if (now := next((other for other in context.owned.vms if other.id == vm.id), None)) is None:
            raise OneksError(f"{vm} has left the deployment while it was being changed.")
        return context, Alteration.of(context, now)

    def _mark(self, context: Context, vm: Vm, reach: _Reach | None) -> None:
        """With the devices that are ours: a VM of release 1.0 can tell which they are only before it changes."""
        devices = Devices.of(context, vm)
        marks: Details = devices.marks() if devices else {}
        mark(self.replacer.provisioner.run.client, vm, {**marks, Key.CHANGING: reach})
