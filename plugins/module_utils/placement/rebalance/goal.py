"""The best layout that the fewest moves can reach, as an integer program. It says nothing of their order."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial

from ..solver.exact import by_host, keep_apart, share_cost, unevenness_cost, variables_by
from ..solver.problem import Resource, Spot
from ..solver.program import OutOfTime, Program, Terms
from .board import Board, Cohort, Piece


@dataclass(frozen=True)
class Goal:
    leavers: list[int]  # Pieces.
    arrivals: dict[Cohort, list[Spot]]


@dataclass
class _Counts:
    """A group's variables. A VM that stays is either in the right, or is tolerated because nothing can be done."""

    right: list[tuple[Spot, int]] = field(default_factory=list)
    tolerated: list[tuple[Spot, int]] = field(default_factory=list)
    arriving: list[tuple[Spot, int]] = field(default_factory=list)

    @property
    def sound(self) -> list[tuple[Spot, int]]:
        return self.right + self.arriving


def find_goal(board: Board, most_moves: int | None, deadline: float) -> Goal:
    model = _Model(board)
    if most_moves is not None:
        model.program.at_most(dict.fromkeys(model.arrivals.values(), 1), most_moves)
    values = model.program.minimise(model.objectives(), deadline)
    if values is None:
        raise OutOfTime  # To leave everything where it is would be an answer, so this proves nothing.
    arrivals: dict[Cohort, list[Spot]] = defaultdict(list)
    for (cohort, spot), variable in model.arrivals.items():
        arrivals[cohort] += [spot] * values[variable]
    leavers = [index for variable, alike in model.departures.items() for index in alike[::-1][: values[variable]]]
    return Goal(leavers, arrivals)


def _nth_guest(gigabytes: float, earlier: int) -> float:
    return (earlier + 1) / gigabytes


class _Model:
    def __init__(self, board: Board) -> None:
        self.board, self.program = board, Program()
        self.arrivals: dict[tuple[Cohort, Spot], int] = {}
        self.departures: dict[int, list[int]] = {}
        self._counts: dict[str, _Counts] = defaultdict(_Counts)
        self._usage: dict[Resource, dict[int, float]] = defaultdict(dict)
        cohorts: dict[Cohort, dict[Piece, list[int]]] = defaultdict(lambda: defaultdict(list))
        self._freeable = Counter({resource: max(0, free) for resource, free in board.free.items()})
        for index, piece in enumerate(board.pieces):
            self._freeable.update(dict(piece.holds))
            cohorts[piece.cohort][piece].append(index)
        for cohort, members in cohorts.items():
            self._add(cohort, members)
        for resource, terms in self._usage.items():
            self.program.at_most(terms, max(0, board.free.get(resource, 0)))
        self._spread()
        self._avoid()
        for names in board.together:
            self._share_a_host(names)

    def objectives(self) -> list[Terms]:
        shares: dict[int, float] = {}
        unevenness: dict[int, float] = {}
        for group, counts in self._counts.items():
            policy, everywhere, size = self.board.policies[group], counts.sound + counts.tolerated, self._size([group])
            shares |= share_cost(self.program, everywhere, policy.weights, (), size)
            if policy.name == "balance":
                unevenness |= unevenness_cost(self.program, everywhere, (), size)
        routes = {variable: cohort.routes[spot] for (cohort, spot), variable in self.arrivals.items()}
        places = {rank: place for place, rank in enumerate(sorted({route.rank for route in routes.values()})[::-1])}
        return [
            {variable: 1 for counts in self._counts.values() for _spot, variable in counts.tolerated},
            shares,
            unevenness,
            dict.fromkeys(routes, 1),
            {variable: 1 for variable, route in routes.items() if route.replaces},
            {variable: places[route.rank] for variable, route in routes.items() if places[route.rank]},
            self._crowding(),
        ]

    def _crowding(self) -> Terms:
        """Between equals, VMs go to the hosts with the most memory free, and a packed group to its own hosts."""
        packed = {name for name, policy in self.board.policies.items() if policy.name == "pack"}
        homes = {(piece.cohort.group, piece.spot.host) for piece in self.board.pieces}
        cost: dict[int, float] = {}
        others = []
        for (cohort, spot), variable in self.arrivals.items():
            if cohort.group not in packed:
                others.append((spot, variable))
            elif (cohort.group, spot.host) not in homes:
                cost[variable] = 1
        for host, variables in by_host(others).items():
            gigabytes = max(1.0, self.board.free.get(("memory", host), 0) / 1024)
            cost |= self.program.rising_cost(variables, len(self.board.pieces), partial(_nth_guest, gigabytes))
        return cost

    def _size(self, groups: Sequence[str]) -> int:
        return sum(piece.cohort.group in groups for piece in self.board.pieces)

    def _add(self, cohort: Cohort, members: dict[Piece, list[int]]) -> None:
        program, counts = self.program, self._counts[cohort.group]
        size, balance = sum(map(len, members.values())), dict[int, float]()
        for piece, alike in members.items():
            right = program.variable(len(alike) if piece.is_welcome else 0)
            tolerated, leaving = program.variable(len(alike)), program.variable(len(alike))
            program.exactly({right: 1, tolerated: 1, leaving: 1}, len(alike))
            counts.right.append((piece.spot, right))
            counts.tolerated.append((piece.spot, tolerated))
            self.departures[leaving], balance[leaving] = alike, -1
            for resource, amount in piece.holds:
                self._usage[resource][leaving] = -amount
        for spot, route in cohort.routes.items():
            room = (self._freeable[resource] // amount for resource, amount in route.uses)
            arriving = self.arrivals[cohort, spot] = program.variable(min(size, *room) if route.uses else size)
            counts.arriving.append((spot, arriving))
            balance[arriving] = 1
            for resource, amount in route.uses:
                self._usage[resource][arriving] = amount
        program.exactly(balance, 0)

    def _spread(self) -> None:
        def domain(spot: Spot) -> Hashable:
            return spot.domain

        for group, counts in self._counts.items():
            if (policy := self.board.policies[group]).name != "spread":
                continue
            tolerated, arriving = variables_by(counts.tolerated, domain), variables_by(counts.arriving, domain)
            for key, sound in variables_by(counts.sound, domain).items():
                self.program.at_most(dict.fromkeys(sound, 1), policy.most)
                if key in tolerated and key in arriving:  # No VM may join a crowd.
                    slack = self.program.ceiling(tolerated[key])
                    terms = {**dict.fromkeys(sound + tolerated[key], 1), self.program.any_of(arriving[key]): slack}
                    self.program.at_most(terms, policy.most + slack)

    def _avoid(self) -> None:
        for pair in self.board.apart:
            a, b = (self._counts.get(name, _Counts()) for name in pair)
            for first, second in ((a.sound, b.sound), (a.arriving, b.tolerated), (a.tolerated, b.arriving)):
                keep_apart(self.program, dict(zip(pair, (first, second), strict=True)), [pair])

    def _share_a_host(self, names: Sequence[str]) -> None:
        members = [self._counts[name] for name in names if name in self._counts]
        hosts = by_host([item for counts in members for item in counts.sound])
        self.program.at_most({self.program.any_of(variables): 1 for variables in hosts.values()}, 1)
        if names in self.board.intact_sets():  # It moves as one, or not at all.
            arriving = {variable: 1.0 for counts in members for _spot, variable in counts.arriving}
            self.program.exactly({**arriving, self.program.variable(1): -self._size(names)}, 0)
