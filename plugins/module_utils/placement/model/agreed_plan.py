"""The placement that validation found for one of a play's deployments. The others count on it being kept."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..existing.members import Members
from ..solver.problem import Assignment, Problem, is_valid


@dataclass(frozen=True)
class AgreedPlan:
    cluster_id: int | None = None
    vms: Sequence[Mapping[str, Any]] = ()  # As a verdict lists them.

    def rest(self, problem: Problem, members: Members) -> Assignment | None:
        """For the VMs that still need a host. None where it no longer holds, and a new plan is due."""
        assignment: Assignment = {}
        for demand in problem.demands:
            placed = {vm.name for vm in members.kept[demand.group]}
            slots = {(slot.spot.host, slot.spot.datastore): slot for slot in demand.slots}
            due = (vm for vm in self.vms if vm.get("group") == demand.group and vm.get("name") not in placed)
            spots = ((vm.get("host_id", -1), vm.get("datastore_id")) for vm in due)
            assignment[demand.group] = [slots[spot] for spot in spots if spot in slots]
        return assignment if self.vms and assignment and is_valid(problem, assignment) else None
