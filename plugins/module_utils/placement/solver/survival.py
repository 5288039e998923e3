"""Whether a placement outlives the loss of each fault domain, as numbers."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from .avoidance import avoided_by_group
from .problem import Problem, Resource, Slot, Spot, Uses
from .solve import is_feasible

SpotTest = Callable[[Spot], bool]


class Member(NamedTuple):
    group: str
    spot: Spot
    holds: Uses  # What its loss gives back.


class Failure(NamedTuple):
    domain: Hashable
    group: str | None  # The group of which too few would be left. None where the lost VMs would find no room.


def first_of_each(failures: Iterable[Failure]) -> list[Failure]:
    """One domain for each thing that is short. Room comes last and is slow to judge, so its first ends the list."""
    found: dict[str | None, Failure] = {}
    for failure in failures:
        found.setdefault(failure.group, failure)
        if failure.group is None:
            break
    return list(found.values())


@dataclass(frozen=True)
class Survival:
    """After the loss of any one domain, enough of some groups is left, and each lost VM has another place."""

    rules: Problem  # With every slot that a group's filters allow, and what is free now. Its counts mean nothing.
    most: Mapping[str, int]  # In one of its own domains, for each group under policy spread.
    may_lose: Mapping[str, int]  # Of the groups that must go on working.
    domain_of: Callable[[Spot], Hashable]  # None for a spot that is in no domain.

    @cached_property
    def slots(self) -> Mapping[str, Mapping[Spot, Slot]]:
        """Without their share of a spread, which `most` stands for."""
        return {d.group: {slot.spot: slot.without("spread") for slot in d.slots} for d in self.rules.demands}

    def renamed(self, name_of: Callable[[str], str]) -> Survival:
        """For a problem that has the groups of several deployments."""

        def slot_of(slot: Slot) -> Slot:
            uses = (((r[0], name_of(str(r[1])), r[2]) if r[0] == "spread" else r, n) for r, n in slot.uses)
            return slot._replace(uses=tuple(uses))

        rules = replace(
            self.rules,
            demands=[replace(d, group=name_of(d.group), slots=list(map(slot_of, d.slots))) for d in self.rules.demands],
            together=[list(map(name_of, names)) for names in self.rules.together],
            apart=[(name_of(a), name_of(b)) for a, b in self.rules.apart],
        )
        most, may_lose = ({name_of(g): n for g, n in counts.items()} for counts in (self.most, self.may_lose))
        return Survival(rules, most, may_lose, self.domain_of)

    def excess(self, members: Collection[Member]) -> Counter[Failure]:
        """How many VMs each domain holds beyond those that their group may lose."""
        held = Counter(Failure(self.domain_of(m.spot), m.group) for m in members if m.group in self.may_lose)
        counted = (item for item in held if item.domain is not None)
        return +Counter({item: held[item] - self.may_lose[str(item.group)] for item in counted})


class Standing:
    """One placement, ready to be asked about many losses. `used` is what has been taken since `survival` was stated."""

    def __init__(self, survival: Survival, members: Sequence[Member], used: Mapping[Any, int] | None = None) -> None:
        self.survival, self.members = survival, members
        self._avoided = avoided_by_group(survival.rules.apart)
        self._free: dict[Resource, int] = defaultdict(int, survival.rules.capacity[-1])
        for resource, amount in (used or {}).items():
            self._free[resource] -= amount
        for group, most in survival.most.items():
            self._free |= {("spread", group, spot.domain): most for spot in survival.slots[group]}
        for member in members:
            self._free["spread", member.group, member.spot.domain] -= 1
        self._on_host = Counter((member.group, member.spot.host) for member in members)
        self._likely: dict[str, list[Slot]] = {}

    @cached_property
    def by_domain(self) -> Mapping[Hashable, list[Member]]:
        """The fullest first, since it is the likeliest to fail."""
        held = defaultdict(list)
        for member in self.members:
            held[self.survival.domain_of(member.spot)].append(member)
        held.pop(None, None)
        return dict(sorted(held.items(), key=lambda item: (-len(item[1]), str(item[0]))))

    def failures(self, deadline: float) -> Iterator[Failure]:
        yield from self.survival.excess(self.members)
        yield from (Failure(domain, None) for domain in self.short_of_room(deadline))

    def short_of_room(self, deadline: float) -> Iterator[Hashable]:
        return (item for item, lost in self.by_domain.items() if not self.has_room(lost, self.inside(item), deadline))

    def inside(self, domain: Hashable) -> SpotTest:
        return lambda spot: self.survival.domain_of(spot) == domain

    def has_room(self, lost: Sequence[Member], is_closed: SpotTest, deadline: float) -> bool:
        """Raises OutOfTime where it cannot tell."""
        return self._fit_at_once(lost, is_closed) or is_feasible(self.recovery(lost, is_closed), deadline)

    def recovery(self, lost: Sequence[Member], is_closed: SpotTest) -> Problem:
        """To place the lost VMs again, while the others stay where they are."""
        rules, counts = self.survival.rules, Counter(member.group for member in lost)
        on_host = self._on_host - Counter((member.group, member.spot.host) for member in lost)
        free = self._free | {resource: self._free[resource] + n for resource, n in self._given_back(lost).items()}
        demands = []
        for demand in (demand for demand in rules.demands if counts[demand.group]):
            companions = next((names for names in rules.together if demand.group in names), ())
            homes = {host for group, host in on_host if group in companions}
            closed = {host for group, host in on_host if group in self._avoided[demand.group]}
            slots = [slot for slot in demand.slots if not is_closed(slot.spot) and slot.spot.host not in closed]
            slots = [slot for slot in slots if not homes or slot.spot.host in homes]
            demands.append(replace(demand, count=counts[demand.group], slots=slots))
        return replace(rules, demands=demands, capacity=[free, free])

    def _given_back(self, lost: Sequence[Member]) -> Counter[Resource]:
        freed: Counter[Resource] = Counter(("spread", member.group, member.spot.domain) for member in lost)
        for member in lost:
            freed.update(dict(member.holds))
        return freed

    def _fit_at_once(self, lost: Sequence[Member], is_closed: SpotTest) -> bool:
        """First fit. It settles most losses after a look at a few hosts, however many there are."""
        change, arrived = self._given_back(lost), set[tuple[str, int]]()
        for group, count in Counter(member.group for member in lost).items():
            if any(group in names for names in self.survival.rules.together):
                return False
            for slot in self._likely_slots(group):
                if is_closed(slot.spot) or any((other, slot.spot.host) in arrived for other in self._avoided[group]):
                    continue
                room = min([count, *((self._free[item] + change[item]) // amount for item, amount in slot.uses)])
                if room > 0:
                    change.subtract({item: amount * room for item, amount in slot.uses})
                    arrived.add((group, slot.spot.host))
                    if not (count := count - room):
                        break
            if count:
                return False
        return True

    def _likely_slots(self, group: str) -> list[Slot]:
        """Those that no rival closes. The full ones come last."""
        if group not in self._likely:
            demand = next(demand for demand in self.survival.rules.demands if demand.group == group)
            slots = (s for s in demand.slots if not any(self._on_host[g, s.spot.host] for g in self._avoided[group]))
            self._likely[group] = sorted(slots, key=lambda s: any(self._free[item] < n for item, n in s.uses))
        return self._likely[group]
