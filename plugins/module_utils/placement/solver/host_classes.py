"""`avoid` as a small integer program that counts the hosts of each class, and does not tell them apart.

A search host by host tries every order of equal hosts before it can say no. This one leaves out the limits that
several hosts share, so its "no" is a proof, and its "yes" is a division of the hosts that is worth a try.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from .avoidance import avoided_by_group
from .bounds import rooms_by_host
from .problem import BOTH, Demand, Ledger, Problem
from .program import Program

_MOST_MIXES = 200


def divide_by_class(problem: Problem, deadline: float) -> dict[str, set[int]] | None:
    """The hosts that each group may use. None proves that nothing fits, and no groups that it cannot tell."""
    demands = [demand for demand in problem.demands if all(slot.spot.host >= 0 for slot in demand.slots)]
    mixes = list(islice(_mixes([], demands, [], avoided_by_group(problem.apart)), _MOST_MIXES + 1))
    if not 1 < len(mixes) <= _MOST_MIXES:
        return {}
    ledger, program = Ledger(problem.capacity), Program()
    rooms = {demand.group: rooms_by_host(demand, ledger) for demand in demands}
    classes: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for host in sorted({host for of_group in rooms.values() for host in of_group}):
        classes[tuple(of_group.get(host, 0) for of_group in rooms.values())].append(host)
    placed: dict[str, dict[int, float]] = defaultdict(dict)
    given = {}
    for key, hosts in classes.items():
        given[key] = [program.variable(len(hosts)) for _mix in mixes]
        program.exactly(dict.fromkeys(given[key], 1), len(hosts))
        for mix, host_count in zip(mixes, given[key], strict=True):
            vm_counts = [program.variable(demand.count) for demand in mix]
            for demand, vm_count in zip(mix, vm_counts, strict=True):
                program.at_most({vm_count: 1, host_count: -rooms[demand.group].get(hosts[0], 0)}, 0)
                placed[demand.group][vm_count] = 1
            for stage in BOTH:
                for kind in ("cpu", "memory"):
                    most = max(0, *(problem.capacity[stage][kind, host] for host in hosts))
                    used = {n: getattr(d, kind) for d, n in zip(mix, vm_counts, strict=True) if stage in d.stages}
                    program.at_most({**used, host_count: -most}, 0)
    for demand in demands:
        program.exactly(placed[demand.group], demand.count)
    if (values := program.minimise([], deadline)) is None:
        return None
    allowed: dict[str, set[int]] = {demand.group: set() for demand in demands}
    for key, hosts in classes.items():
        remaining = iter(hosts)
        for mix, host_count in zip(mixes, given[key], strict=True):
            chosen = list(islice(remaining, values[host_count]))
            for demand in mix:
                allowed[demand.group].update(chosen)
    return allowed


def _mixes(
    chosen: list[Demand], open_to: Sequence[Demand], passed: Sequence[Demand], avoided: Mapping[str, set[str]]
) -> Iterator[list[Demand]]:
    """Each set of groups that may share a host, and that no other could join: Bron and Kerbosch's method."""
    if not open_to and not passed:
        yield chosen
        return
    pivot = min([*open_to, *passed], key=lambda demand: len(avoided[demand.group])).group
    for demand in [item for item in open_to if item.group == pivot or item.group in avoided[pivot]]:
        open_to = [item for item in open_to if item is not demand]
        rest, earlier = ([d for d in some if d.group not in avoided[demand.group]] for some in (open_to, passed))
        yield from _mixes([*chosen, demand], rest, earlier, avoided)
        passed = [*passed, demand]
