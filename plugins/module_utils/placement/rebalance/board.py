"""A deployment's VMs as pieces that can be moved, with nothing of OpenNebula left in it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..solver.costs import soft_cost
from ..solver.problem import Resource, Spot, Uses

# Sets that share a host and were parted, broken hard rules, the shares of clusters, and unevenness.
Cost = tuple[int, int, float, int]


class Route(NamedTuple):
    """One way to a spot, and what the VM would use there."""

    uses: Uses
    replaces: bool
    rank: int = 0


@dataclass(frozen=True, eq=False)
class Cohort:
    """VMs of a group that have the same ways open to them. One with no routes cannot move."""

    group: str
    routes: Mapping[Spot, Route]


class Piece(NamedTuple):
    cohort: Cohort
    spot: Spot
    holds: Uses
    is_welcome: bool  # False where it is wrong, wherever the others may be.


class Relocation(NamedTuple):
    piece: int
    spot: Spot


@dataclass(frozen=True)
class Policy:
    name: str
    most: int  # In a domain, under spread.
    weights: Mapping[int, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Board:
    pieces: Sequence[Piece]
    free: Mapping[Resource, int]
    policies: Mapping[str, Policy]
    together: Sequence[Sequence[str]] = ()
    apart: Sequence[tuple[str, str]] = ()

    def intact_sets(self) -> list[Sequence[str]]:
        return [names for names in self.together if len(_hosts(self.pieces, names)) == 1]


class Layout:
    """The board after some steps."""

    def __init__(self, board: Board, steps: Sequence[Relocation] = ()) -> None:
        self.board, self.pieces, self.steps = board, list(board.pieces), list[Relocation]()
        self._used: Counter[Resource] = Counter()
        self._in_domain = Counter[tuple[str, Hashable]]((p.cohort.group, p.spot.domain) for p in self.pieces)
        self._on_host = Counter((p.cohort.group, p.spot.host) for p in self.pieces)
        for step in steps:
            self.take(step)

    def admits(self, step: Relocation) -> bool:
        """Whether there is room now, and no hard rule would be broken. A set that shares a host is judged by `cost`."""
        piece, spot = self.pieces[step.piece], step.spot
        group, policy = piece.cohort.group, self.board.policies[piece.cohort.group]
        others = self._in_domain[group, spot.domain] - (piece.spot.domain == spot.domain)
        if spot == piece.spot or (policy.name == "spread" and others >= policy.most):
            return False
        if any(self._on_host[b if a == group else a, spot.host] for a, b in self.board.apart if group in (a, b)):
            return False
        uses = piece.cohort.routes[spot].uses
        return all(self.board.free[resource] - self._used[resource] >= amount for resource, amount in uses)

    def take(self, step: Relocation) -> None:
        before = self.pieces[step.piece]
        after = self.pieces[step.piece] = Piece(before.cohort, step.spot, before.cohort.routes[step.spot].uses, True)
        for piece, sign in ((before, -1), (after, 1)):
            self._in_domain[piece.cohort.group, piece.spot.domain] += sign
            self._on_host[piece.cohort.group, piece.spot.host] += sign
            for resource, amount in piece.holds:
                self._used[resource] += sign * amount
        self.steps.append(step)

    def cost(self) -> Cost:
        parted = sum(len(_hosts(self.pieces, names)) > 1 for names in self.board.intact_sets())
        spots = defaultdict(list)
        for piece in self.pieces:
            spots[piece.cohort.group].append(piece.spot)
        # Moving a VM only to pack or to lighten a host is not worth what it risks.
        soft = [
            soft_cost(policy.name if policy.name == "balance" else "any", policy.weights, spots[group])
            for group, policy in self.board.policies.items()
        ]
        return parted, self._wrong(), round(sum(cost[0] for cost in soft), 6), sum(cost[1] for cost in soft)

    def _wrong(self) -> int:
        welcome = [piece for piece in self.pieces if piece.is_welcome]
        in_domain = Counter((piece.cohort.group, piece.spot.domain) for piece in welcome)
        on_host = Counter((piece.cohort.group, piece.spot.host) for piece in welcome)
        wrong = len(self.pieces) - len(welcome)
        for (group, _domain), held in in_domain.items():
            policy = self.board.policies[group]
            wrong += max(0, held - policy.most) if policy.name == "spread" else 0
        for a, b in self.board.apart:
            wrong += sum(min(held, on_host[b, host]) for (group, host), held in on_host.items() if group == a)
        for names in self.board.together:
            hosts = _hosts(welcome, names)
            wrong += hosts.total() - max(hosts.values(), default=0)
        return wrong


def _hosts(pieces: Sequence[Piece], groups: Sequence[str]) -> Counter[int]:
    return Counter(piece.spot.host for piece in pieces if piece.cohort.group in groups)
