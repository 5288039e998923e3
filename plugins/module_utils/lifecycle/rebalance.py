"""Makes the moves that restore the policy."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import partial

from ..cloud.snapshot import read_vms
from ..errors import OneksError, Refused, Retry
from ..placement.existing.members import Members, find_members
from ..placement.expressions.globs import matcher
from ..placement.rebalance.moves import Move, MovePlan, Request, plan_moves
from ..placement.resolve.context import Context
from ..spec.model import CONTROL_PLANE, ROUTER
from ..wording import did_you_mean
from .blueprint import target_at
from .changes import Change, Step
from .imports import import_steps
from .messages import reason_of
from .policy import policy_steps
from .replacement import Replacer
from .router import router_steps
from .run import Work


@dataclass
class Rebalance:
    replacer: Replacer
    evacuate: Collection[str]
    presumed_dead: Collection[str]
    may_replace: bool
    most_moves: int | None
    made: list[tuple[Context, Move]] = field(default_factory=list)
    _unmigratable: set[int] = field(default_factory=set)

    def reconcile(self) -> tuple[Context, MovePlan]:
        context, move_plan = self.replacer.provisioner.run.reconcile(self._look)
        self.made += [(context, move) for move in move_plan.moves]  # In check mode, those that would be made.
        return context, move_plan

    def _look(self) -> Work[tuple[Context, MovePlan]]:
        provisioner, context = self.replacer.provisioner, self.replacer.context()
        run, members = provisioner.run, find_members(context)
        resuming = list(self.replacer.resuming_steps(context))
        if resuming and not run.check_mode:
            return Work(context.owned, resuming, (context, MovePlan([], [], frozenset())))
        request = Request(
            healthy=provisioner.healthy(context, members.kept[CONTROL_PLANE]),
            may_replace=self.may_replace,
            evacuate=_host_ids(context, self.evacuate),
            presumed_dead=self.presumed_dead,
            unmigratable=self._unmigratable,
            excluded=run.excluded,
            most_moves=None if self.most_moves is None else self.most_moves - len(self.made),
        )
        move_plan = plan_moves(context, members, request, time.monotonic() + run.options["solver_timeout"])
        steps = [*resuming, *self._steps(context, members, move_plan.moves)]
        if not steps:
            steps = list(provisioner.steps(context, None))
        return Work(context.owned, steps, (context, move_plan))

    def _steps(self, context: Context, members: Members, moves: list[Move]) -> Iterator[Step]:
        run, replacing = self.replacer.provisioner.run, [move for move in moves if move.replaces]
        if moving := [vm.id for vm in context.owned.vms if vm.state == "MIGRATE"]:
            yield Step([], partial(self._await_migrations, moving), outdates_plan=True)
        yield from policy_steps(context, members)
        yield from import_steps(run, [target_at(context, move.group, move.spot) for move in replacing])
        yield from router_steps(context) if any(move.group.role == ROUTER for move in replacing) else ()
        for move, following in zip(moves, [*moves[1:], None], strict=False):
            host = context.snapshot.hosts[move.spot.host]
            change = Change("replace" if move.replaces else "migrate", "vm", move.vm.name, f"to host {host}")
            # A server is moved only on a fresh look at the health of the others.
            is_last = move.replaces or following is None or CONTROL_PLANE in (move.group.name, following.group.name)
            yield Step([change], partial(self._make, context, move), outdates_plan=is_last)

    def _make(self, context: Context, move: Move) -> None:
        if move.replaces:
            # A dead member still counts against the quorum, so it leaves before another joins.
            is_dead = move.group.role == CONTROL_PLANE and not move.vm.is_running
            self.replacer.replace(context, move.vm, move.spot, removes_first=is_dead)
        else:
            self._migrate(context, move)
        self.made.append((context, move))

    def _migrate(self, context: Context, move: Move) -> None:
        provisioner, vm, host = self.replacer.provisioner, move.vm, context.snapshot.hosts[move.spot.host]
        run = provisioner.run
        try:
            run.client.write("vm.migrate", vm.id, host.id, vm.state == "RUNNING", True, -1)
        except Refused as error:
            self._unmigratable |= {vm.id} if str(error) in " ".join(run.retries) else set()
            raise Retry(f"{vm} could not be migrated to host {host}: {error}") from None
        self._await_migrations([vm.id])
        if (after := read_vms(run.client, [vm.id])[vm.id]).host_id != host.id or after.has_failed:
            self._unmigratable.add(vm.id)
            raise Retry(f"{vm} could not be migrated to host {host}: {reason_of(after, 'ERROR') or after.state}.")
        if move.group.role == CONTROL_PLANE and vm.is_running:
            run.waiter.until(lambda: [] if provisioner.healthy(context, [after]) else [f"{vm.name} is not Ready"])

    def _await_migrations(self, vm_ids: list[int]) -> None:
        run = self.replacer.provisioner.run
        run.waiter.until(
            lambda: [
                f"{vm} is migrating" for vm in read_vms(run.client, vm_ids).values() if vm.state in ("MIGRATE", "BUSY")
            ]
        )


def _host_ids(context: Context, words: Collection[str]) -> set[int]:
    hosts, found = context.snapshot.hosts.values(), set()
    for word in words:
        matching = {host.id for host in hosts if word in (host.name, str(host.id)) or matcher(word)(host.name)}
        if not matching:
            hint = did_you_mean(word, (host.name for host in hosts))
            raise OneksError(f"User {context.snapshot.caller.name} can see no host {word} to evacuate. {hint}".strip())
        found |= matching
    return found
