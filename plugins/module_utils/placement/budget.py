"""Sets the whole deployment's needs, stage by stage, against the pools."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from ..findings import Findings
from ..spec.model import ROUTER
from .formulation import stages_of
from .images import Import
from .pools import Consumption, Pool, actual_consumption, find_pools, planned_consumption
from .roster import Roster
from .solver.problem import BOTH
from .survey import Survey
from .targets import Target


def wanted_targets(survey: Survey, roster: Roster) -> list[Target]:
    return [
        target for group in survey.deployment.groups if roster.wanted[group.name] for target in survey.targets(group)
    ]


def imports_of(targets: list[Target]) -> list[Import]:
    found = (target.boot.pending for target in targets if target.boot and target.boot.pending)
    return list({item.name: item for item in found}.values())


def check_pools(survey: Survey, roster: Roster, findings: Findings) -> list[Pool]:
    """Reports the pools that fall short however the VMs are placed, and returns those that depend on it."""
    targets = wanted_targets(survey, roster)
    if not targets:
        return []
    once = _one_off_consumption(survey, roster, targets)
    options: dict[str, list[Consumption]] = {}
    for target in targets:
        options.setdefault(target.group.name, []).extend(
            planned_consumption(target, store) for store in target.stores or [None]
        )
    released = [[actual_consumption(vm) for vm in gone] for gone in roster.gone_by_stage]
    undecided, short = [], []
    for pool in find_pools(survey, targets, findings):
        least, most = [pool.charge(once)] * 2, [pool.charge(once)] * 2
        for name, consumptions in options.items():
            charges = [pool.charge(consumption) * roster.wanted[name] for consumption in consumptions]
            for stage in stages_of(survey.deployment.group(name)):
                least[stage] += min(charges)
                most[stage] += max(charges)
        free = [max(0, pool.free + sum(map(pool.charge, consumptions))) for consumptions in released]
        worst = max(BOTH, key=lambda stage: least[stage] - free[stage])
        if least[worst] > free[worst]:
            short.append((pool, least[worst], free[worst]))
        elif any(most[stage] > free[stage] for stage in BOTH):
            undecided.append(replace(pool, free=pool.free - pool.charge(once)))
    for pool, needed, available in short:
        findings.error(pool.check, pool.path, *pool.shortfall(needed, available))
    return undecided


def _one_off_consumption(survey: Survey, roster: Roster, targets: list[Target]) -> Consumption:
    used: Consumption = Counter()
    if roster.wanted[ROUTER] and not survey.estate.routers:
        used.update(("NETWORK", network.id, "LEASES") for network in survey.home.networks.values())
    for item in imports_of(targets):
        used["DATASTORE", item.datastore.id, "IMAGES"] += item.failed is None
        used["DATASTORE", item.datastore.id, "SIZE"] += item.app.size if item.app else 0
    return used
