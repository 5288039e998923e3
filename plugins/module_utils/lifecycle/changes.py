"""The difference between the plan and the cloud. Check mode is this list, unapplied."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Change:
    action: str
    kind: str
    name: str
    detail: str = ""

    @property
    def key(self) -> tuple[str, str, str]:
        return self.action, self.kind, self.name

    def __str__(self) -> str:
        return f"{self.action} {self.kind} {self.name}{self.detail and f': {self.detail}'}"


@dataclass(frozen=True)
class Step:
    """Changes that are applied together. A step with none only waits, reads a guest, or keeps the books."""

    changes: Sequence[Change]
    apply: Callable[[], object]
    outdates_plan: bool = False  # The steps after it must be worked out again.
    ages_plan: bool = False  # So they must, unless the look that they come from was only a moment ago.
