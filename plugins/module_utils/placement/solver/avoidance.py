"""Groups that avoid each other compete for whole hosts. This divides the hosts among them, and may miss a fit."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from .problem import Spot

Pairs = Iterable[tuple[str, str]]


def avoided_by_group(apart: Pairs) -> dict[str, set[str]]:
    avoided: dict[str, set[str]] = defaultdict(set)
    for a, b in apart:
        avoided[a].add(b)
        avoided[b].add(a)
    return avoided


def cliques(apart: Sequence[tuple[str, str]]) -> Iterator[list[str]]:
    """Sets in which each group avoids all the others. Every pair is in at least one."""
    avoided, covered = avoided_by_group(apart), defaultdict[str, set[str]](set)
    for a, b in apart:
        if b in covered[a]:
            continue
        clique = [a, b]
        for other in sorted(avoided[a] & avoided[b]):
            if avoided[other].issuperset(clique):
                clique.append(other)
        for group in clique:
            covered[group].update(clique)
        yield clique


@dataclass(frozen=True)
class HostRequest:
    group: str
    count: int
    policy: str
    rooms: Mapping[Spot, int]  # How many of its VMs would fit, at one spot for each host.
    most_per_domain: int
    running: Mapping[int, int] = field(default_factory=dict)  # Its VMs on each host, which had better stay.
    pinned: frozenset[int] = frozenset()  # Hosts that its VMs cannot leave.


def divide_hosts(requests: Sequence[HostRequest], apart: Pairs) -> dict[str, set[int]]:
    """The hosts that each group may use. Whichever group is worst off takes the next."""
    avoided = avoided_by_group(apart)
    users: dict[int, set[str]] = defaultdict(set)
    residents: dict[int, set[str]] = defaultdict(set)
    for request in requests:
        for host in request.pinned:
            users[host].add(request.group)
        for host in request.running:
            residents[host].add(request.group)
    shares = [_Share(request, avoided[request.group], residents) for request in requests]
    waiting = [(share.need(), number) for number, share in enumerate(shares)]
    heapq.heapify(waiting)
    while waiting:
        _need, number = heapq.heappop(waiting)
        if shares[number].take_next(users):
            heapq.heappush(waiting, (shares[number].need(), number))
    return {share.request.group: share.hosts for share in shares}


class _Share:
    """The hosts that one group has been given so far."""

    def __init__(self, request: HostRequest, avoided: set[str], residents: Mapping[int, set[str]]) -> None:
        self.request, self.hosts, self._avoided = request, set(request.pinned), avoided
        self._contested = {spot.host for spot in request.rooms if not avoided.isdisjoint(residents.get(spot.host, ()))}
        self._room_in: Counter[Hashable] = Counter()
        self._room = 0
        self._most_domains = min(request.count, len({spot.domain for spot in request.rooms}))
        self._wishes = iter(self._best_first())

    def need(self) -> tuple[bool, float, float]:
        """Lowest first: room for every VM, then a further domain to balance over, then room to spare."""
        covered = self._room / self.request.count
        return (True, -self._gain(), covered) if covered >= 1 else (False, 0, covered)

    def take_next(self, users: dict[int, set[str]]) -> bool:
        request = self.request
        is_content = self._room >= request.count and not self._gain()
        for spot in self._wishes:
            evicts = spot.host in self._contested and spot.host not in request.running
            if self._avoided.isdisjoint(users[spot.host]) and not (is_content and evicts):
                users[spot.host].add(request.group)
                self.hosts.add(spot.host)
                added = min(request.rooms[spot], request.most_per_domain - self._room_in[spot.domain])
                self._room_in[spot.domain] += added
                self._room += added
                return True
        return False

    def _gain(self) -> float:
        """By how much one more domain would lower the sum of the squares of the VMs in each."""
        domains = len(self._room_in)
        if self.request.policy != "balance" or domains >= self._most_domains:
            return 0
        return self.request.count**2 / (domains * (domains + 1))

    def _best_first(self) -> list[Spot]:
        request = self.request

        def liking(spot: Spot) -> tuple[int, ...]:
            is_contested, running = spot.host in self._contested, request.running.get(spot.host, 0)
            return spot.host not in request.pinned, -running, is_contested, -request.rooms[spot]

        spots = sorted((spot for spot, room in request.rooms.items() if room), key=liking)
        if request.policy not in ("spread", "balance"):
            return spots
        seen: Counter[Hashable] = Counter()
        turn = {}
        for spot in spots:
            turn[spot] = seen[spot.domain]
            seen[spot.domain] += 1
        return sorted(spots, key=turn.__getitem__)
