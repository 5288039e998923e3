"""Plans the VMs that would take the place of others: in an upgrade, a rebalance, or a what-if."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from ..cloud.vms import Vm
from ..findings import Findings
from .budget import check_pools
from .checks.rights import check_creation_rights, check_restricted_attributes
from .checks.supplies import check_persistent_images, check_targets
from .diagnosis import Diagnosis
from .formulation import formulate
from .pools import Pool
from .roster import Roster
from .solver.problem import Spot
from .solver.program import OutOfTime
from .solver.solve import solve
from .survey import Survey


def check_successors(survey: Survey, roster: Roster, counts: Mapping[str, int], findings: Findings) -> list[Pool]:
    """All that could stop these new VMs, but for room on the hosts."""
    wanted = replace(roster, wanted={group.name: counts.get(group.name, 0) for group in survey.deployment.groups})
    for check in (check_creation_rights, check_restricted_attributes, check_targets, check_persistent_images):
        check(survey, wanted, findings)
    return check_pools(survey, wanted, findings)


@dataclass(frozen=True)
class Succession:
    survey: Survey
    roster: Roster
    shunned: Collection[int]
    deadline: float

    def spots(self, vms: Collection[Vm], *, rules_count_them: bool, they_stay: bool) -> tuple[list[Spot], str]:
        """A spot for the successor of each of these VMs, or none and the reason."""
        leaving = set(vms)
        counts = Counter(vm.group for vm in vms)
        gone = [] if they_stay else list(vms)
        roster = Roster(
            kept={
                name: [vm for vm in kept if rules_count_them or vm not in leaving]
                for name, kept in self.roster.kept.items()
            },
            wanted={group.name: counts[group.name] for group in self.survey.deployment.groups},
            gone_by_stage=(gone, gone),
        )
        findings = Findings()
        pools = check_successors(self.survey, roster, counts, findings)
        if findings.errors:
            return [], " ".join(f"{error.message} {error.hint}" for error in findings.errors)
        try:
            assignment = solve(formulate(self.survey, roster, pools, self.shunned).problem, self.deadline)
        except OutOfTime:
            return [], "The search for a placement ran out of time. Raise oneks_solver_timeout."
        if assignment is None:
            shortfalls = Diagnosis(self.survey, roster, pools, self.shunned, self.deadline).shortfalls()
            return [], " ".join(shortfall.finding.message for shortfall in shortfalls)
        return [slot.spot for slots in assignment.values() for slot in slots], ""
