"""Finds an assignment that survives the loss of any one domain, whenever there is one."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, islice

from .exact import Located, exact
from .problem import Assignment, Demand, Problem, Resource
from .program import Program
from .scenarios import Scenarios, until_it_survives
from .solve import is_small, solve
from .survival import Failure, Member, Standing, Survival, first_of_each

_MOST_DOMAINS_TO_TRY = 8


@dataclass(frozen=True)
class Attempt:
    """With failures, no assignment survives, and this one shows why."""

    assignment: Assignment
    standing: Standing
    failures: Sequence[Failure]  # One domain for each thing that is short.


@dataclass(frozen=True)
class SurvivingSolver:
    problem: Problem
    survival: Survival
    existing: Sequence[Member]
    deadline: float

    def attempt(self) -> Attempt | None:
        """None where the VMs do not fit at all. Raises OutOfTime where it cannot tell."""
        groups = list(self.survival.may_lose)
        choices = (chosen for count in range(len(groups), -1, -1) for chosen in combinations(groups, count))
        for limited in map(self._limited, choices):
            if (assignment := solve(limited, self.deadline)) is not None:
                return self._with_room(limited, assignment)
        return None

    def standing(self, assignment: Assignment) -> Standing:
        slots = self.survival.slots
        new = [Member(g, s.spot, slots[g][s.spot].uses) for g, some in assignment.items() if g in slots for s in some]
        used: Counter[Resource] = Counter()
        for member in new:
            used.update(dict(member.holds))
        return Standing(self.survival, [*self.existing, *new], used)

    def _with_room(self, limited: Problem, assignment: Assignment) -> Attempt:
        standing = self.standing(assignment)
        crowded = first_of_each(self.survival.excess(standing.members))
        failing = list(islice(standing.short_of_room(self.deadline), _MOST_DOMAINS_TO_TRY))
        if (needed := next((domain for domain in failing if self._is_needed(domain, standing)), None)) is not None:
            return Attempt(assignment, standing, [*crowded, Failure(needed, None)])
        if crowded or not failing:
            return Attempt(assignment, standing, crowded)
        short = failing[0]
        better = self._with_spare_domains(limited, short)
        if better is None:
            search = partial(self._search, limited)
            better = until_it_survives({0: self.survival}, search, lambda new: {0: self.standing(new)}, self.deadline)
        if better is None:
            return Attempt(assignment, standing, [Failure(short, None)])
        return Attempt(better, self.standing(better), [])

    def _is_needed(self, domain: Hashable, standing: Standing) -> bool:
        """Where even a fresh start without the domain would not fit, no placement can help."""
        is_inside, new = standing.inside(domain), standing.members[len(self.existing) :]
        lost = [member for member in self.existing if is_inside(member.spot)]
        return not standing.has_room([*new, *lost], is_inside, self.deadline)

    def _limited(self, groups: Collection[str]) -> Problem:
        """With no more of these groups in a domain than they may lose."""
        domain_of, held = self.survival.domain_of, Counter[Resource]()
        held.update(("survive", member.group, domain_of(member.spot)) for member in self.existing)
        limits: dict[Resource, int] = {}

        def limited(demand: Demand) -> Demand:
            seats = [("survive", demand.group, domain_of(slot.spot)) for slot in demand.slots]
            limits.update({seat: self.survival.may_lose[demand.group] - held[seat] for seat in seats})
            open_slots = ((slot, seat) for slot, seat in zip(demand.slots, seats, strict=True) if limits[seat] > 0)
            return replace(demand, slots=[slot._replace(uses=(*slot.uses, (seat, 1))) for slot, seat in open_slots])

        demands = [limited(demand) if demand.group in groups else demand for demand in self.problem.demands]
        return replace(self.problem, demands=demands, capacity=[{**stage, **limits} for stage in self.problem.capacity])

    def _with_spare_domains(self, problem: Problem, short: Hashable) -> Assignment | None:
        """A domain that is left empty can stand in for any that is like it."""
        for _try in range(_MOST_DOMAINS_TO_TRY):
            demands = [
                replace(demand, slots=[slot for slot in demand.slots if self.survival.domain_of(slot.spot) != short])
                for demand in problem.demands
            ]
            if demands == problem.demands:
                return None
            problem = replace(problem, demands=demands)
            if (assignment := solve(problem, self.deadline)) is None:
                return None
            if (short := next(self.standing(assignment).short_of_room(self.deadline), None)) is None:
                return assignment
        return None

    def _search(self, problem: Problem, losses: Collection[tuple[int, Hashable]]) -> Assignment | None:
        def keep_room(program: Program, new: Mapping[str, Located]) -> None:
            located = {group: list(new.get(group, ())) for group in self.survival.slots}
            usage: dict[Resource, dict[int, float]] = defaultdict(dict)
            for group, slots in self.survival.slots.items():
                for spot, variable in located[group]:
                    for resource, amount in slots[spot].uses:
                        usage[resource][variable] = amount
            for (group, spot), count in Counter((member.group, member.spot) for member in self.existing).items():
                located[group].append((spot, variable := program.variable(count)))
                program.exactly({variable: 1}, count)
            scenarios = Scenarios(program, self.survival, located, usage)
            for _key, domain in losses:
                scenarios.add(domain)

        return exact(problem, self.deadline, is_small(problem), more_rules=keep_room) if problem.demands else None
