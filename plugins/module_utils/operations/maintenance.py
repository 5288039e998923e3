"""oneks_rebalance and oneks_upgrade."""

from __future__ import annotations

from ..errors import OneksError
from ..lifecycle.changes import Change
from ..lifecycle.in_place import IN_PLACE
from ..lifecycle.rebalance import Rebalance
from ..lifecycle.remembering import remember_maintenance
from ..lifecycle.replacement import Replacer
from ..lifecycle.run import Run
from ..lifecycle.upgrade import Upgrade
from ..provisioners.by_name import provisioner_for, read_input
from ..provisioners.stock.provisioner import Stock
from ..provisioners.stock.upgrade import StockUpgrade
from ..report.results import Result, move_result
from ..report.text import move_lines
from ..spec.merging import after_rebalancing, after_upgrading
from ..wording import counted, listed
from .operation import WRITING, Operation, done, without_secrets


def _rebalance(run: Run) -> Result:
    options = run.options
    evacuate, presumed_dead = ([word.strip() for word in options[key]] for key in ("evacuate", "presume_dead"))
    rebalance = Rebalance(_replacer(run), evacuate, presumed_dead, options["allow_replace"], _most_moves(run))
    context, move_plan = rebalance.reconcile()
    remember_maintenance(run, context, rebalance.replacer.parsed, after_rebalancing)
    name, moves = context.owned.name, [move_result(move, then.snapshot) for then, move in rebalance.made]
    left = list(move_plan.left)
    if context.home.hides_hosts:
        report = [f"The placement of {name} was not checked."]
        left.append(f"Not checked: user {context.snapshot.caller.name} may not list hosts, so no move can be planned.")
    elif moves:
        report = [f"{'Would make' if run.check_mode else 'Made'} {counted(len(moves), 'move')}.", *move_lines(moves)]
        report += [
            _replacement_line(rebalance.replacer, change) for change in run.changes if change.action == "replace"
        ]
    else:
        report = [f"No VM of {name} was moved."]
    result = _outcome(run, report, left, moves=moves, unresolved=move_plan.left)
    # Whoever asked for an empty host may be about to switch it off.
    if move_plan.stranded_on and not move_plan.is_cut_short:
        hosts = listed(context.snapshot.hosts[host_id] for host_id in sorted(move_plan.stranded_on))
        message = "\n".join([f"Host {hosts} cannot be emptied.", *report, *left])
        return {**result, "failed": True, "warnings": [], "msg": without_secrets(message)}
    return result


def _upgrade(run: Run) -> Result:
    replacer = _replacer(run)
    if isinstance(replacer.provisioner, Stock):
        return _upgrade_stock(run, StockUpgrade(replacer.provisioner, replacer, run.options["allow_replace"]))
    upgrade = Upgrade(replacer, run.options["allow_replace"], _most_moves(run), run.options["in_place"])
    context = upgrade.reconcile()
    remember_maintenance(run, context, replacer.parsed, after_upgrading)
    name = context.owned.name
    replaced = [change for change in run.changes if change.action == "replace"]
    altered = [change for change in run.changes if change.action == IN_PLACE]
    report = [line for change in run.changes if (line := _upgrade_line(replacer, change))]
    report += upgrade.unchecked if run.check_mode else []
    if not report:
        report = [
            f"No VM of {name} was {'changed' if upgrade.keeps_vms else 'replaced'}."
            if upgrade.left
            else f"Every VM of {name} is up to date."
        ]
    names = {"replaced": [change.name for change in replaced], "changed_in_place": [change.name for change in altered]}
    return _outcome(run, report, upgrade.left, **names, successors=replacer.successors)


def _upgrade_line(replacer: Replacer, change: Change) -> str:
    is_planned = replacer.provisioner.run.check_mode
    if change.action == IN_PLACE:
        return f"{'Would change' if is_planned else 'Changed'} {change.name} in place ({change.detail})."
    if change.action == "migrate":
        return f"{'Would migrate' if is_planned else 'Migrated'} {change.name} {change.detail}."
    return _replacement_line(replacer, change) if change.action == "replace" else ""


def _replacement_line(replacer: Replacer, change: Change) -> str:
    if replacer.provisioner.run.check_mode:
        return f"Would replace {change.name} ({change.detail})."
    successor = replacer.successors.get(change.name, "a new VM")
    successor = "a new VM of that name" if successor == change.name else successor
    return f"Replaced {change.name} with {successor} ({change.detail})."


def _upgrade_stock(run: Run, upgrade: StockUpgrade) -> Result:
    if run.options["max_moves"] is not None:
        raise OneksError("The OneKS server upgrades every node of a cluster. Remove oneks_max_moves.")
    if run.options["in_place"]:
        raise OneksError("The OneKS server replaces every node in an upgrade. Remove oneks_in_place.")
    deployment = upgrade.reconcile().deployment
    verb = "would have" if run.check_mode and run.changes else "has"
    report = [f"The OneKS server {verb} {deployment.name} at Kubernetes {deployment.kubernetes_version}."]
    return _outcome(run, report, upgrade.left, replaced=[], changed_in_place=[], successors={})


def _outcome(run: Run, report: list[str], left: list[str], **result: object) -> Result:
    warnings = [without_secrets(line) for line in left]
    if warnings:
        report = [*report, "Not done:", *(f"  {line}" for line in warnings)]
    return done(run, report, complete=not left, warnings=warnings, **result)


def _replacer(run: Run) -> Replacer:
    parsed = read_input(run, may_order=False)
    return Replacer(provisioner_for(parsed, run), parsed)


def _most_moves(run: Run) -> int | None:
    most: int | None = run.options["max_moves"]
    if most is not None and most < 0:
        raise OneksError(f"max_moves must be at least 0, not {most}.")
    return most


_OPTIONS = {**WRITING, "allow_replace": {"type": "bool"}, "max_moves": {"type": "int"}}
_NAMES = {"type": "list", "elements": "str", "default": []}
REBALANCE = Operation(
    {**_OPTIONS, "evacuate": _NAMES, "presume_dead": _NAMES}, _rebalance, on_failure={"complete": False}
)
UPGRADE = Operation(
    {**_OPTIONS, "in_place": {"type": "bool", "default": False}}, _upgrade, on_failure={"complete": False}
)
