"""The verdict on a deployment in one home cluster."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count

from ..findings import Findings
from ..spec.model import CONTROL_PLANE, WORKER, Deployment, Location
from .budget import check_pools
from .checks.catalogue import CHECKS
from .diagnosis import Diagnosis
from .estate import Estate
from .formulation import formulate
from .pools import Pool
from .roster import Roster, take_roster
from .sites import find_site
from .solver.problem import Assignment, Problem, is_valid
from .solver.program import OutOfTime
from .solver.solve import is_feasible, solve
from .survey import Survey
from .verdict import Intent, Plan, PlannedVm, Verdict


def survey_of(deployment: Deployment, estate: Estate, location: Location, findings: Findings) -> Survey | None:
    home = find_site(location, estate.snapshot, findings, ("public", "private"))
    return Survey(deployment, estate, home) if home else None


@dataclass(frozen=True)
class Judge:
    estate: Estate
    intent: Intent
    deadline: float

    def verdict(self, deployment: Deployment, location: Location) -> Verdict:
        findings = Findings()
        if (checked := self._checked(deployment, location, findings)) is None:
            return Verdict(findings)
        survey, roster, pools = checked
        stated = formulate(survey, roster, pools, self.intent.shunned, every_group=self.intent.explain)
        verdict = Verdict(findings, survey, openings=stated.openings)
        try:
            assignment = self._as_first_planned(survey, roster, pools, stated.problem) or self._solved(
                survey, stated.problem
            )
        except OutOfTime:
            verdict.is_undecided = True
            message = f"The search for a placement ran out of time after {self.intent.seconds:g} seconds."
            findings.error("hosts", ("deployment",), message, "Raise oneks_solver_timeout, or leave more room.")
            return verdict
        if assignment is None:
            verdict.shortfalls = Diagnosis(survey, roster, pools, self.intent.shunned, self.deadline).shortfalls()
        elif not findings.errors:
            verdict.plan = Plan(survey, roster, _planned_vms(survey, roster, assignment))
            _advise_on_the_control_plane(verdict.plan, findings)
        return verdict

    def fits(self, deployment: Deployment, despite: Findings) -> bool:
        """Whether it would pass, but for errors that are already known."""
        findings = Findings()
        checked = self._checked(deployment, deployment.candidates[0], findings)
        if checked is None or any(error not in despite.errors for error in findings.errors):
            return False
        with suppress(OutOfTime):
            return is_feasible(formulate(*checked, self.intent.shunned).problem, self.deadline)
        return False

    def _checked(
        self, deployment: Deployment, location: Location, findings: Findings
    ) -> tuple[Survey, Roster, list[Pool]] | None:
        if (survey := survey_of(deployment, self.estate, location, findings)) is None:
            return None
        roster = take_roster(survey, self.intent.building, self.intent.remove_strays)
        for check in CHECKS:
            check(survey, roster, findings)
        for group in deployment.groups:
            if survey.site_findings(group).errors and len(survey.sites(group)) < len(group.locations):
                roster.wanted[group.name] = 0  # With one of its clusters unknown, its fit cannot be judged.
        return survey, roster, check_pools(survey, roster, findings)

    def _solved(self, survey: Survey, problem: Problem) -> Assignment | None:
        # A seed may use a host before the workers that avoid it, but that reads like a broken rule.
        strict = replace(problem, apart=survey.deployment.avoiding_pairs())
        if len(strict.apart) > len(problem.apart) and (assignment := solve(strict, self.deadline)):
            return assignment
        return solve(problem, self.deadline)

    def _as_first_planned(
        self, survey: Survey, roster: Roster, pools: Sequence[Pool], problem: Problem
    ) -> Assignment | None:
        """Each role plans afresh. Midway through a first build, this arrives at the plan that validation showed."""
        groups = survey.deployment.groups
        started = [group for group in groups if roster.kept[group.name]]
        if not problem.demands or not started or any(g.role == WORKER or roster.wanted[g.name] for g in started):
            return None
        everything = list(survey.estate.vms)
        fresh = Roster(wanted={group.name: group.count for group in groups}, gone_by_stage=(everything, everything))
        first = self._solved(survey, formulate(survey, fresh, pools, self.intent.shunned).problem)
        if first is None:
            return None
        assignment = {}
        for demand in problem.demands:
            still_open = {slot.spot: slot for slot in demand.slots}
            assignment[demand.group] = [still_open[s.spot] for s in first[demand.group] if s.spot in still_open]
        is_on_course = all(
            Counter(vm.host_id for vm in roster.kept[g.name])
            == Counter(slot.spot.host for slot in first.get(g.name, ()))
            for g in started
        )
        return assignment if is_on_course and is_valid(problem, assignment) else None


def _planned_vms(survey: Survey, roster: Roster, assignment: Assignment) -> list[PlannedVm]:
    planned = []
    for group in survey.deployment.groups:
        kept, waiting = roster.kept[group.name], roster.waiting[group.name]
        members = [PlannedVm(vm.name, group, vm.index, survey.spot_of(group, vm), vm) for vm in kept]
        slots = assignment.get(group.name, [])[: roster.wanted[group.name]]  # Less any spare.
        members += [PlannedVm(vm.name, group, vm.index, s.spot, vm) for vm, s in zip(waiting, slots, strict=False)]
        taken = {member.index for member in members}
        free = (index for index in count() if index not in taken)
        for slot, index in zip(slots[len(waiting) :], free, strict=False):
            members.append(PlannedVm(survey.deployment.vm_name(group.name, index), group, index, slot.spot))
        planned += sorted(members, key=lambda member: member.index or 0)
    return planned


def _advise_on_the_control_plane(plan: Plan, findings: Findings) -> None:
    group = plan.survey.deployment.group(CONTROL_PLANE)
    hosts = Counter(vm.spot.host for vm in plan.vms if vm.group is group and vm.spot and vm.spot.host >= 0)
    if group.scheduling.policy == "balance" and hosts and (most := hosts.most_common(1)[0])[1] > 1:
        message = f"{most[1]} control-plane nodes share host {plan.survey.snapshot.hosts.get(most[0], most[0])}."
        findings.advise("hosts", group.path, message, "Add a host, so that no one failure can cost etcd its quorum.")
