"""oneks_audit."""

from __future__ import annotations

import time
from collections.abc import Collection

from ..cloud.tags import Key
from ..cloud.vms import Vm
from ..findings import Findings
from ..kubernetes.certificates import check_certificates
from ..kubernetes.nodes import read_nodes
from ..lifecycle.run import Run
from ..placement.checks.registry import Occasion, run_checks
from ..placement.checks.survival import check_survival
from ..placement.existing.members import find_members
from ..placement.existing.recovery import recovery_hint
from ..placement.explain.what_if import what_if
from ..placement.fleet.headroom import Headroom
from ..placement.fleet.overview import headroom_of
from ..placement.model.formulation import formulate
from ..placement.planner import current_context
from ..placement.rebalance.moves import try_rebalancing
from ..placement.resolve.context import Context
from ..provisioners.access import Access, servers_of
from ..provisioners.by_name import read_input
from ..provisioners.joining import is_up
from ..provisioners.labelling import has_stale_labels, node_of, node_vms
from ..provisioners.stock.nodes import Nodes
from ..report.fleet import headroom_lines, loss_result, single_points_result
from ..report.picture import Picture
from ..report.results import Result, findings_result, vm_result
from ..report.text import findings_lines, loss_lines
from ..wording import counted
from .domains import DOMAINS, domain_attributes
from .operation import READING, Operation


def _audit(run: Run) -> Result:
    findings = Findings()
    context = current_context(read_input(run, may_order=False), run.look(), findings)
    healthy: Collection[Vm] = ()
    members, name = find_members(context), context.owned.name
    if context.owned.vms:
        run_checks(Occasion.AUDIT, context, members, findings)
        check_survival(context, members, findings, run.options["solver_timeout"])
        try_rebalancing(context, members, findings, time.monotonic() + run.options["solver_timeout"])
        healthy = _check_nodes(run, context, findings)
    else:
        message = f"User {context.owned.owner.name} has no deployment called {name}: all its VMs are missing."
        findings.error("hosts", ("name",), message, "Run oneks.cluster.site, or correct oneks_name.")
    attributes = domain_attributes(run, context.snapshot, [context.deployment], findings)
    found = list(what_if(context, members, healthy, attributes, time.monotonic() + run.options["solver_timeout"]))
    losses = [loss_result(loss, has_room) for loss, has_room in found]
    headroom = headroom_of(context, context.owned.vms, Headroom(context.snapshot))
    vms = [vm_result(vm, context.snapshot) for vm in context.owned.vms]
    result = {"compliant": not findings.errors, **findings_result(findings), "what_if": losses, "vms": vms}
    result |= {"single_points": single_points_result(loss for loss, _room in found), "headroom": headroom}
    verdict = f"has {counted(len(findings.errors), 'problem')}" if findings.errors else "keeps its policy"
    lines = [f"Deployment {name} {verdict}.", *findings_lines(result), *loss_lines(losses), *headroom_lines(headroom)]
    if run.options["picture"]:
        candidate_hosts = formulate(context, members, [], every_group=True).candidate_hosts
        result["picture"] = Picture(lines[0], findings, context, vms, candidate_hosts).write(run.options["picture"])
        lines.append(f"The picture is in {result['picture']}.")
    return {**result, "failed": bool(findings.errors), "msg": "\n".join(lines), "report": lines}


def _check_nodes(run: Run, context: Context, findings: Findings) -> set[Vm]:
    """Returns the VMs that are well."""
    if context.deployment.provisioner.has_server:
        return Nodes(run).check(context, findings)
    healthy = {vm for vm in context.owned.vms if vm.is_running}
    if not context.deployment.provisioner.has_kubernetes:
        return healthy
    access = Access(run)
    api = access.known_api(context)
    # An expired certificate is one reason for a kubeconfig not to work.
    file = access.file(context) if api is None and servers_of(context.owned) else None
    check_certificates(api, file.read() if file else None, findings)
    nodes = read_nodes(api) if api else None
    if nodes is None:
        findings.skip("access", "No working kubeconfig was found, so the Nodes' state was taken from the VMs' tags.")
    for vm in node_vms(context):
        path = context.deployment.group(vm.group).path
        if has_stale_labels(context, vm, nodes):
            message = f"The topology labels of Node {vm.name} are stale: its VM is on host {vm.host_name}."
            findings.error("hosts", path, message, "Run oneks.cluster.site.")
        if vm.is_running and not (vm.marked(Key.LABELS) if nodes is None else is_up(context, node_of(vm, nodes))):
            renew = f"Read its log, or replace it: run oneks.cluster.upgrade with `-e oneks_replace={vm.name}`."
            is_joined = vm.marked(Key.JOINED) and context.deployment.provisioner.makes_vms
            hint = recovery_hint(vm) if vm.marked(Key.CHANGING) else renew if is_joined else "Run oneks.cluster.site."
            findings.error("hosts", path, f"{vm.name} is not a Ready node.", hint)
            healthy.remove(vm)
    return healthy


AUDIT = Operation({**READING, **DOMAINS, "picture": {"type": "path"}}, _audit)
