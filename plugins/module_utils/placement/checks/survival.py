"""Checks that `deployment.survive` can be proved, and that it holds for the VMs that exist."""

from __future__ import annotations

import time
from dataclasses import replace

from ...findings import Findings
from ...spec.model import SURVIVE
from ...wording import listed
from ..existing.members import Members
from ..model.survival import (
    can_prove_survival,
    is_too_small,
    placed_members,
    survival_check_of,
    survival_fault,
    was_proved,
)
from ..resolve.context import Context
from ..solver.program import OutOfTime
from ..solver.survival import first_of_each


def check_survival_can_be_proved(context: Context, _members: Members, findings: Findings) -> None:
    deployment = context.deployment
    if not deployment.survive or can_prove_survival(context):
        return
    if deployment.provisioner.makes_vms:
        message = f"User {context.snapshot.caller.name} may not list hosts, so deployment.survive cannot be proved."
        findings.error("access", SURVIVE, message, "Ask an administrator for the right USE on hosts, or remove it.")
    else:
        message = f"Under provisioner {deployment.provisioner}, OpenNebula picks the hosts, and knows no such rule."
        findings.error("input", SURVIVE, message, "Remove deployment.survive, or set oneks_provisioner to direct.")


def check_domains_are_known(context: Context, members: Members, findings: Findings) -> None:
    """A new VM goes only to a host that has the attribute of `survive`, but an older VM may be on another."""
    kind = context.deployment.survive
    if not kind.isupper():
        return
    hosts = dict.fromkeys(context.snapshot.host_of(vm) for vms in members.kept.values() for vm in vms)
    unknown = [host for host in hosts if host and not host.attribute(kind)]
    if unknown and not was_proved(context):
        message = f"Deployment {context.owned.name} has VMs on hosts without the attribute {kind}: {listed(unknown)}."
        findings.error("hosts", SURVIVE, message, "Set it with `onehost update`, or run oneks.cluster.rebalance.")


def check_survival(context: Context, members: Members, findings: Findings, seconds: float) -> None:
    if not can_prove_survival(context):
        return
    check = survival_check_of(context, members.kept)
    placed = placed_members(context, members.kept)
    try:
        failures = first_of_each(check.failures(time.monotonic() + seconds))
    except OutOfTime:
        message = f"The proof of deployment.survive ran out of time after {seconds:g} seconds."
        findings.error("hosts", SURVIVE, message, "Raise oneks_solver_timeout, or leave more room.")
        return
    for failure in failures:
        fault = survival_fault(context, check, failure)
        if not is_too_small(check, failure):
            lost = (vm for vm, member in placed.items() if check.inside(failure.domain)(member.spot))
            vm_ids = frozenset(vm.id for vm in lost if failure.group in (None, vm.group))
            fault = replace(fault, hint="Run oneks.cluster.rebalance.", vms_to_move=vm_ids)
        findings.errors.append(fault)
