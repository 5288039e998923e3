"""What one cluster needs of oneks_maintain, as steps. It goes by the record, and by no variables of the caller."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from ..cloud import kinds, writes
from ..cloud.tags import Key
from ..cloud.vms import Vm
from ..clusters.cluster import BY_COLLECTION, BY_ONEKS
from ..clusters.control_plane import is_unreachable, is_working
from ..clusters.opening import OpenCluster, why_closed_to_work
from ..clusters.owned import OwnedObjects
from ..clusters.stock.objects import StockObjects
from ..clusters.unfinished import unfinished
from ..clusters.volumes import data_disks
from ..errors import AccessError, OneksError
from ..kubernetes.nodes import Node
from ..lifecycle.finishing import arrival_steps, certain_members, filling_steps, finishing_steps
from ..lifecycle.gate import check
from ..lifecycle.journal import Change, Step, identified
from ..lifecycle.mover import Mover
from ..lifecycle.provisioner import Provisioner
from ..lifecycle.rebalance import PolicyMoves
from ..lifecycle.record import default_policy_steps, mark
from ..lifecycle.run import Run, Work
from ..placement.cluster_choice import context_for
from ..placement.existing.devices import added_by_hand
from ..placement.existing.impact import Impact, impact_of_ending
from ..placement.existing.members import Members
from ..placement.existing.recovery import recovery_hint, replacement_hint, zombie_of
from ..placement.existing.removals import Cause, Removal
from ..placement.existing.violations import find_violations
from ..placement.moves.rebalance import may_need_moves
from ..placement.moves.replacements import Replacements
from ..placement.moves.request import MoveRequest
from ..placement.resolve.context import Context
from ..spec.build import build_kubernetes
from ..spec.model import CONTROL_PLANE, SEED, Deployment, Heal
from ..spec.parse import with_changes
from ..spec.traits import Feature
from ..wording import counted, listed
from .base import WithKubernetes
from .by_name import provisioner_with
from .labelling import has_stale_labels, is_up, node_of, node_vms
from .stock.watching import server_at_work

_MOST_RETURNS_IN_AN_HOUR = 2
_LEAST_PATIENCE = 900  # In seconds, as the default of ready_timeout.
_KUBECONFIGS = "~/.kube/oneks/maintain"


@dataclass
class Upkeep:
    run: Run
    left: list[str] = field(default_factory=list)  # What the last look found that needs a person,
    notes: list[str] = field(default_factory=list)  # and what needs only time.
    _moves: PolicyMoves | None = None
    _filled: set[str] = field(default_factory=set)  # The groups for which this run makes VMs.

    def work(self, opened: OpenCluster) -> Work[None]:
        self.left, self.notes = [], []
        if why := opened.fault or why_closed_to_work(opened):
            raise OneksError(why)
        if opened.deployment is None:
            if opened.found.made_by == BY_COLLECTION:
                self.notes.append("It has no stored variables. Its owner's next oneks.cluster.site stores them.")
            elif opened.found.made_by == BY_ONEKS:
                self.notes += opened.found.faults
            return Work(opened.owned, [], None)
        deployment = _with_a_kubeconfig(opened.deployment, opened.owned)
        context = context_for(_with_bounded_waits(deployment, self.run.options.wait_timeout), opened.owned)
        if self._moves is None:
            self._moves = PolicyMoves(provisioner_with(self.run, context.deployment.provisioner, is_visiting=True))
        return Work(context.owned, self._steps(self._moves, context), None)

    def _steps(self, moves: PolicyMoves, context: Context) -> list[Step]:
        owned, provisioner = context.owned, moves.provisioner
        if owned.recorded.restoring:
            raise OneksError("A restore was interrupted. Its owner must run oneks.cluster.restore again.")
        if not owned.vms:
            if owned.recorded.is_built and owned.provisioner and owned.provisioner.makes_vms:
                self.left.append("It has no VM. Run oneks.cluster.destroy to clear the rest, or site to build it anew.")
            return []
        members = certain_members(context)
        if refusal := context.deployment.provisioner.refusals.get(Feature.MAINTENANCE):
            self.left += [f"{violation.message} {refusal}" for violation in find_violations(context, members.kept)]
            return []
        stages = (
            self._finishing_steps(provisioner, context),
            provisioner.policy_steps(context, members),
            default_policy_steps(self.run.client, owned),
            self._moving_steps(moves, context, members),
            moves.awaiting_steps(context, members),
            self._filling_steps(provisioner, context, members),
            self._node_steps(provisioner, context, members),
        )
        steps: list[Step] = []
        for stage in stages:
            steps += stage
            if steps and not self.run.check_mode:  # A later stage must see what this one has done.
                return steps
        self._note_vms_that_are_down(context, members)
        if isinstance(owned, StockObjects) and server_at_work(owned):
            self.left, self.notes = [], [*self.notes, *self.left]
        return steps

    def _finishing_steps(self, provisioner: Provisioner, context: Context) -> Iterator[Step]:
        work = unfinished(context.owned)
        self.left += [f"{vm.name} is not finished. {recovery_hint(vm)}" for vm in work.changing if vm.is_running]
        if context.control_plane.lacks():  # The rest needs a cluster that is up.
            yield from arrival_steps(self.run, work.migrating)
        else:  # A change in place needs its owner's own variables.
            yield from finishing_steps(provisioner, context, replace(work, changing=[]))

    def _moving_steps(self, moves: PolicyMoves, context: Context, members: Members) -> Iterator[Step]:
        if not may_need_moves(context, members, self.run.options.deadline()):
            return
        plan = moves.planned(context, members)
        while returning := [move.vm for move in plan.moves if self._keeps_returning(context, move.vm)]:
            for vm in returning:
                self.run.journal.unmigratable[vm.id] = (
                    f"{vm.name} is not moved again, since another tool or a person keeps moving it back to host "
                    f"{vm.host_name}. `onevm show {vm.id}` has its history. Stop that, or change the policy."
                )
            plan = moves.planned(context, members)
        self.left += plan.left
        if plan.moves:
            yield from moves.provisioner.connecting_steps(context)
            yield from moves.moving_steps(context, members, plan.moves)

    def _keeps_returning(self, context: Context, vm: Vm) -> bool:
        host = context.snapshot.host_of(vm)
        if vm.history_length <= _MOST_RETURNS_IN_AN_HOUR or (host and host.trouble):
            return False
        arrivals = context.snapshot.vm_with_history(vm.id).arrivals
        return sum(time.time() - arrival < 3600 for arrival in arrivals) > _MOST_RETURNS_IN_AN_HOUR

    def _filling_steps(self, provisioner: Provisioner, context: Context, members: Members) -> Iterator[Step]:
        """Makes the VMs that a group has lost. Under the OneKS server, Cluster API does that."""
        recorded, traits = context.owned.recorded, context.deployment.provisioner
        if not traits.makes_vms or recorded.claim:  # Its first build is not finished.
            return
        servers = context.deployment.group(CONTROL_PLANE).count
        shrinking = {item.vm.group for item in members.removals if item.cause.is_a_request}
        for group in context.deployment.groups_with_vms:
            name = group.name
            if group.role == SEED or name not in recorded.groups or name in (*recorded.removed, *shrinking):
                continue
            joins = group.is_node and traits.installs_rke2
            is_unjoined = joins and any(vm.is_running and not vm.marks.has_joined for vm in members.kept[name])
            if not (members.wanted[name] or is_unjoined or name in self._filled):
                continue
            try:
                if joins and (why := context.control_plane.why_not_join(name, servers)):
                    raise OneksError(why)
                steps = list(filling_steps(provisioner, context, name, group.count))
            except AccessError:
                raise
            except OneksError as error:
                self.left.append(f"Group {name} lacks {counted(members.wanted[name] or 1, 'VM')}. {error}")
                continue
            self._filled.add(name)
            yield from steps
            if steps and not self.run.check_mode:
                return

    def _node_steps(self, provisioner: Provisioner, context: Context, members: Members) -> Iterator[Step]:
        if not isinstance(provisioner, WithKubernetes) or context.control_plane.lacks():
            return
        consent, access = context.deployment.kubernetes.heal, provisioner.access
        stale = [vm.name for vm in node_vms(context) if vm.is_running and has_stale_labels(context, vm, None)]
        if (consent or stale) and (connecting := list(provisioner.connecting_steps(context))):
            yield from connecting
            return
        if (nodes := access.known_nodes(context)) is None:
            undone = [*(["no node is healed"] if consent else []), *(["its labels stay stale"] if stale else [])]
            if undone and self.run.check_mode:
                self.notes.append("Not checked: its Nodes, since check mode does not fetch a kubeconfig.")
            elif undone:
                self.left.append(f"Kubernetes does not answer, so {listed(undone)}. Check its API and the route to it.")
            return
        yield from provisioner.label_steps(context)
        if consent:
            yield from access.kubeconfig_steps(context)
            yield from _Healing(provisioner, context, members, consent, self.left, self.notes).steps(nodes)

    def _note_vms_that_are_down(self, context: Context, members: Members) -> None:
        """But for those of a dead host, which are named with that host."""
        for vm in (vm for vms in members.kept.values() for vm in vms):
            if not (vm.is_running or vm.is_busy or is_unreachable(context.snapshot, vm)):
                zombie = zombie_of(context.snapshot, vm)
                self.left.append(str(zombie or f"{vm.name} is in state {vm.state}. {recovery_hint(vm)}"))


def _with_bounded_waits(deployment: Deployment, seconds: float) -> Deployment:
    """An owner's own timeouts must not keep the other clusters waiting for a day."""
    most = int(max(seconds, _LEAST_PATIENCE))
    too_long = [key for key in ("ready_timeout", "drain_timeout") if getattr(deployment.kubernetes, key) > most]
    return with_changes(deployment, {("kubernetes", key): most for key in too_long}) if too_long else deployment


