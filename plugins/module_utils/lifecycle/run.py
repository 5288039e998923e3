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
from ..errors import OneksError, Refused, Retry, UncertainWrite
from ..membership.owned import LOCK, OwnedObjects
from ..placement.verdict import Invalid
from ..waiter import Waiter
from .changes import Change, Step
from .lock import Lock

Found = TypeVar("Found")

MOST_RETRIES = 4


@dataclass(frozen=True)
class Work(Generic[Found]):
    """What one look at the cloud found, and what is to be done about it."""

    owned: OwnedObjects
    steps: Sequence[Step]
    found: Found


class _LookAgain(Exception):
    """All that has been read is in doubt: the lock has just been taken, or the cloud has not done as expected."""


@dataclass
class Run:
    options: Mapping[str, Any]
    check_mode: bool = False
    report: Callable[[str], None] = lambda _line: None
    excluded: set[int] = field(default_factory=set)  # Hosts that have let this run down.
    retries: list[str] = field(default_factory=list)
    changed_objects: OwnedObjects | None = None  # Set once a change has been attempted.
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

    def require_lock(self, owned: OwnedObjects) -> None:
        """Only for use within `settle`, which starts its look again if the lock had to be taken."""
        if self._lock is None:
            self._lock = Lock(owned)
            self._lock.acquire(self.waiter, self.options["lock_timeout"])
            self.client.before_write = self._lock.confirm
            raise _LookAgain

    def reconcile(self, look: Callable[[], Work[Found]]) -> Found:
        """Look, apply, and look again, until a look finds nothing to do. A run with nothing to do writes nothing."""
        attempts: Counter[tuple[Change, ...]] = Counter()
        while True:
            try:
                work = self._looked(look)
                if self.check_mode or not work.steps:
                    self.note(change for step in work.steps for change in step.changes)
                    return work.found
                changes = tuple(change for step in work.steps for change in step.changes)
                attempts[changes] += 1
                if attempts[changes] > MOST_RETRIES + 1:
                    raise OneksError(f"Something keeps undoing this run's work: {next(iter(changes), 'a wait')}.")
                self._apply(work)
            except _LookAgain:
                self._latest = None

    def close(self) -> None:
        if "client" in vars(self):
            self.client.before_write = None
            if self._lock:
                self._lock.release()
            self.client.close()

    def _looked(self, look: Callable[[], Work[Found]]) -> Work[Found]:
        had_looked = self._latest is not None
        try:
            work = look()
        except Invalid as refusal:
            if had_looked:  # Nothing is refused on the strength of what an earlier look read.
                raise _LookAgain from None
            # What another run has half done can make a sound deployment look unsound.
            if not self.check_mode and (context := refusal.verdict.context) and context.owned.documents(LOCK):
                self.require_lock(context.owned)
            raise
        if not self.check_mode and (work.steps or work.owned.documents(LOCK)):
            self.require_lock(work.owned)
        return work

    def _apply(self, work: Work[Found]) -> None:
        try:
            for step in work.steps:
                self.changed_objects = work.owned if step.changes else self.changed_objects
                self.note(step.changes)
                step.apply()
                if step.outdates_plan:
                    return
        except (Retry, Refused, UncertainWrite) as error:
            is_final = isinstance(error, Refused) and str(error) in self.retries
            if is_final or len(self.retries) == MOST_RETRIES:
                raise OneksError(str(error)) from None
            self.retries.append(str(error))
            self.excluded |= error.host_ids if isinstance(error, Retry) else set()
            self.report("The cloud has changed or refused. Planning again.")
            self.waiter.back_off(len(self.retries))
            raise _LookAgain from None
