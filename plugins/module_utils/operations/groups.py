"""oneks_vm and oneks_kubernetes, which both act on some of a deployment's groups."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from ..lifecycle.converge import Scope, bring_up, converge, reconcile_plan
from ..lifecycle.destroy import Selection, destroy, unknown_group
from ..lifecycle.provisioner import Provisioner
from ..lifecycle.run import Run
from ..membership.owned import OwnedObjects
from ..placement.existing.removals import Removal
from ..placement.planner import current_context
from ..placement.rebalance.moves import usual_moves
from ..placement.verdict import Plan
from ..provisioners.access import api_url
from ..provisioners.by_name import provisioner_for, read_input
from ..provisioners.stock.provisioner import Stock
from ..report.results import Result, move_result, planned_result
from ..report.text import move_lines, vm_table
from ..spec.build import group_named, group_names, is_stock
from ..spec.model import SEED, WORKER
from ..spec.parse import Parsed, parse, parse_identity
from ..wording import counted
from .operation import WRITING, Operation, done
from .stock import release_stock, remove_stock, stock_report

_SECONDS_TO_FIND_MOVES = 5


def _make_vms(run: Run) -> Result:
    if run.options["state"] == "released":
        return release_stock(run)
    if run.options["state"] == "absent":
        return _remove(run)
    parsed = read_input(run)
    provisioner, scope = provisioner_for(parsed, run), _scope(parsed, run.options)
    if isinstance(provisioner, Stock):
        steps = partial(provisioner.server_steps, groups=scope.groups)
        return _outcome(provisioner, reconcile_plan(run, parsed, scope, steps), scope)
    return _outcome(provisioner, converge(provisioner, parsed, scope), scope)


def _make_nodes(run: Run) -> Result:
    parsed = read_input(run)
    provisioner, scope = provisioner_for(parsed, run), _scope(parsed, run.options)
    return _outcome(provisioner, bring_up(provisioner, parsed, scope), scope)


def _scope(parsed: Parsed, options: Mapping[str, Any]) -> Scope:
    if parsed.deployment is None or parsed.findings.errors:
        return Scope(frozenset())  # Planning will refuse, and say all that is wrong.
    variables = parsed.deployment.variables
    names = [] if options["group"] is not None or options["all_workers"] else group_names(variables)
    for word in options["group"] or ():
        if (name := group_named(word, variables)) is None:
            raise unknown_group(word, group_names(variables))
        names.append(name)
    names += [group.name for group in parsed.deployment.groups if options["all_workers"] and group.role == WORKER]
    return Scope(frozenset(names), options["remove_vanished"])


def _outcome(provisioner: Provisioner, plan: Plan, scope: Scope) -> Result:
    run, deployment = provisioner.run, plan.context.deployment
    vms = [planned_result(planned, plan) for planned in plan.vms]
    moves = _pending_moves(run, plan) if run.options["all_workers"] or scope.groups >= plan.members.kept.keys() else []
    endpoint = api_url(plan.context.owned, deployment.kubernetes.endpoint)
    report = vm_table(vm for vm in vms if vm["group"] != SEED or SEED in scope.groups)
    if moves:
        report += [f"oneks.cluster.rebalance would make {counted(len(moves), 'move')}:", *move_lines(moves)]
    kubeconfig = provisioner.kubeconfig_path(plan.context)
    if endpoint and deployment.provisioner.has_kubernetes:
        report.append(f"Kubernetes is at {endpoint}{f', and its kubeconfig in {kubeconfig}' if kubeconfig else ''}.")
    if isinstance(provisioner, Stock):
        report += stock_report(provisioner, plan)
    return done(
        run,
        [*report, *provisioner.warnings],
        vms=[vm for vm in vms if vm["group"] in scope.groups],
        moves=moves,
        provisioner=deployment.provisioner.name,
        has_kubernetes=deployment.provisioner.has_kubernetes,
        endpoint=endpoint,
        kubeconfig=kubeconfig,
    )


def _pending_moves(run: Run, plan: Plan) -> list[Result]:
    context, members = plan.context, plan.members
    traits = context.deployment.provisioner
    if not (traits.makes_vms or traits.has_server) or any(members.wanted.values()):
        return []
    deadline = time.monotonic() + min(run.options["solver_timeout"], _SECONDS_TO_FIND_MOVES)
    return [move_result(move, context.snapshot) for move in usual_moves(context, members, deadline)]


def _remove(run: Run) -> Result:
    owned = remove_stock(run) if is_stock(run.options) else _destroy(run)
    removed = sum(change.kind == "vm" for change in run.changes)
    what = f"{counted(removed, 'VM')} and {counted(len(run.changes) - removed, 'other object')} of {owned.name}"
    line = f"{'Would remove' if run.check_mode else 'Removed'} {what}."
    return done(
        run, [line if run.changes else f"User {owned.owner.name} has nothing of {owned.name} to remove."], vms=[]
    )


def _destroy(run: Run) -> OwnedObjects:
    parsed = parse(run.options)
    known = group_names(parsed.deployment.variables if parsed.deployment else {})
    chosen = Selection(run.options["group"], run.options["all_workers"], known)
    return destroy(run, parse_identity(run.options), chosen, partial(_take_out, run, parsed))


def _take_out(run: Run, parsed: Parsed, removals: Sequence[Removal]) -> None:
    """Nodes of a cluster that lives on are drained, which needs the rest of the variables."""
    provisioner_for(parsed, run).remove(current_context(parsed, run.look()), removals)


_GROUP_OPTIONS: dict[str, dict[str, Any]] = {
    "group": {"type": "list", "elements": "str"},
    "all_workers": {"type": "bool", "default": False},
    "remove_vanished": {"type": "bool", "default": False},
}
VM = Operation(
    {
        **WRITING,
        **_GROUP_OPTIONS,
        "agreed_plan": {"type": "dict"},
        "state": {"type": "str", "choices": ["present", "absent", "released"], "default": "present"},
    },
    _make_vms,
)
KUBERNETES = Operation({**WRITING, **_GROUP_OPTIONS}, _make_nodes)
