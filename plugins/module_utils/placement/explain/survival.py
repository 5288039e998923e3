"""Why no placement keeps `deployment.survive`."""

from __future__ import annotations

from dataclasses import replace

from ..existing.members import Members
from ..model.survival_faults import is_too_small, survival_fault
from ..resolve.context import Context
from ..solver.surviving import Attempt
from .diagnosis import Shortfall


def survival_shortfalls(context: Context, members: Members, attempt: Attempt) -> list[Shortfall]:
    shortfalls, standing = [], attempt.standing
    for failure in attempt.failures:
        fault = survival_fault(context, standing, failure)
        is_built = any(vms for name, vms in members.kept.items() if failure.group in (None, name))
        if is_built and not is_too_small(standing, failure):
            hint = f"Run oneks.cluster.rebalance. If no move helps: {fault.hint[0].lower()}{fault.hint[1:]}"
            fault = replace(fault, hint=hint)
        # A lower count is worth a try only where room is short.
        groups = tuple(g for g in context.deployment.groups if g.count) if failure.group is None else ()
        shortfalls.append(Shortfall(fault, groups))
    return shortfalls
