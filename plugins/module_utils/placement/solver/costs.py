"""How far a group is from its soft policy. Lower is better, and the earlier figure counts first."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from .problem import Spot


def next_share_cost(held: int, weight: int) -> float:
    """Webster's method: the next VM goes where this is least. Raising the count then never moves a VM."""
    return (2 * held + 1) / weight


def share_cost_of(weights: Mapping[int, int], by_cluster: Counter[int]) -> float:
    return round(sum(by_cluster[cluster] ** 2 / weight for cluster, weight in weights.items()), 9)


def soft_cost(policy: str, weights: Mapping[int, int], spots: Sequence[Spot]) -> tuple[float, int]:
    shares = share_cost_of(weights, Counter(spot.cluster for spot in spots))
    if policy == "balance":
        return shares, sum(held**2 for held in Counter(spot.domain for spot in spots).values())
    return shares, len({spot.host for spot in spots}) if policy == "pack" else 0
