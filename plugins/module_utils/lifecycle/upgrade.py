"""Rolls out a changed size, image, configuration or version, one VM at a time: by a replacement, or in place."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial

from ..cloud import kinds
from ..cloud.tags import Key
from ..cloud.vms import Vm
from ..errors import OneksError, Retry
from ..findings import Findings, refuse
from ..kubernetes.rke2 import version_numbers
from ..placement.existing.alterations import Alteration, why_left, why_not_in_place
from ..placement.existing.devices import added_by_hand
from ..placement.existing.differences import Setting, described, unrequested
from ..placement.existing.members import Members
from ..placement.existing.named import named_vms, naming_faults
from ..placement.existing.quorum import majority, refuse_to_risk_quorum
from ..placement.existing.removals import Cause, Removal, why_not_replace
from ..placement.rebalance.replacements import Replacements
from ..placement.resolve.context import Context
from ..placement.solver.problem import Spot
from ..spec.model import CONTROL_PLANE, ROUTER, SEED, WORKER
from ..wording import listed
from .changes import Change, Step
from .gate import check
from .imports import import_steps
from .in_place import IN_PLACE, InPlace
from .policy import newcomer_steps, policy_steps
from .replacement import Replacer
from .router import router_steps
from .run import Work

_ORDER = (CONTROL_PLANE, WORKER, ROUTER, SEED)
_VERSION = Setting.KUBERNETES_VERSION


@dataclass
class Upgrade:
    replacer: Replacer
    allow_replace: bool | None
    most_moves: int | None
    keeps_vms: bool = False  # It changes them in place, and replaces only those that are named.
    left: list[str] = field(default_factory=list)  # What stays outdated, and why.
    _done: int = 0
    _is_backed_up: bool = False

    @cached_property
    def _in_place(self) -> InPlace:
        return InPlace(self.replacer)

    @property
    def unchecked(self) -> list[str]:
        return self._in_place.unchecked

    def reconcile(self) -> Context:
        return self.replacer.provisioner.run.reconcile(self._look)

    def _look(self) -> Work[Context]:
        context, members = self.replacer.look()
        refuse(naming_faults(context, "replace"))
        named = named_vms(context, "replace")
        steps = [*self.replacer.resuming_steps(context), *self._in_place.resuming_steps(context, members, but=named)]
        steps = steps or list(self._steps(context, members, named))
        return Work(context.owned, steps or list(self.replacer.provisioner.steps(context, None)), context)

    def _steps(self, context: Context, members: Members, named: Collection[Vm]) -> Iterator[Step]:
        provisioner, run = self.replacer.provisioner, self.replacer.provisioner.run
        _refuse_unknown_networks(context)
        outdated = self._outdated(context, members, named)
        replaced = {vm: item for vm, item in outdated.items() if vm in named or not self.keeps_vms}
        altered = [item for vm, item in outdated.items() if vm not in replaced]
        _refuse_a_leap(context, [*replaced, *(item.vm for item in altered if item.in_setting(_VERSION))])
        if replaced:
            self._refuse_what_cannot_work(context, members, replaced, named)
        moves = self._in_place.prove(context, members, altered) if altered else {}
        allowed = len(outdated) if self.most_moves is None else self.most_moves - self._done
        if later := [vm.name for vm in list(outdated)[allowed:]]:
            self.left.append(f"oneks_max_moves leaves {listed(later)} for another run.")
        due = dict(list(outdated.items())[:allowed])
        yield from policy_steps(run.client, context, members)
        groups = list({item.group.name: item.group for vm, item in due.items() if vm in replaced}.values())
        yield from import_steps(run, [target for group in groups for target in context.targets(group)])
        if any(group.role == ROUTER for group in groups):
            yield from router_steps(run, context)
        if due and not self._is_backed_up and context.deployment.provisioner.has_kubernetes:
            yield from provisioner.connecting_steps(context)
            yield Step([Change("create", "snapshot", "etcd")], partial(self._back_up, context))
        for vm, item in due.items():
            if vm not in replaced:
                yield from self._in_place.moving_steps(context, members, item, moves.get(vm))
                change = Change(IN_PLACE, kinds.VM, vm.name, described(item.differences))
                # The proof holds for all in their order, so only a server or a replacement needs a fresh look.
                is_alone = bool(replaced or moves) or item.group.role != WORKER
                alter = partial(self._alter, context, members, item)
                yield Step([change], alter, outdates_plan=is_alone, ages_plan=True)
                continue
            reasons = [Cause.NAMED_TO_REPLACE.value if vm in named else "", described(item.everything)]
            reasons.append(f"loses {listed(by_hand)}" if (by_hand := added_by_hand(context, vm)) else "")
            change = Change("replace", kinds.VM, vm.name, "; ".join(filter(None, reasons)))
            if item.group.role == WORKER and not altered:
                yield Step([change], partial(self._replace_worker, vm), ages_plan=True)
            else:
                yield Step([change], partial(self._replace, context, members, vm), outdates_plan=True)

    def _outdated(self, context: Context, members: Members, named: Collection[Vm]) -> dict[Vm, Alteration]:
        """In their order, with the named ones first in their group, since a sick server holds up the others."""
        outdated, staying = {}, defaultdict(list)
        for group in sorted(context.deployment.groups, key=lambda group: _ORDER.index(group.role)):
            for vm in sorted(members.kept[group.name], key=lambda vm: vm not in named):
                item = Alteration.of(context, vm)
                if vm in named or (not self.keeps_vms and any(found.unset is None for found in item.everything)):
                    outdated[vm] = item
                    continue
                if item.differences and (obstacle := why_not_in_place(context, item)):
                    if group.role == CONTROL_PLANE:  # No worker may get ahead of it.
                        raise OneksError(f"Cannot change {vm.name}. {obstacle}")
                    staying[f"{described(item.differences)}. {obstacle}"].append(vm.name)
                elif item.differences:
                    outdated[vm] = item
                if item.rest:
                    staying[f"{described(item.rest)}. {why_left(item)}"].append(vm.name)
        self.left = [f"{listed(names)}: {why}" for why, names in staying.items()]
        asked = [*(vm for vm in named if vm not in outdated), *named_vms(context, "remove")]
        if names := listed(vm.name for vm in asked):
            self.left.append(f"{names}: only oneks.cluster.site removes or starts VMs. Run that.")
        return outdated

    def _refuse_what_cannot_work(
        self, context: Context, members: Members, replaced: Mapping[Vm, Alteration], named: Collection[Vm]
    ) -> None:
        obstacles = defaultdict(list)
        for vm, item in replaced.items():
            if by_default := [difference for difference in item.everything if difference.unset]:
                obstacles[f"It would also change: {described(by_default)}. {unrequested(by_default)}"].append(vm.name)
            if reason := why_not_replace(context, vm, self.allow_replace, vm in named):
                obstacles[reason].append(vm.name)
        if obstacles:
            raise OneksError("\n".join(f"Cannot replace {listed(names)}. {why}" for why, names in obstacles.items()))
        check(self.replacer.provisioner.run, [Removal(vm, Cause.REPLACED) for vm in replaced])
        if short := [name for name, count in members.wanted.items() if count]:
            raise OneksError(f"VMs of {listed(short)} are missing. Run oneks.cluster.site first.")
        spots, reason = self._replacements(context, members).spots(replaced, rules_count_them=False, they_stay=False)
        if not spots:
            raise OneksError(f"The upgraded VMs would not fit. {reason}")

    def _alter(self, context: Context, members: Members, item: Alteration) -> None:
        self._in_place.change(context, members, item)
        self._done += 1

    def _replacements(self, context: Context, members: Members) -> Replacements:
        run = self.replacer.provisioner.run
        return Replacements(context, members, run.excluded, time.monotonic() + run.options["solver_timeout"])

    def _back_up(self, context: Context) -> None:
        self.replacer.provisioner.back_up(context)
        self._is_backed_up = True

    def _replace_worker(self, planned: Vm) -> None:
        """Replacing one worker changes nothing of what the others lack, so only its successor's host is planned now."""
        run, (context, members) = self.replacer.provisioner.run, self.replacer.look(is_glance=True)
        if (vm := next((vm for vm in members.kept[planned.group] if vm.id == planned.id), None)) is None:
            raise Retry(f"{planned} has changed since the plan was made.")
        for step in newcomer_steps(run.client, context, members):
            step.apply()
            run.note(step.changes)
        self._replace(context, members, vm)

    def _replace(self, context: Context, members: Members, vm: Vm) -> None:
        servers = members.kept[CONTROL_PLANE]
        healthy = self.replacer.provisioner.healthy(context, servers)
        is_server = vm.group == CONTROL_PLANE
        if is_server:
            refuse_to_risk_quorum("Replacing", vm, servers, healthy)
        if is_server and vm.state == "UNKNOWN":
            raise OneksError(f"{vm.name} may still be running on its unreachable host. See oneks_presume_dead.")
        may_go_first = not is_server or len([s for s in healthy if s is not vm]) >= majority(len(servers))
        spot, removes_first = self._way(context, members, vm, may_go_first)
        removes_first |= is_server and vm not in healthy  # etcd takes no new member while one is down.
        version = context.deployment.kubernetes_version
        self.replacer.replace(context, vm, spot, removes_first=removes_first, version=version)
        self._done += 1

    def _way(self, context: Context, members: Members, vm: Vm, may_go_first: bool) -> tuple[Spot, bool]:
        """Best, the new VM comes first. Else the old one goes first. A lone server briefly shares its domain."""
        is_spread = context.deployment.group(vm.group).scheduling.policy == "spread"
        ways = (
            [(is_spread, True), (False, False), (False, True)] if may_go_first else [(is_spread, True), (False, True)]
        )
        # Where hosts are hidden, a spare one cannot be counted on.
        reason = ""
        for rules_count_it, stays in ways[1:] if is_spread and context.home.hides_hosts else ways:
            spots, reason = self._replacements(context, members).spots(
                [vm], rules_count_them=rules_count_it, they_stay=stays
            )
            if spots:
                return spots[0], not stays
        raise OneksError(f"There is no room for the successor of {vm.name}. {reason}")


def _refuse_unknown_networks(context: Context) -> None:
    """A misspelt network or security group would look like one that is not asked for."""
    findings = Findings()
    for group in (group for group in context.deployment.groups if group.count and group.role != SEED):
        for site in context.sites(group):
            findings.absorb(context.target_findings(group, site))
    refuse(error for error in findings.errors if error.check == "network")


def _refuse_a_leap(context: Context, vms: Collection[Vm]) -> None:
    wanted = context.deployment.kubernetes_version
    for running in sorted({vm.marked(Key.KUBERNETES) for vm in vms} - {""}):
        old, new = version_numbers(running), version_numbers(wanted)
        if context.deployment.provisioner.has_kubernetes and (new < old or new[1] > old[1] + 1):
            raise OneksError(f"Kubernetes goes forward one minor version at a time, not from {running} to {wanted}.")
