"""The moves that mend a board, in an order in which each has room and breaks no hard rule."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from itertools import islice

from ..solver.costs import next_share_cost
from ..solver.problem import Spot
from .board import Board, Cohort, Cost, Layout, Relocation
from .goal import Goal, find_goal

# Counts and not seconds, so that a slow machine finds the same moves.
_MOST_DETOURS_TO_TRY = 200
_MOST_SEARCH_WORK = 300_000


def find_steps(board: Board, most_moves: int | None, deadline: float) -> list[Relocation]:
    """Steps are returned only if they leave the board better than it is, so repeating this always comes to an end."""
    if most_moves == 0 or _is_at_rest(board):
        return []
    goal = find_goal(board, most_moves, deadline)
    ordered = _in_order(board, goal)
    options = [[], ordered[:most_moves]]
    if len(ordered) != len(goal.leavers) or {step.piece for step in ordered} != set(goal.leavers):
        # VMs are in each other's way. A search finds the shortest way round, if the board is small.
        ideal = Layout(board, _pairs(board, goal)).cost()
        options += [ordered[:count] for count in range(min(len(ordered), most_moves or len(ordered)))]
        options.append(_searched(board, ideal, most_moves))
    return min(options, key=lambda steps: (Layout(board, steps).cost(), len(steps)))


def _is_at_rest(board: Board) -> bool:
    """Spares the usual run the solver."""
    if Layout(board).cost()[1]:
        return False
    for cohort in {piece.cohort for piece in board.pieces if piece.cohort.routes}:
        policy = board.policies[cohort.group]
        spots = [piece.spot for piece in board.pieces if piece.cohort.group == cohort.group]
        domains, clusters = Counter(spot.domain for spot in spots), Counter(spot.cluster for spot in spots)
        if policy.name == "balance" and max(domains.values()) - min(domains[s.domain] for s in cohort.routes) > 1:
            return False
        if policy.weights:
            dearest = max(next_share_cost(held - 1, policy.weights[cluster]) for cluster, held in clusters.items())
            if any(next_share_cost(clusters[s.cluster], policy.weights[s.cluster]) < dearest for s in cohort.routes):
                return False
    return True


def _pairs(board: Board, goal: Goal) -> list[Relocation]:
    spots = {cohort: iter(arrivals) for cohort, arrivals in goal.arrivals.items()}
    return [Relocation(index, next(spots[board.pieces[index].cohort])) for index in goal.leavers]


def _in_order(board: Board, goal: Goal) -> list[Relocation]:
    """As many of the goal's moves as can be made, with a detour wherever one frees the way."""
    layout, arrivals = Layout(board), {cohort: list(spots) for cohort, spots in goal.arrivals.items()}
    sets = {name: number for number, names in enumerate(board.together) for name in names}
    pending = sorted(goal.leavers, key=lambda index: (sets.get(board.pieces[index].cohort.group, -1), index))
    detoured: set[int] = set()
    while pending:
        if step := next(_open_steps(layout, pending, arrivals), None):
            pending.remove(step.piece)
            arrivals[board.pieces[step.piece].cohort].remove(step.spot)
        else:
            free = [
                index for index in pending if index not in detoured and board.pieces[index].cohort.group not in sets
            ]
            detours = islice(_all_steps(layout, free), _MOST_DETOURS_TO_TRY)
            helpful = (s for s in detours if any(_open_steps(Layout(board, [*layout.steps, s]), pending, arrivals)))
            if (step := next(helpful, None)) is None:
                break
            detoured.add(step.piece)
        layout.take(step)
    return layout.steps


def _open_steps(layout: Layout, pending: Sequence[int], arrivals: dict[Cohort, list[Spot]]) -> Iterator[Relocation]:
    steps = (Relocation(index, spot) for index in pending for spot in arrivals[layout.pieces[index].cohort])
    return filter(layout.admits, steps)


def _all_steps(layout: Layout, pieces: Sequence[int]) -> Iterator[Relocation]:
    return filter(
        layout.admits, (Relocation(index, spot) for index in pieces for spot in layout.pieces[index].cohort.routes)
    )


def _searched(board: Board, ideal: Cost, most_moves: int | None) -> list[Relocation]:
    """Breadth first, so the first way to a layout is the shortest."""
    best, best_cost = list[Relocation](), Layout(board).cost()
    queue, seen = deque([best]), {_key(Layout(board))}
    work = 0
    while queue and best_cost > ideal:
        steps = queue.popleft()
        for step in _all_steps(Layout(board, steps), range(len(board.pieces))):
            if (work := work + len(board.pieces)) > _MOST_SEARCH_WORK:
                return best
            layout = Layout(board, [*steps, step])
            if (key := _key(layout)) in seen:
                continue
            seen.add(key)
            if (cost := layout.cost()) < best_cost:
                best, best_cost = layout.steps, cost
            if len(layout.steps) != most_moves:
                queue.append(layout.steps)
    return best


def _key(layout: Layout) -> frozenset[object]:
    return frozenset(Counter(layout.pieces).items())
