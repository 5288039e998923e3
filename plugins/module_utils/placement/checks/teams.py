"""What would keep a member of the team from running the deployment."""

from __future__ import annotations

from ...cloud.tags import Key
from ...findings import Findings
from ..existing.members import Members
from ..resolve.context import Context

_PATH = ("owner_group",)


def check_team(context: Context, _members: Members, findings: Findings) -> None:
    owned, deployment = context.owned, context.deployment
    if (team := owned.team) is None:
        return
    if not deployment.provisioner.makes_vms:
        message = f"Cluster API makes its VMs for one user alone, so group {team.name} cannot share them."
        findings.error("input", _PATH, message, "Remove oneks_group, or use provisioner direct.")
        return
    targets = (target for group in deployment.groups if group.count for target in context.targets(group))
    for image in dict.fromkeys(disk.image for target in targets for disk in target.disks if disk.image):
        is_shared_by_us = image.marked(Key.SOURCE) and not image.group_uses
        if not (is_shared_by_us or image.is_open_to(None, [team.id])):
            message = f"Image {image} is not open to group {team.name}, so its members may be unable to add VMs."
            commands = f"`oneimage chgrp {image.id} {team.id}` and `oneimage chmod {image.id} 640`"
            findings.advise("access", _PATH, message, f"Unless an ACL opens it, run {commands}.")


def check_team_has_it(context: Context, _members: Members, findings: Findings) -> None:
    """Only `site` shares a deployment, and no other work may leave it half shared."""
    owned = context.owned
    if owned.team and owned.record and not (owned.recorded(Key.TEAM) and owned.is_handed_over(owned.record)):
        message = f"Deployment {owned.name} is not shared with group {owned.team.name} yet."
        findings.error("access", _PATH, message, "Run oneks.cluster.site first.")
