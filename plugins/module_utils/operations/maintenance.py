"""oneks_rebalance and oneks_upgrade."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..cloud import kinds
from ..clusters.control_plane import QUORUM
from ..lifecycle.finishing import unrecovered
from ..lifecycle.in_place import IN_PLACE
from ..lifecycle.journal import Change
from ..lifecycle.rebalance import Rebalance
from ..lifecycle.record import remember_maintenance
from ..lifecycle.run import Run
from ..placement.moves.rebalance import RebalancePlan
from ..placement.resolve.context import Context
from ..provisioners.by_name import provisioner_for, read_input
from ..report.results import Result, move_result
from ..report.text import move_lines
from ..spec.merging import after_rebalancing
from ..wording import counted, listed
from .operation import (
    APPROVAL,
    COMMON,
    DEPLOYMENT,
    EMPTYING,
    REPLACING,
    UPGRADING,
    WRITING,
    Operation,
    done,
    without_secrets,
)


def _rebalance(run: Run) -> Result:
    parsed = read_input(run, may_order=False)
    context, plan = Rebalance(provisioner_for(parsed, run), parsed).reconcile()
    remember_maintenance(run, context, parsed, after_rebalancing)
    name, left = context.owned.name, list(plan.left)
    moves = list(map(move_result, [*run.journal.moves, *plan.moves]))  # A plan has moves only in check mode.
    if context.home.hides_hosts:
        report = [f"The placement of {name} was not checked."]
        left.append(f"Not checked: user {context.snapshot.caller.name} may not list hosts, so no move can be planned.")
    elif moves:
        report = [f"{'Would make' if run.check_mode else 'Made'} {counted(len(moves), 'move')}.", *move_lines(moves)]
        report += [_change_line(run, change) for change in run.journal.changes if change.action == "replace"]
    else:
        report = [f"No VM of {name} was moved."]
    has_etcd = context.deployment.provisioner.has_kubernetes and context.control_plane.members
    if has_etcd and QUORUM in context.control_plane.lacks() and not plan.moves:
        left.append(_no_quorum(context))
    failures = [] if plan.is_cut_short else list(_unmet_requests(run, context, plan))
    result = _outcome(run, report, left, moves=moves, unresolved=list(plan.left))
    if failures:
        message = without_secrets("\n".join([*failures, *report, *left]))
        return {**result, "failed": True, "complete": False, "warnings": [], "msg": message}
    return result


def _no_quorum(context: Context) -> str:
    control_plane = context.control_plane
    running = f"{len(control_plane.well)} of {len(control_plane.members)} control-plane nodes"
    restore = ", or run oneks.cluster.restore if they are lost" if context.deployment.provisioner.installs_rke2 else ""
    return f"etcd has no quorum, with {running} running. Start the others again{restore}."


def _unmet_requests(run: Run, context: Context, plan: RebalancePlan) -> Iterator[str]:
    """Whoever asked for an empty host may switch it off next, and whoever named a dead VM counts on its return."""
    if plan.stranded_on:
        hosts = [context.snapshot.hosts[host_id] for host_id in sorted(plan.stranded_on)]
        yield f"Host {listed(hosts)} cannot be emptied."
    planned = {move.vm.id for move in plan.moves}
    for vm in unrecovered(run, context):
        if vm.id in planned:
            continue
        yield f"{vm.name} was not recovered."
        host = context.snapshot.host_of(vm)
        if host and not (host.trouble or plan.left):  # No rule is broken, so no other line has the reason.
            yield f"It is in state {vm.state} on host {host}, which answers. `onevm show {vm.id}` has the cause."


def _upgrade(run: Run) -> Result:
    parsed = read_input(run, may_order=False)
    outcome = provisioner_for(parsed, run).upgrade(parsed)
    name, changes = outcome.context.owned.name, run.journal.changes
    report = [_change_line(run, change) for change in changes if change.action in (IN_PLACE, "migrate", "replace")]
    report += outcome.notes
    if not report:
        verb = "changed" if run.options.in_place else "replaced"
        report = [f"No VM of {name} was {verb}." if outcome.left else f"Every VM of {name} is up to date."]
    return _outcome(
        run,
        report,
        outcome.left,
        replaced=[change.name for change in changes if change.action == "replace"],
        changed_in_place=[change.name for change in changes if change.action == IN_PLACE],
        successors=run.journal.successors,
    )


def _change_line(run: Run, change: Change) -> str:
    if change.action == IN_PLACE:
        return f"{'Would change' if run.check_mode else 'Changed'} {change.name} in place ({change.detail})."
    if change.action == "migrate":
        return f"{'Would migrate' if run.check_mode else 'Migrated'} {change.name} {change.detail}."
    if run.check_mode:
        return f"Would replace {change.name} ({change.detail})."
    successor = run.journal.successors.get(change.name, "a new VM")
    successor = "a new VM of that name" if successor == change.name else successor
    return f"Replaced {change.name} with {successor} ({change.detail})."


def _finishing_lines(run: Run) -> list[str]:
    """Returns a line for each VM that was created or removed to finish an interrupted run's work."""
    verb = "Would" if run.check_mode else "Had to"
    changes = [change for change in run.journal.changes if change.kind == kinds.VM and change.detail]
    finishing = (change for change in changes if change.action in ("create", "remove"))
    return [f"{verb} {change.action} {change.name} to finish earlier work: {change.detail}." for change in finishing]


def _outcome(run: Run, report: list[str], left: Sequence[str], **result: object) -> Result:
    report = [*_finishing_lines(run), *report]
    warnings = [without_secrets(line) for line in left]
    if warnings:
        report = [*report, "Not done:", *(f"  {line}" for line in warnings)]
    return done(run, report, complete=not left, warnings=warnings, **result)


_OPTIONS = {**COMMON, **WRITING, **DEPLOYMENT, **APPROVAL, **REPLACING}
REBALANCE = Operation({**_OPTIONS, **EMPTYING}, _rebalance, on_failure={"complete": False})
UPGRADE = Operation({**_OPTIONS, **UPGRADING}, _upgrade, on_failure={"complete": False})
