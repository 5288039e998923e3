"""oneks_rebalance and oneks_upgrade."""

from __future__ import annotations

from ..errors import OneksError
from ..lifecycle.rebalance import Rebalance
from ..lifecycle.replacement import Replacer
from ..lifecycle.run import Run
from ..lifecycle.upgrade import Upgrade
from ..provisioners.by_name import provisioner_for
from ..report.results import Result, move_result
from ..report.text import move_lines
from ..spec.parse import parse
from ..wording import counted, listed
from .operation import WRITING, Operation, done


def _rebalance(run: Run) -> Result:
    options = run.options
    if (options["max_moves"] or 0) < 0:
        raise OneksError(f"max_moves must be at least 0, not {options['max_moves']}.")
    replacer, may_replace = _replacer(run, "rebalance")
    evacuate, presumed_dead = ([word.strip() for word in options[key]] for key in ("evacuate", "presume_dead"))
    rebalance = Rebalance(replacer, evacuate, presumed_dead, may_replace, options["max_moves"])
    context, move_plan = rebalance.reconcile()
    moves = [move_result(move, then.snapshot) for then, move in rebalance.made]
    verb = "Would make" if run.check_mode else "Made"
    report = [f"{verb} {counted(len(moves), 'move')}." if moves else f"No VM of {context.owned.name} was moved."]
    report += [*move_lines(moves), *(f"Not mended: {line}" for line in move_plan.left)]
    result = done(run, report, moves=moves, unresolved=move_plan.left)
    # Whoever asked for an empty host may be about to switch it off.
    if move_plan.stranded_on and len(moves) != options["max_moves"]:
        hosts = listed(context.snapshot.hosts[host_id] for host_id in sorted(move_plan.stranded_on))
        message = "\n".join([f"Host {hosts} cannot be emptied.", *report])
        return {"failed": True, "changed": result["changed"], "msg": message}
    return result


def _upgrade(run: Run) -> Result:
    context = Upgrade(*_replacer(run, "upgrade")).reconcile()
    replaced = [change for change in run.changes if change.action == "replace"]
    verb = "Would replace" if run.check_mode else "Replaced"
    report = [f"{verb} {change.name}: {change.detail}." for change in replaced]
    return done(
        run, report or [f"Every VM of {context.owned.name} is up to date."], replaced=[c.name for c in replaced]
    )


def _replacer(run: Run, work: str) -> tuple[Replacer, bool]:
    parsed = parse(run.options)
    replacer = Replacer(provisioner_for(parsed, run), parsed)
    context = replacer.context()
    if not all(traits.makes_vms for traits in (context.deployment.provisioner, context.owned.provisioner) if traits):
        raise OneksError(
            f"Cluster API manages the machines of {context.owned.name}, so {work} cannot move or replace them. "
            "Run oneks.cluster.site to update their templates, then delete a Machine to have it replaced."
        )
    allowed = run.options["allow_replace"]
    return replacer, context.deployment.provisioner.installs_rke2 if allowed is None else allowed


REBALANCE = Operation(
    {
        **WRITING,
        "allow_replace": {"type": "bool"},
        "evacuate": {"type": "list", "elements": "str", "default": []},
        "presume_dead": {"type": "list", "elements": "str", "default": []},
        "max_moves": {"type": "int"},
    },
    _rebalance,
)
UPGRADE = Operation({**WRITING, "allow_replace": {"type": "bool"}}, _upgrade)
