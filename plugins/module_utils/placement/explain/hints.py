"""The smallest changes of input that would work. Each is offered only after it has been tried."""

from __future__ import annotations

import json
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from ...findings import Finding, Fix, variable_path
from ...spec.model import CONTROL_PLANE, DEPLOYMENT_SCHEDULING, WORKER, Group
from ..resolve.context import Context
from ..resolve.sites import reachable_cluster_ids
from .diagnosis import Shortfall

_MOST_CLUSTERS_TO_TRY = 10


@dataclass(frozen=True)
class HintFinder:
    context: Context
    works: Callable[[Fix], bool]

    def hinted(self, shortfall: Shortfall) -> Finding:
        # The search for a count takes the most tries, so it gets what time the others leave.
        others = [next(self._softer_policies(shortfall), None), next(self._other_clusters(), None)]
        fixes = tuple(filter(None, [next(self._smaller_counts(shortfall), None), *others]))
        if not fixes:
            return shortfall.finding
        return replace(shortfall.finding, hint=f"Set {'; or set '.join(map(self._described, fixes))}.", fixes=fixes)

    def _described(self, fix: Fix) -> str:
        value = json.dumps(fix.value).replace('"', "")
        name = (
            f" ({cluster.name})"
            if fix.path[-1] == "cluster" and (cluster := self.context.snapshot.clusters.get(fix.value["id"]))
            else ""
        )
        return f"{variable_path(fix.path)} to {value}{name}"

    def _smaller_counts(self, shortfall: Shortfall) -> Iterator[Fix]:
        for group in reversed(shortfall.groups):
            top = group.count if shortfall.room is None else min(group.count, shortfall.room + 1)
            counts = {WORKER: range(1, top), CONTROL_PLANE: range(1, top, 2)}.get(group.role, range(0))
            fixes = [Fix((*group.path, "count"), count) for count in counts]
            if fixes and self.works(fixes[-1]):
                yield fixes[-1]
            elif len(fixes) > 1 and self.works(fixes[0]):
                yield fixes[bisect_left(fixes, True, 1, len(fixes) - 1, key=lambda fix: not self.works(fix)) - 1]

    def _softer_policies(self, shortfall: Shortfall) -> Iterator[Fix]:
        groups = list(reversed(shortfall.groups))
        fixes = [fix for group in groups for fix in _softenings(group)]
        fixes += [Fix((*DEPLOYMENT_SCHEDULING, fix.path[-1]), fix.value) for fix in fixes]
        return filter(self.works, {(fix.path, str(fix.value)): fix for fix in fixes}.values())

    def _other_clusters(self) -> Iterator[Fix]:
        if self.context.owned.vms:
            return
        others = [item for item in reachable_cluster_ids(self.context.snapshot) if item != self.context.home.cluster.id]
        networks = self.context.home.networks.values()
        usable = [item for item in others if all(item in network.cluster_ids for network in networks)]
        yield from filter(
            self.works, (Fix(("deployment", "cluster"), {"id": n}) for n in usable[:_MOST_CLUSTERS_TO_TRY])
        )


def _softenings(group: Group) -> Iterator[Fix]:
    scheduling = (*group.path, "scheduling")
    if group.is_node and (softer := {"spread": "balance", "together": "pack"}.get(group.scheduling.policy)):
        yield Fix((*scheduling, "policy"), softer)
    if group.scheduling.avoid:
        yield Fix((*scheduling, "avoid"), [])
