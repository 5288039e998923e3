"""What OneDRS could undo.

It keeps a VM's requirements, and the policy of its role in a VM group. It knows no soft policy and no `survive`.
It finds a rule between roles only if the names are parted by ", ", and then takes it to allow one VM of them on a host.
That would leave it no plan for the whole cluster, so `avoid` is not written in that way.
"""

from __future__ import annotations

from collections.abc import Iterator

from ...findings import Findings, variable_path
from ...spec.model import SEED, WORKER, Deployment, Group
from ...spec.vm_attributes import ONEDRS_BLOCKED
from ...wording import listed
from ..existing.members import Members
from ..resolve.context import Context


def advise_on_onedrs(context: Context, members: Members, findings: Findings) -> None:
    deployment = context.deployment
    for group in (group for group in deployment.groups if group.count and group.role != SEED):
        clusters = [site.cluster for site in context.sites(group) if site.cluster.has_onedrs]
        rules = list(_rules_at_risk(deployment, group))
        if not (clusters and rules) or _is_blocked(group, members):
            continue
        message = (
            f"OneDRS is set up in cluster {listed(map(str, clusters))}, and does not keep {listed(rules)}. "
            f"It may move the VMs of group {group.name} against that."
        )
        if deployment.provisioner.has_server:
            hint = f"Add {ONEDRS_BLOCKED} = YES to the group's VMs and to its VM template, and OneDRS leaves them."
        else:
            path = variable_path((*group.path, "vm_attributes", ONEDRS_BLOCKED))
            hint = f'Set {path} to "YES" and run site, and OneDRS leaves them.'
        findings.advise("hosts", (*group.path, "scheduling"), message, hint)


def _rules_at_risk(deployment: Deployment, group: Group) -> Iterator[str]:
    if any(deployment.group(name).count and name != SEED for name in deployment.avoided_by(group.name)):
        yield "avoid"
    if deployment.survive and group.role != WORKER:
        yield "deployment.survive"
    if group.scheduling.policy == "balance" and group.count > 1:
        yield "policy balance"


def _is_blocked(group: Group, members: Members) -> bool:
    """By the variables or the template, or else by hand on each VM."""
    if ONEDRS_BLOCKED in group.further_attributes:
        return str(group.further_attributes[ONEDRS_BLOCKED]).upper() == "YES"
    return {vm.attributes.get(ONEDRS_BLOCKED, "").upper() for vm in members.kept[group.name]} == {"YES"}
