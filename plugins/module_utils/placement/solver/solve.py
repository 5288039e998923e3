"""Finds an assignment whenever there is one: greedily if it can, by counting if there is none, else by search."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from .bounds import is_hopeless
from .costs import soft_cost
from .exact import exact
from .greedy import greedy
from .problem import SECOND, Assignment, Demand, Problem, Slot
from .program import OutOfTime

# Beyond this, a search for a better fit to the soft policies would cost more than it gives.
_MOST_SLOTS_TO_POLISH = 2000


def solve(problem: Problem, deadline: float) -> Assignment | None:
    """Raises OutOfTime where it cannot tell."""
    may_polish = sum(len(demand.slots) for demand in problem.demands) <= _MOST_SLOTS_TO_POLISH
    found = []
    for number, assignment in enumerate(_greedy_answers(problem)):
        if assignment is None:
            if number == 0 and is_hopeless(problem):
                return None
        elif not may_polish or all(_is_ideal(problem, demand, assignment[demand.group]) for demand in problem.demands):
            return assignment
        else:
            found.append(assignment)
    if not found:
        return exact(problem, deadline, may_polish)
    with suppress(OutOfTime):
        found += filter(None, [exact(problem, deadline, polish=True)])
    return min(found, key=lambda assignment: _cost(problem, assignment))


def is_feasible(problem: Problem, deadline: float) -> bool:
    answers = _greedy_answers(problem)
    if next(answers) is not None:
        return True
    if is_hopeless(problem):
        return False
    return any(answer is not None for answer in answers) or exact(problem, deadline, polish=False) is not None


def _greedy_answers(problem: Problem) -> Iterator[Assignment | None]:
    def ease(demand: Demand) -> tuple[int, ...]:
        strictness = {"together": 0, "spread": 1, "balance": 2, "pack": 3}.get(demand.policy, 4)
        return strictness, len(demand.slots), -demand.memory * demand.cpu

    def indifference(demand: Demand) -> int:
        """Workers that mind where they go choose before those that do not."""
        if demand.stages != SECOND:
            return 0
        return {"together": 1, "pack": 2, "spread": 3, "balance": 4}.get(demand.policy, 5)

    natural, hardest_first = sorted(problem.demands, key=indifference), sorted(problem.demands, key=ease)
    for order, snug in ((natural, False), (hardest_first, False), (hardest_first, True)):
        yield greedy(problem, order, snug)


def _group_cost(demand: Demand, slots: list[Slot]) -> tuple[float, int]:
    return soft_cost(demand.policy, demand.weights, demand.spots(slots))


def _cost(problem: Problem, assignment: Assignment) -> list[float]:
    costs = [_group_cost(demand, assignment[demand.group]) for demand in problem.demands]
    return [round(sum(column), 6) for column in zip(*costs, strict=True)]


def _is_ideal(problem: Problem, demand: Demand, slots: list[Slot]) -> bool:
    """Whether the group meets its soft policy as well as it could with the cloud to itself."""
    if not demand.weights:
        held = Counter(spot.domain for spot in demand.spots(slots))
        is_level = max(held.values()) - min(held[slot.spot.domain] for slot in demand.slots) <= 1
        if demand.policy not in ("balance", "pack") or (demand.policy == "balance" and is_level):
            return True
    alone = greedy(problem.only([demand.group]), [demand])
    return alone is None or _group_cost(demand, slots) <= _group_cost(demand, alone[demand.group])
