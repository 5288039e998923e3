"""One call of a module: its connection, its lock, and the loop that applies steps until none is left."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, TypeVar

from ..cloud.client import Client
from ..cloud.connection import Connection
from ..cloud.snapshot import Snapshot
from ..errors import OneksError, Refused, Setback, UncertainWrite
from ..placement.estate import LOCK, Estate
from ..placement.verdict import Invalid
from ..waiter import Waiter
from .changes import Change, Step
from .lock import Lock

Found = TypeVar("Found")

MOST_SETBACKS = 4


@dataclass(frozen=True)
class Agenda(Generic[Found]):
    """What one look at the cloud found, and what is to be done about it."""

    estate: Estate
    steps: Sequence[Step]
    found: Found


class _LookAgain(Exception):
    """All that has been read is in doubt: the lock has just been taken, or the cloud has not done as expected."""


@dataclass
class Run:
    options: Mapping[str, Any]
    check_mode: bool = False
    report: Callable[[str], None] = lambda _line: None
    shunned: set[int] = field(default_factory=set)  # Hosts that have let this run down.
    setbacks: list[str] = field(default_factory=list)
    changed_estate: Estate | None = None  # Set once a change has been attempted.
    _changes: dict[tuple[str, str, str], Change] = field(default_factory=dict)
    _lock: Lock | None = None
    _latest: Snapshot | None = None

    @cached_property
    def client(self) -> Client:
        return Client(Connection.from_options(self.options))

    @cached_property
    def waiter(self) -> Waiter:
        return Waiter(self.options["wait_timeout"], self.report)

    @property
    def changes(self) -> list[Change]:
        return list(self._changes.values())

    def look(self) -> Snapshot:
        self._latest = Snapshot(self.client, self._latest)
        return self._latest

    def note(self, changes: Iterable[Change]) -> None:
        self._changes |= {(change.action, change.kind, change.name): change for change in changes}

    def require_lock(self, estate: Estate) -> None:
        """Only for use within `settle`, which starts its look again if the lock had to be taken."""
        if self._lock is None:
            self._lock = Lock(estate)
            self._lock.acquire(self.waiter, self.options["lock_timeout"])
            self.client.before_write = self._lock.confirm
            raise _LookAgain

    def settle(self, look: Callable[[], Agenda[Found]]) -> Found:
        """Look, apply, and look again, until a look finds nothing to do. A run with nothing to do writes nothing."""
        attempts: Counter[tuple[Change, ...]] = Counter()
        while True:
            try:
                agenda = self._looked(look)
                if self.check_mode or not agenda.steps:
                    self.note(change for step in agenda.steps for change in step.changes)
                    return agenda.found
                changes = tuple(change for step in agenda.steps for change in step.changes)
                attempts[changes] += 1
                if attempts[changes] > MOST_SETBACKS + 1:
                    raise OneksError(f"Something keeps undoing this run's work: {next(iter(changes), 'a wait')}.")
                self._apply(agenda)
            except _LookAgain:
                self._latest = None

    def close(self) -> None:
        if "client" in vars(self):
            self.client.before_write = None
            if self._lock:
                self._lock.release()
            self.client.close()

    def _looked(self, look: Callable[[], Agenda[Found]]) -> Agenda[Found]:
        had_looked = self._latest is not None
        try:
            agenda = look()
        except Invalid as refusal:
            if had_looked:  # Nothing is refused on the strength of what an earlier look read.
                raise _LookAgain from None
            # What another run has half done can make a sound deployment look unsound.
            if not self.check_mode and (survey := refusal.verdict.survey) and survey.estate.documents(LOCK):
                self.require_lock(survey.estate)
            raise
        if not self.check_mode and (agenda.steps or agenda.estate.documents(LOCK)):
            self.require_lock(agenda.estate)
        return agenda

    def _apply(self, agenda: Agenda[Found]) -> None:
        try:
            for step in agenda.steps:
                self.changed_estate = agenda.estate if step.changes else self.changed_estate
                self.note(step.changes)
                step.apply()
                if step.outdates_plan:
                    return
        except (Setback, Refused, UncertainWrite) as error:
            is_final = isinstance(error, Refused) and str(error) in self.setbacks
            if is_final or len(self.setbacks) == MOST_SETBACKS:
                raise OneksError(str(error)) from None
            self.setbacks.append(str(error))
            self.shunned |= error.host_ids if isinstance(error, Setback) else set()
            self.report("The cloud has changed or refused. Planning again.")
            self.waiter.back_off(len(self.setbacks))
            raise _LookAgain from None
