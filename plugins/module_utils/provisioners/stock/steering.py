"""Steers the machines that the server adds to their planned hosts, while it adds them."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from ...cloud.stock.server import Server
from ...clusters.stock.objects import StockObjects
from ...errors import OneksError, Refused, Retry
from ...lifecycle.building import planned_spot
from ...lifecycle.messages import failure_of, no_place_for, stranded
from ...lifecycle.mover import Mover
from ...lifecycle.provisioner import Provisioner
from ...placement.cluster_choice import context_at
from ...placement.existing.members import find_members
from ...placement.moves.mobility import Mobility
from ...placement.moves.rebalance import plan_rebalance
from ...placement.moves.request import MoveRequest
from ...placement.resolve.context import Context, stock_of
from ...placement.verdict import Plan
from ...spec.model import SEED, Group
from ...spec.stored import Variables
from ..labelling import node_vms
from .rules import template_steps, vm_steps
from .watching import look_again, refuse_a_failure, server_at_work

_LOOKS_TO_PREPARE = 4  # For the record, its policy, the VM group and the templates.


class Steering:
    """For as long as it works, a growing group's template allows only the planned hosts. The next look lifts that."""

    def __init__(self, provisioner: Provisioner, plan: Plan, policy: Variables, server: Server | None) -> None:
        self._provisioner = provisioner
        self._run = provisioner.run
        self._plan = plan
        self._policy = policy
        self._server = server
        self._owned = stock_of(plan.context)
        new = {name for name, group in self._owned.groups.items() if group.state == "PROVISIONING"}
        self._settled = {vm.id for vm in self._owned.vms if not vm.is_waiting and vm.group not in new}

    def carry_out(self, order: Callable[[], None]) -> None:
        """Gives the server an order, and returns once the machines that it adds are placed and Ready."""
        planned = self._plan.context
        seconds = planned.deployment.kubernetes.ready_timeout
        self._prepare()
        order()
        self._run.waiter.until(self._outstanding, seconds)
        self._move_early_machines()
        context = Context(planned.deployment, look_again(self._run, self._owned), planned.home)
        known = {vm.id for vm in self._owned.vms}
        added = [vm for vm in node_vms(context) if vm.id not in known]

        def outstanding() -> list[str]:
            not_ready = self._provisioner.not_ready(context)
            return [f"{vm.name} is not a Ready node" for vm in added if vm.id in not_ready or not vm.is_running]

        self._run.waiter.until(outstanding, seconds)

    def _prepare(self) -> Context:
        """Gives the policy to every template that there is by now."""
        for _look in range(_LOOKS_TO_PREPARE):
            context = self._look()
            if stock_of(context).cluster is None or self._run.apply_within_a_step(
                template_steps(self._run.client, context, self._policy)
            ):
                break
        return context

    def _outstanding(self) -> list[str]:
        context = self._prepare()
        owned, members = stock_of(context), find_members(context)
        refuse_a_failure(owned, self._server)
        with suppress(Refused):  # The scheduler has got in between, and the next look sees where it left the VM.
            self._run.apply_within_a_step(vm_steps(self._run.client, context, members, spared=self._settled))
        fresh = [vm for vm in owned.vms if vm.id not in self._settled]
        if vm := next((vm for vm in fresh if vm.has_failed), None):
            raise OneksError(failure_of(vm))
        now = owned.snapshot.vms_by_id(vm.id for vm in fresh if vm.is_waiting)
        still = [replace(now[vm.id], tag=vm.tag) if vm.id in now else vm for vm in owned.vms]
        if vm := next(stranded(context.deployment, still), None):
            raise OneksError(no_place_for(vm))
        starting = [f"{vm} is in state {vm.state}" for vm in fresh if vm.is_waiting or vm.is_starting]
        return [*server_at_work(owned), *starting]

    def _move_early_machines(self) -> None:
        """Migrates the machines that started before their template had the policy."""
        seen, run, mover = self._look(), self._run, Mover(self._provisioner)
        if all(vm.id in self._settled for vm in seen.owned.vms):
            return
        context = context_at(seen, seen.snapshot)  # Unlike a wait, a move needs the hosts as they are now.
        request = MoveRequest(unmigratable=dict.fromkeys(self._settled, "It was there before this run."))
        mobility = Mobility.of(context, find_members(context), request)
        for move in plan_rebalance(context, mobility, run.options.deadline()).moves:
            try:
                run.apply_within_a_step([mover.step(None, move)])
            except Retry as error:
                raise OneksError(f"{error} Run oneks.cluster.rebalance.") from None

    def _look(self) -> Context:
        planned = self._plan.context
        owned = look_again(self._run, self._owned)
        groups = tuple(self._narrowed(group, owned) for group in planned.deployment.groups)
        return Context(replace(planned.deployment, groups=groups), owned, planned.home)

    def _narrowed(self, group: Group, owned: StockObjects) -> Group:
        spots = (planned_spot(vm) for vm in self._plan.vms if vm.group.name == group.name and vm.needs_a_host)
        hosts = {spot.host for spot in spots if spot}
        if not hosts or group.role == SEED or group.scheduling.policy == "any":
            return group
        companions = next((names for names in self._plan.context.deployment.together_sets() if group.name in names), ())
        placed = [vm for name in companions for vm in owned.vms_of(name) if vm.host_id is not None]
        if placed and not owned.snapshot.caller.is_admin:
            return group  # An early machine cannot be moved, so the others follow it.
        hosts = {vm.host_id for vm in placed if vm.membership and vm.host_id is not None} or hosts
        return replace(group, scheduling=replace(group.scheduling, include=tuple(sorted(hosts))))
