"""oneks_validate_placement."""

from __future__ import annotations

from ..errors import AccessError, Refused
from ..lifecycle.run import Run
from ..placement.planner import input_findings, make_verdict
from ..placement.verdict import Intent, Verdict
from ..report.picture import Picture
from ..report.results import Result, verdict_result, vm_result
from ..report.text import verdict_lines, vm_table
from ..spec.parse import Parsed, parse
from .operation import READING, Operation


def _validate(run: Run) -> Result:
    parsed, options = parse(run.options), run.options
    verdict = _verdict(run, parsed)
    result = verdict_result(verdict, options["explain"])
    lines = verdict_lines(parsed.name, result)
    if options["picture"]:
        survey = verdict.survey
        existing = [vm_result(vm, survey.snapshot) for vm in survey.estate.vms] if survey else []
        vms = result["plan"]["vms"] if verdict.plan else existing
        result["picture"] = Picture(lines[0], verdict.findings, survey, vms, verdict.openings).write(options["picture"])
        lines.append(f"The picture is in {result['picture']}.")
    table = vm_table(result["plan"]["vms"]) if verdict.plan else []
    return {**result, "failed": not result["valid"], "msg": "\n".join(lines), "report": lines, "table": table}


def _verdict(run: Run, parsed: Parsed) -> Verdict:
    explain = run.options["explain"] or bool(run.options["picture"])
    try:
        if parsed.deployment:
            return make_verdict(parsed, run.look(), Intent(explain=explain, seconds=run.options["solver_timeout"]))
    except (AccessError, Refused) as error:
        findings = input_findings(parsed)
        findings.error("access", ("api_url",), str(error), "Check the front end's URL, its state and the credentials.")
        return Verdict(findings)
    return Verdict(input_findings(parsed))


VALIDATE = Operation(
    {**READING, "explain": {"type": "bool", "default": False}, "picture": {"type": "path"}},
    _validate,
)
