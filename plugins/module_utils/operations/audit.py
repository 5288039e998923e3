"""oneks_audit."""

from __future__ import annotations

import time

from ..findings import Findings
from ..kubernetes.nodes import read_nodes
from ..lifecycle.run import Run
from ..placement.audit import check_as_it_runs, what_if
from ..placement.formulation import formulate
from ..placement.planner import survey_as_it_is
from ..placement.roster import take_roster
from ..placement.survey import Survey
from ..provisioners.access import Access, servers_of
from ..provisioners.joining import is_up
from ..provisioners.labelling import has_stale_labels, node_of, node_vms
from ..report.picture import Picture
from ..report.results import Result, findings_result, vm_result
from ..report.text import findings_lines, loss_lines
from ..spec.parse import parse
from ..wording import counted
from .operation import READING, Operation


def _audit(run: Run) -> Result:
    survey, findings = survey_as_it_is(parse(run.options), run.look()), Findings()
    roster, name = take_roster(survey), survey.estate.name
    if survey.estate.vms:
        check_as_it_runs(survey, roster, findings)
        _check_nodes(run, survey, findings)
    else:
        message = f"User {survey.estate.owner.name} has no deployment called {name}: all its VMs are missing."
        findings.error("hosts", ("name",), message, "Run oneks.cluster.site, or correct oneks_name.")
    losses = [
        {
            "kind": i.kind,
            "domain": i.domain,
            "vms": [vm.name for vm in i.vms],
            "quorum": i.keeps_quorum,
            "room": i.has_room,
        }
        for i in what_if(survey, roster, time.monotonic() + run.options["solver_timeout"])
    ]
    vms = [vm_result(vm, survey.snapshot) for vm in survey.estate.vms]
    result = {"compliant": not findings.errors, **findings_result(findings), "what_if": losses, "vms": vms}
    verdict = f"has {counted(len(findings.errors), 'problem')}" if findings.errors else "keeps its policy"
    lines = [f"Deployment {name} {verdict}.", *findings_lines(result), *loss_lines(losses)]
    if run.options["picture"]:
        openings = formulate(survey, roster, [], every_group=True).openings
        result["picture"] = Picture(lines[0], findings, survey, vms, openings).write(run.options["picture"])
        lines.append(f"The picture is in {result['picture']}.")
    return {**result, "failed": bool(findings.errors), "msg": "\n".join(lines), "report": lines}


def _check_nodes(run: Run, survey: Survey, findings: Findings) -> None:
    if survey.deployment.provisioner == "none":
        return
    api = Access(run).api_without_writing(survey) if servers_of(survey.estate) else None
    nodes = read_nodes(api) if api else None
    if nodes is None:
        findings.skip("access", "No kubeconfig that works is at hand, so Nodes were judged by their VMs' tags.")
    for vm in node_vms(survey):
        path = survey.deployment.group(vm.group).path
        if has_stale_labels(survey, vm, nodes):
            message = f"The topology labels of Node {vm.name} are stale: its VM is on host {vm.host_name}."
            findings.error("hosts", path, message, "Run oneks.cluster.site.")
        if vm.is_running and not (vm.marked("LABELS") if nodes is None else is_up(survey, node_of(vm, nodes))):
            findings.error("hosts", path, f"{vm.name} is not a Ready node.", "Run oneks.cluster.site, or read its log.")


AUDIT = Operation({**READING, "picture": {"type": "path"}}, _audit)
