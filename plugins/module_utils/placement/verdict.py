"""The outcome of planning."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field

from ..cloud.hosts import Cluster
from ..cloud.vms import Vm
from ..errors import OneksError
from ..findings import Findings
from ..spec.model import Group
from .diagnosis import Shortfall
from .openings import Openings
from .roster import Roster
from .solver.problem import Spot
from .survey import Survey


@dataclass(frozen=True)
class Intent:
    """What the caller is about to do, as far as that changes the plan."""

    building: Collection[str] | None = None
    remove_strays: bool = False
    shunned: Collection[int] = ()
    explain: bool = False
    seconds: float = 30


@dataclass(frozen=True)
class PlannedVm:
    name: str
    group: Group
    index: int | None
    spot: Spot | None  # None for a VM that exists and is on no host.
    existing: Vm | None = None

    @property
    def needs_a_host(self) -> bool:
        return self.existing is None or self.existing.is_waiting


@dataclass(frozen=True)
class Plan:
    survey: Survey
    roster: Roster
    vms: list[PlannedVm]


@dataclass(frozen=True)
class Contender:
    cluster: Cluster
    is_chosen: bool
    reason: str


@dataclass
class Verdict:
    findings: Findings
    survey: Survey | None = None
    plan: Plan | None = None  # Set only where there is no error.
    is_undecided: bool = False
    openings: dict[str, Openings] = field(default_factory=dict)
    shortfalls: list[Shortfall] = field(default_factory=list)
    contenders: list[Contender] = field(default_factory=list)


class Invalid(OneksError):
    """Work was asked for that the verdict does not allow."""

    def __init__(self, verdict: Verdict) -> None:
        super().__init__(" ".join(f"{error.message} {error.hint}" for error in verdict.findings.errors))
        self.verdict = verdict
