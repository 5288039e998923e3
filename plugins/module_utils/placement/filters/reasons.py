"""Why a host cannot take a VM, in a form that can be said of one host or summed up over many."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

_PLURALS = {"is": "are", "has": "have", "does": "do"}


@dataclass(frozen=True)
class Reason:
    phrase: str  # What follows "Host": "lacks memory".
    needed: int = 0
    free: int = 0
    unit: Callable[[float], str] | None = None

    def __str__(self) -> str:
        return f"Host {self.phrase}{self._figures('', self.free)}."

    def for_many(self, count: int, most_free: int) -> str:
        verb, _space, rest = self.phrase.partition(" ")
        if count == 1:
            return f"1 {self.phrase}{self._figures('', most_free)}"
        return f"{count} {_PLURALS.get(verb, verb.removesuffix('s'))} {rest}{self._figures('at most ', most_free)}"

    def _figures(self, bound: str, free: int) -> str:
        return f" ({self.unit(self.needed)} needed, {bound}{self.unit(max(free, 0))} free)" if self.unit else ""


def summed_up(reasons: Iterable[Reason]) -> str:
    """Such as "3 lack memory (8 GB needed, at most 5 GB free), 1 is disabled"."""
    alike = defaultdict(list)
    for reason in reasons:
        alike[reason.phrase].append(reason)
    commonest_first = sorted(alike.values(), key=len, reverse=True)
    return ", ".join(same[0].for_many(len(same), max(item.free for item in same)) for same in commonest_first)
