"""Puts a new VM in the place of an old one, and finishes the job if a run was cut off in the middle of it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import count

from ..cloud.vms import Vm
from ..errors import OneksError
from ..placement.checks.platform import MOVING_BETWEEN_GROUPS
from ..placement.planner import survey_as_it_is
from ..placement.solver.problem import Spot
from ..placement.survey import Survey
from ..placement.verdict import PlannedVm
from ..spec.model import CONTROL_PLANE, ROUTER
from ..spec.parse import Parsed
from .building import create
from .changes import Change, Step
from .converge import Scope, bring_up, converge
from .dispatch import await_running, dispatch
from .provisioner import Provisioner
from .record import remember
from .router import balancer_steps


@dataclass(frozen=True)
class Replacer:
    provisioner: Provisioner
    parsed: Parsed

    def survey(self) -> Survey:
        survey = survey_as_it_is(self.parsed, self.provisioner.run.look())
        if not (survey.estate.vms or survey.estate.record):
            raise OneksError(f"User {survey.estate.owner.name} has no deployment called {survey.estate.name}.")
        return survey

    def resuming_steps(self, survey: Survey) -> Iterator[Step]:
        name = survey.estate.recorded("REPLACING")
        if name:
            change = Change("update", "group", name, "finish an earlier replacement")
            yield Step([change], partial(self._finish, name), outdates_plan=True)

    def replace(self, survey: Survey, old: Vm, spot: Spot, *, removes_first: bool, version: str | None = None) -> None:
        provisioner, group = self.provisioner, survey.deployment.group(old.group)
        remember(survey.estate, REPLACING=group.name)
        if removes_first:
            provisioner.remove(survey, [old])
            survey = self.survey()
        taken = {vm.index for vm in survey.estate.vms_of(group.name)}
        index = next(number for number in count() if number not in taken)
        pinned = replace(group, scheduling=replace(group.scheduling, placed_by="plan"))
        planned = PlannedVm(survey.deployment.vm_name(group.name, index), pinned, index, spot)
        # The scheduler would hold the new VM to its VM group's rules against the old one, so it joins afterwards.
        snapshot = survey.snapshot
        joins_later = spot.host >= 0 and not snapshot.caller.is_admin and snapshot.version >= MOVING_BETWEEN_GROUPS
        batch = {create(provisioner, survey, planned, old.id, is_grouped=not joins_later): planned}
        dispatch(provisioner.run, survey, batch)
        await_running(provisioner.run, survey, batch)
        survey = self._rebalanced_router(group.name)
        provisioner.enlist(survey, next(vm for vm in survey.estate.vms if vm.id in batch), version)
        if not removes_first:
            provisioner.remove(self.survey(), [old])
            self._rebalanced_router(group.name)
        remember(survey.estate, REPLACING=None)

    def _rebalanced_router(self, group: str) -> Survey:
        survey = self.survey()
        routers = survey.estate.vms_of(ROUTER) if group == CONTROL_PLANE else []
        for step in balancer_steps(self.provisioner.run, survey, routers):
            step.apply()
        return survey

    def _finish(self, group: str) -> None:
        survey = self.survey()
        if any(group == known.name for known in survey.deployment.groups):
            converge(self.provisioner, self.parsed, Scope(frozenset([group])))
            bring_up(self.provisioner, self.parsed, Scope(frozenset([group])))
        remember(survey.estate, REPLACING=None)
