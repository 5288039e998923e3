"""The VMs that the operator names for a scale-down, or for a replacement."""

from __future__ import annotations

from ...findings import Findings, variable_path
from ...wording import counted, listed
from ..existing.members import Members
from ..existing.named import named_vms, naming_faults
from ..resolve.context import Context


def check_named_vms(context: Context, members: Members, findings: Findings) -> None:
    findings.errors += naming_faults(context, "remove")
    if not context.deployment.provisioner.makes_vms:
        findings.errors += naming_faults(context, "replace")
        return
    named = named_vms(context, "remove")
    for group in context.deployment.groups:
        if staying := [vm for vm in named if vm in (*members.kept[group.name], *members.waiting[group.name])]:
            names = listed(vm.name for vm in named if vm.group == group.name)
            going = sum(vm.group == group.name for vm in members.surplus)
            effect = f"removes only {counted(going, 'VM')}" if going else "removes no VM"
            message = f"oneks_remove names {names}, but the count {group.count} of group {group.name} {effect}."
            hint = (
                f"Set {variable_path((*group.path, 'count'))} to {group.count - len(staying)}. "
                "To get a new VM in place of one, run oneks.cluster.upgrade with oneks_replace."
            )
            findings.error("input", ("remove",), message, hint)
    if orphans := [vm.name for vm in named if vm in members.orphans and vm not in members.gone_by_stage[1]]:
        message = f"oneks_remove names {listed(orphans)}, whose group is no longer in the variables."
        findings.error("input", ("remove",), message, "Put it back with a lower count, or set oneks_remove_vanished.")
    if renewed := named_vms(context, "replace"):
        message = f"oneks_replace names {listed(vm.name for vm in renewed)}, and only an upgrade replaces a VM."
        findings.advise("input", ("replace",), message, "Run oneks.cluster.upgrade.")
