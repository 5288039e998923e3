"""The rows by which an integer program keeps room for the VMs that the loss of a domain would take."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from .exact import Located, by_host, variables_by
from .problem import Resource
from .program import OutOfTime, Program, Terms
from .survival import Standing, Survival

Answer = TypeVar("Answer")

_MOST_VARIABLES_AT_ONCE = 3000


@dataclass(frozen=True)
class Scenarios:
    """Each loss gets a second placement of its own, for the lost VMs."""

    program: Program
    survival: Survival
    located: Mapping[str, Located]  # Of every VM, those that are there already too.
    usage: Mapping[Resource, Terms]  # Beyond what was in use when `survival` was stated.

    def add(self, domain: Hashable) -> None:
        program, survival = self.program, self.survival
        staying: dict[str, Located] = {}
        arriving: dict[str, Located] = {}
        taken: dict[Resource, dict[int, float]] = defaultdict(dict)
        for group, slots in survival.slots.items():
            located = self.located.get(group, ())
            staying[group] = [item for item in located if survival.domain_of(item[0]) != domain]
            lost = [variable for spot, variable in located if survival.domain_of(spot) == domain]
            if not (most := program.ceiling(lost)):
                continue
            arriving[group] = [(spot, program.variable(most)) for spot in slots if survival.domain_of(spot) != domain]
            program.exactly({**{variable: 1 for _spot, variable in arriving[group]}, **dict.fromkeys(lost, -1)}, 0)
            for spot, variable in arriving[group]:
                for resource, amount in slots[spot].uses:
                    taken[resource][variable] = amount
        for resource, terms in taken.items():
            program.at_most({**self.usage.get(resource, {}), **terms}, max(0, survival.rules.capacity[-1][resource]))
        self._spread(staying, arriving)
        self._avoid(staying, arriving)
        for names in survival.rules.together:
            hosts = by_host([item for name in names for item in arriving.get(name, ())])
            program.at_most({program.any_of(variables): 1 for variables in hosts.values()}, 1)

    def _spread(self, staying: Mapping[str, Located], arriving: Mapping[str, Located]) -> None:
        for group, most in self.survival.most.items():
            there = variables_by(staying[group], lambda spot: spot.domain)
            for key, variables in variables_by(arriving.get(group, ()), lambda spot: spot.domain).items():
                terms: dict[int, float] = dict.fromkeys([*variables, *there.get(key, ())], 1)
                # A domain may be too full already. Then it only takes no more.
                if slack := max(0, self.program.ceiling(there.get(key, ())) - most):
                    terms[self.program.any_of(variables)] = slack
                self.program.at_most(terms, most + slack)

    def _avoid(self, staying: Mapping[str, Located], arriving: Mapping[str, Located]) -> None:
        for pair in self.survival.rules.apart:
            for group, other in (pair, pair[::-1]):
                rivals = by_host([*staying.get(other, ()), *arriving.get(other, ())])
                for host, variables in by_host(arriving.get(group, ())).items():
                    if host in rivals:
                        self.program.at_most({self.program.any_of(item): 1 for item in (variables, rivals[host])}, 1)


def until_it_survives(
    rules: Mapping[int, Survival],
    search: Callable[[Collection[tuple[int, Hashable]]], Answer | None],
    standings_of: Callable[[Answer], Mapping[int, Standing]],
    deadline: float,
) -> Answer | None:
    """`search` keeps room for the losses that it is given, each a rule's key and a domain. Few of many matter."""
    spots = [(key, spot) for key, rule in rules.items() for slots in rule.slots.values() for spot in slots]
    every = {(key, domain): None for key, spot in spots if (domain := rules[key].domain_of(spot)) is not None}
    losses = every if len(every) * len(spots) <= _MOST_VARIABLES_AT_ONCE else {}
    while (answer := search(losses)) is not None:
        standings = standings_of(answer).items()
        if not (short := {(key, domain): None for key, item in standings for domain in item.short_of_room(deadline)}):
            return answer
        if short.keys() <= losses.keys():
            raise OutOfTime  # The rows let a near miss through, which decides nothing.
        losses |= short
    return None