def _with_a_kubeconfig(deployment: Deployment, owned: OwnedObjects) -> Deployment:
    """Healing asks Kubernetes in every run. With a file, that needs no command in a guest, which is a write."""
    if not (deployment.kubernetes.heal and deployment.provisioner.installs_rke2):
        return deployment
    path = f"{_KUBECONFIGS}/{owned.owner.id}-{deployment.name}.yaml"
    if owned.is_callers and not owned.team:
        own = build_kubernetes({**owned.last_variables, "name": deployment.name}).kubeconfig
        path = own if os.path.isfile(os.path.expanduser(own)) else path
    return with_changes(deployment, {("kubernetes", "kubeconfig"): path})


@dataclass(frozen=True)
class _Healing:
    """With the owner's consent, reboots a node that stays not Ready, and replaces it if that has not helped."""

    provisioner: Provisioner
    context: Context
    members: Members
    consent: Heal
    left: list[str]  # Gets what needs a person,
    notes: list[str]  # and what needs only time.

    def steps(self, nodes: Mapping[str, Node]) -> Iterator[Step]:
        context, run = self.context, self.provisioner.run
        joined = [vm for vm in node_vms(context) if vm.marks.has_joined]
        sick = [vm for vm in joined if not is_up(context, node_of(vm, nodes))]
        for vm in joined:
            if vm.marks.rebooted is not None and vm not in sick:
                yield Step([], partial(mark, run.client, vm, {Key.REBOOTED: None}))
        if len(sick) > self.consent.at_most:
            self.left.append(
                f"{listed(vm.name for vm in sick)} are not Ready. That is more than the {self.consent.at_most} of "
                "oneks_kubernetes.heal.at_most, so none is healed. Look for a cause that they share."
            )
            return
        has_just_begun = {*run.journal.started, *(move.vm.id for move in run.journal.moves)}
        for vm in sick:
            # Any other is reported by its state, and a person may have meant that.
            is_at_rest = vm.state == "RUNNING" and is_working(context.snapshot, vm) and not vm.marks.changing
            if is_at_rest and vm.id not in has_just_begun:
                yield from self._steps_for(vm, node_of(vm, nodes))

    def _steps_for(self, vm: Vm, node: Node | None) -> Iterator[Step]:
        since = node.readiness_changed if node else 0
        # A Node that has been Ready since its reboot is sick anew.
        is_rebooted = vm.marks.rebooted is not None and since < vm.marks.rebooted + self.consent.after
        seconds = max(since, vm.marks.rebooted or 0) + self.consent.after - time.time()
        if seconds > 0:
            treatment = "replaced" if is_rebooted else "rebooted"
            self.notes.append(f"{vm.name} is not Ready. It is {treatment} if that lasts {seconds:.0f} seconds more.")
        elif is_rebooted:
            yield from self._replacing_steps(vm)
        elif why := self._why_no_reboot(vm):
            self.left.append(f"{vm.name} is not Ready, and is not rebooted. {why}")
        else:
            change = Change("reboot", kinds.VM, vm.name, "its Node is not Ready", identified(vm), impact=Impact.RESTART)
            yield Step([change], partial(self._reboot, vm), outdates_plan=True)

    def _why_no_reboot(self, vm: Vm) -> str:
        if vm.is_locked:
            return f"It is locked. If it may be rebooted, run `onevm unlock {vm.id}`."
        return self.provisioner.control_plane(self.context).why_not_disturb(vm, "Rebooting")

    def _reboot(self, vm: Vm) -> None:
        """The mark comes second. A reboot that is repeated costs less than a replacement that had none."""
        client = self.provisioner.run.client
        writes.reboot_vm(client, vm.id)
        mark(client, vm, {Key.REBOOTED: int(time.time()) + 1})

    def _replacing_steps(self, vm: Vm) -> Iterator[Step]:
        context, run, mover = self.context, self.provisioner.run, Mover(self.provisioner)
        mobility = mover.mobility(context, self.members, MoveRequest(applies_policy=False))
        if data_disks(context.snapshot, vm) or added_by_hand(context, vm):
            why = "It is not replaced, since it has a data disk or a device that was added by hand."
        else:
            why = mobility.why_no_replacement(vm)
        if why:
            self.left.append(f"{vm.name} is not Ready after its reboot. {why} {replacement_hint(vm)}")
            return
        check(run, [Removal(vm, Cause.REPLACED)])
        replacements = Replacements(context, self.members, run.journal.excluded, run.options.deadline())
        spot, _order = replacements.best_way(vm, may_go_first=False)
        target = context.target_at(context.deployment.group(vm.group), spot)
        yield from mover.preparing_steps(context, self.members, [target])
        detail, impact = "its Node is not Ready after a reboot", impact_of_ending(context, vm)
        change = Change("replace", kinds.VM, vm.name, detail, identified(vm), impact=impact)
        yield Step([change], partial(mover.replace, context, vm, spot), outdates_plan=True)
