"""Rolls out a changed size, image, configuration or version, by replacing one VM at a time."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from ..cloud.tags import Key
from ..cloud.vms import Vm
from ..errors import OneksError
from ..kubernetes.rke2 import version_numbers
from ..placement.existing.drift import drift
from ..placement.existing.members import Members, find_members
from ..placement.existing.quorum import majority, may_disturb
from ..placement.rebalance.replacements import Replacements
from ..placement.resolve.context import Context
from ..placement.solver.problem import Spot
from ..spec.model import CONTROL_PLANE, ROUTER, WORKER
from ..wording import listed
from .changes import Change, Step
from .imports import import_steps
from .policy import policy_steps
from .replacement import Replacer
from .router import router_steps
from .run import Work


@dataclass
class Upgrade:
    replacer: Replacer
    may_replace: bool
    _is_backed_up: bool = False

    def reconcile(self) -> Context:
        return self.replacer.provisioner.run.reconcile(self._look)

    def _look(self) -> Work[Context]:
        context = self.replacer.context()
        steps = list(self.replacer.resuming_steps(context)) or list(self._steps(context, find_members(context)))
        return Work(context.owned, steps or list(self.replacer.provisioner.steps(context, None)), context)

    def _steps(self, context: Context, members: Members) -> Iterator[Step]:
        groups = [
            group
            for role in (CONTROL_PLANE, WORKER, ROUTER)
            for group in context.deployment.groups
            if group.role == role
        ]
        outdated = {
            vm: found for group in groups for vm in members.kept[group.name] if (found := drift(context, group, vm))
        }
        if outdated:
            self._refuse_what_cannot_work(context, members, outdated)
        yield from policy_steps(context, members)
        names = {vm.group for vm in outdated}
        targets = [target for group in groups if group.name in names for target in context.targets(group)]
        yield from import_steps(self.replacer.provisioner.run, targets)
        yield from router_steps(context) if ROUTER in names else ()
        if outdated and not self._is_backed_up and context.deployment.provisioner.has_kubernetes:
            yield Step([Change("create", "snapshot", "etcd")], partial(self._back_up, context))
        for vm, differences in outdated.items():
            change = Change("replace", "vm", vm.name, f"it has {'; '.join(differences)}")
            yield Step([change], partial(self._replace, context, members, vm), outdates_plan=True)

    def _refuse_what_cannot_work(self, context: Context, members: Members, outdated: Mapping[Vm, list[str]]) -> None:
        if not self.may_replace:
            raise OneksError(
                f"An upgrade replaces {listed(vm.name for vm in outdated)}, and their disks are lost. "
                "Set oneks_allow_replace to true to accept that."
            )
        wanted = context.deployment.kubernetes_version
        for running in sorted({vm.marked(Key.KUBERNETES) for vm in outdated} - {""}):
            old, new = version_numbers(running), version_numbers(wanted)
            if context.deployment.provisioner.has_kubernetes and (new < old or new[1] > old[1] + 1):
                raise OneksError(
                    f"Kubernetes goes forward one minor version at a time, not from {running} to {wanted}."
                )
        if short := [name for name, count in members.wanted.items() if count]:
            raise OneksError(f"VMs of {listed(short)} are missing. Run oneks.cluster.site first.")
        spots, reason = self._replacements(context, members).spots(outdated, rules_count_them=False, they_stay=False)
        if not spots:
            raise OneksError(f"The upgraded VMs would not fit. {reason}")

    def _replacements(self, context: Context, members: Members) -> Replacements:
        run = self.replacer.provisioner.run
        return Replacements(context, members, run.excluded, time.monotonic() + run.options["solver_timeout"])

    def _back_up(self, context: Context) -> None:
        self.replacer.provisioner.back_up(context)
        self._is_backed_up = True

    def _replace(self, context: Context, members: Members, vm: Vm) -> None:
        servers = members.kept[CONTROL_PLANE]
        healthy = self.replacer.provisioner.healthy(context, servers)
        is_server = vm.group == CONTROL_PLANE
        if is_server and not may_disturb(vm, servers, healthy):
            unwell = listed(server.name for server in servers if server not in healthy)
            raise OneksError(f"Replacing {vm.name} would risk etcd's quorum, since {unwell} is not well.")
        if is_server and vm.state == "UNKNOWN":
            raise OneksError(f"{vm.name} may still be running on its unreachable host. See oneks_presume_dead.")
        may_go_first = not is_server or len([s for s in healthy if s is not vm]) >= majority(len(servers))
        spot, removes_first = self._way(context, members, vm, may_go_first)
        version = context.deployment.kubernetes_version
        self.replacer.replace(context, vm, spot, removes_first=removes_first, version=version)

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
