"""Sets the whole deployment's needs, stage by stage, against the pools."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from ...findings import Findings
from ...spec.model import ROUTER
from ..existing.members import Members
from ..resolve.context import Context
from ..resolve.images import Import
from ..resolve.shared_limits import Consumption, SharedLimit, actual_consumption, find_limits, planned_consumption
from ..resolve.targets import Target
from ..solver.problem import BOTH
from .formulation import stages_of


def wanted_targets(context: Context, members: Members) -> list[Target]:
    return [
        target for group in context.deployment.groups if members.wanted[group.name] for target in context.targets(group)
    ]


def imports_of(targets: list[Target]) -> list[Import]:
    found = (target.boot.pending for target in targets if target.boot and target.boot.pending)
    return list({item.name: item for item in found}.values())


def check_limits(context: Context, members: Members, findings: Findings) -> list[SharedLimit]:
    """Reports the pools that fall short however the VMs are placed, and returns those that depend on it."""
    targets = wanted_targets(context, members)
    if not targets:
        return []
    once = _one_off_consumption(context, members, targets)
    options: dict[str, list[Consumption]] = {}
    for target in targets:
        options.setdefault(target.group.name, []).extend(
            planned_consumption(target, store) for store in target.stores or [None]
        )
    released = [[actual_consumption(vm) for vm in gone] for gone in members.gone_by_stage]
    undecided, short = [], []
    for limit in find_limits(context, targets, findings):
        least, most = [limit.charge(once)] * 2, [limit.charge(once)] * 2
        for name, consumptions in options.items():
            charges = [limit.charge(consumption) * members.wanted[name] for consumption in consumptions]
            for stage in stages_of(context.deployment.group(name)):
                least[stage] += min(charges)
                most[stage] += max(charges)
        free = [max(0, limit.free + sum(map(limit.charge, consumptions))) for consumptions in released]
        worst = max(BOTH, key=lambda stage: least[stage] - free[stage])
        if least[worst] > free[worst]:
            short.append((limit, least[worst], free[worst]))
        elif any(most[stage] > free[stage] for stage in BOTH):
            undecided.append(replace(limit, free=limit.free - limit.charge(once)))
    for limit, needed, available in short:
        findings.error(limit.check, limit.path, *limit.shortfall(needed, available))
    return undecided


def _one_off_consumption(context: Context, members: Members, targets: list[Target]) -> Consumption:
    used: Consumption = Counter()
    if members.wanted[ROUTER] and not context.owned.routers:
        used.update(("NETWORK", network.id, "LEASES") for network in context.home.networks.values())
    for item in imports_of(targets):
        used["DATASTORE", item.datastore.id, "IMAGES"] += item.failed is None
        used["DATASTORE", item.datastore.id, "SIZE"] += item.app.size if item.app else 0
    return used
