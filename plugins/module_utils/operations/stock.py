"""What the modules do and say only for a cluster of the stock OneKS server."""

from __future__ import annotations

from ..errors import OneksError
from ..findings import Findings, refuse
from ..lifecycle.run import Run
from ..membership.owned import OwnedObjects
from ..membership.stock_objects import StockObjects
from ..placement.checks.stock import advise_on_stock_rules
from ..placement.existing.violations import find_violations
from ..placement.verdict import Plan
from ..provisioners.stock.ending import destroy, release
from ..provisioners.stock.nodes import OUT_OF_REACH
from ..provisioners.stock.provisioner import Stock
from ..provisioners.stock.watching import find_faults
from ..report.results import Result
from ..spec.parse import parse_identity
from ..spec.stock import read_variables
from ..wording import counted
from .operation import done


def remove_stock(run: Run) -> StockObjects:
    if run.options["group"] is not None or run.options["all_workers"]:
        raise OneksError("Cluster API would replace those VMs. Lower the group's count, or destroy everything.")
    return destroy(run, parse_identity(run.options))


def release_stock(run: Run) -> Result:
    identity = parse_identity(run.options)
    if not identity.is_stock or run.options["group"] is not None or run.options["all_workers"]:
        raise OneksError("Only a whole cluster of the OneKS server can be released. Set oneks_provisioner to oneks.")
    variables, faults = read_variables({"kubernetes": run.options["kubernetes"]})
    refuse(faults)
    owned, has_reached_nodes = release(run, identity, variables.get("kubernetes", {}).get("endpoint", ""))
    verb = "Would take" if run.check_mode else "Took"
    report = [f"{verb} our rules off {owned.name}, in {counted(len(run.changes), 'change')}."]
    if not run.changes:
        report = [f"{owned.name} has none of our rules."]
    return done(run, report if has_reached_nodes else [*report, f"Not checked: {OUT_OF_REACH}"], vms=[])


def stock_report(stock: Stock, plan: Plan) -> list[str]:
    """What site has left to rebalance, to the scheduler or to a later run."""
    context, findings = plan.context, Findings()
    advise_on_stock_rules(context, plan.members, findings)
    lines = [f"Not in place: {violation.message}" for violation in find_violations(context, plan.members.kept)]
    if lines and not context.snapshot.caller.is_admin:
        lines.append("Have an administrator run oneks.cluster.rebalance.")
    lines += [f"Advice: {item.message} {item.hint}" for item in findings.advice]
    return lines if stock.nodes.api_of(context) else [*lines, f"Not checked: {OUT_OF_REACH}"]


def describe_stock(owned: OwnedObjects) -> Result:
    if not (isinstance(owned, StockObjects) and (cluster := owned.cluster)):
        return {"exists": False} if isinstance(owned, StockObjects) else {}
    refuse(find_faults(owned))
    facts = {"id": cluster.id, "state": cluster.state, "kubernetes_version": cluster.kubernetes_version}
    return {"exists": True, "provisioner": owned.provisioner.name, "stock": facts}
