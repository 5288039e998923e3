"""Advice on the VMs that are already there. They stay where they are, so none of this stops a run."""

from __future__ import annotations

from collections import defaultdict

from ...findings import Findings
from ...wording import counted, listed
from ..drift import drift
from ..roster import Roster
from ..rules import is_held_in_its_domain
from ..survey import Survey
from ..violations import find_violations

_REBALANCE = "Run oneks.cluster.rebalance."


def advise_on_rules(survey: Survey, roster: Roster, findings: Findings) -> None:
    for violation in find_violations(survey, roster.kept):
        findings.advise("hosts", violation.path, violation.message, _REBALANCE)
    for group in filter(is_held_in_its_domain, survey.deployment.groups):
        by = group.scheduling.spread_by
        if roster.wanted[group.name] and survey.deployment.provisioner != "cluster_api":
            message = (
                f"OpenNebula has no rule for at most {group.scheduling.max_per_domain} to a {by}, "
                f"so each VM of group {group.name} is tied to its own {by}."
            )
            findings.advise("hosts", group.origin("policy"), message, f"Use rebalance, not a flush, to empty a {by}.")


def advise_on_health(survey: Survey, roster: Roster, findings: Findings) -> None:
    for group in survey.deployment.groups:
        for vm in roster.kept[group.name]:
            if (host := survey.host_of(vm)) and host.trouble:
                findings.advise("hosts", group.path, f"{vm.name} is on {host.trouble} host {host}.", _REBALANCE)
            elif not (vm.is_running or vm.is_starting):
                hint = f"Resume or recover it, or terminate VM {vm.id} and the next run replaces it."
                findings.advise("hosts", group.path, f"{vm.name} is in state {vm.state}.", hint)


def advise_on_drift(survey: Survey, roster: Roster, findings: Findings) -> None:
    for group in survey.deployment.groups:
        alike = defaultdict(list)
        for vm in roster.kept[group.name]:
            if differences := drift(survey, group, vm):
                alike["; ".join(differences)].append(vm.name)
        for differences_text, names in alike.items():
            message = f"{listed(names)} {'has' if len(names) == 1 else 'have'} {differences_text}."
            findings.advise("input", group.path, message, "Run oneks.cluster.upgrade to roll that out.")


def advise_on_strays(_survey: Survey, roster: Roster, findings: Findings) -> None:
    leaving = set(roster.gone_by_stage[1])
    for name in dict.fromkeys(vm.group for vm in roster.strays if vm not in leaving):
        count = counted(sum(vm.group == name for vm in roster.strays), "VM")
        hint = "Put it back, or set oneks_remove_vanished to true to remove it."
        findings.advise("input", ("workers",), f"Group {name} is no longer in the variables, and has {count}.", hint)
