"""An object that a user can see may still be of no use: it is locked, or brings along one that is closed to them."""

from __future__ import annotations

from collections.abc import Iterator

from ...cloud.fields import Lock, Owned
from ...findings import Check, Findings, Path
from ...spec.model import ROUTER
from ...wording import listed
from ..existing.members import Members
from ..model.scheduler_rules import grouping_for
from ..resolve.context import Context
from ..resolve.targets import Target

# A template's own, which our attributes do not replace. Each takes something that the plan does not count.
_UNPLANNED = ("PCI", "NIC_ALIAS", "TOPOLOGY", "VMGROUP", "TM_MAD_SYSTEM")


def check_locks(context: Context, members: Members, findings: Findings) -> None:
    """A lock stops an administrator too."""
    for target in _new_targets(context, members):
        for check, path, kind, command, item, stopped_by in _used_by(context, target):
            if item.lock and item.lock <= stopped_by:
                hint = f"Ask the user who locked it to run `{command} unlock {item.id}`."
                findings.error(check, path, f"{kind} {item} is locked, so no new VM can use it.", hint)


def check_what_comes_along(context: Context, members: Members, findings: Findings) -> None:
    snapshot, user = context.snapshot, context.snapshot.caller
    for target in _new_targets(context, members):
        for nic in target.nics if not user.is_admin else ():
            network, unseen = nic.network, nic.network.security_group_ids - snapshot.security_groups.keys()
            if closed := [number for number in sorted(unseen) if snapshot.is_hidden("secgroup", number)]:
                message = f"Network {network} has security group {listed(closed)}, which user {user.name} may not use."
                hint = f"Ask an administrator for `oneacl create '#{user.id} SECGROUP/#{closed[0]} USE'`."
                findings.error("network", nic.path, message, hint)
        template = target.boot.template if target.boot else None
        if template and (unplanned := [key for key in _UNPLANNED if key in template.attributes]):
            findings.skip("hosts", f"Template {template} gives the seed {listed(unplanned)}, which is not planned for.")


def _new_targets(context: Context, members: Members) -> Iterator[Target]:
    groups = (group for group in context.deployment.groups if members.creates(group.name))
    return (target for group in groups for target in context.targets(group))


def _used_by(context: Context, target: Target) -> Iterator[tuple[Check, Path, str, str, Owned, Lock]]:
    """Each object that a new VM needs, and the loosest lock that stops it."""
    for nic in target.nics:
        yield "network", nic.path, "Network", "onevnet", nic.network, Lock.USE
    if target.template and context.deployment.provisioner.makes_vms and target.group.template:
        yield "image", target.group.template.path, "Template", "onetemplate", target.template, Lock.USE
    for source in (disk.source for disk in target.disks if disk.source):
        if source.image and not source.image.is_arriving:  # OpenNebula itself locks an image while it copies it.
            yield "image", source.path, "Image", "oneimage", source.image, Lock.USE
        if source.template:
            yield "image", source.path, "Template", "onetemplate", source.template, Lock.USE
    owned, grouping = context.owned, grouping_for(context.deployment)
    if target.group.name in grouping.role_of and (vm_group := grouping.served_by(owned.vm_groups)):
        yield "access", ("deployment",), "VM group", "onevmgroup", vm_group, Lock.USE
    if target.group.role == ROUTER and context.deployment.provisioner.makes_vms:
        for router in owned.routers[:1]:
            yield "access", (ROUTER,), "Router", "onevrouter", router, Lock.MANAGE
        for template in owned.templates[:1]:
            yield "access", (ROUTER,), "Template", "onetemplate", template, Lock.USE
