"""The images and datastores of the VMs still to be created."""

from __future__ import annotations

from collections import Counter

from ...cloud.storage import Datastore
from ...findings import Findings
from ...wording import size
from ..existing.members import Members
from ..model.budget import wanted_targets
from ..resolve.context import Context
from ..resolve.sites import why_no_system_datastore


def check_targets(context: Context, members: Members, findings: Findings) -> None:
    for group in context.deployment.groups:
        if group.count:
            findings.absorb(context.site_findings(group))
        sites = context.sites(group) if members.wanted[group.name] else []
        for site in sites:
            findings.absorb(context.target_findings(group, site))
            if not site.system_datastores and "system" not in site.location.datastores:
                # A group that spans clusters does without one that is down.
                report = findings.advise if any(other.system_datastores for other in sites) else findings.error
                report("datastore", site.path, *why_no_system_datastore(site, context.snapshot))
            if len(sites) > 1 and not site.hides_hosts and all(host.trouble for host in site.hosts):
                message = f"Cluster {site.cluster} has no working host, so the others take its share of {group.name}."
                findings.advise("hosts", site.path, message, "Run rebalance when it is back.")


def check_persistent_images(context: Context, members: Members, findings: Findings) -> None:
    users: Counter[int] = Counter()
    leaving = {vm.id for vm in members.gone_by_stage[0]}
    disks = [
        (group, disk)
        for group in context.deployment.groups
        if members.wanted[group.name]
        for target in context.targets(group)
        for disk in target.disks
        if disk.is_persistent
    ]
    for group, disk in disks:
        users[disk.source.image.id if disk.source and disk.source.image else -1] += members.wanted[group.name]
    for group, disk in disks:
        if not (disk.source and (image := disk.source.image)):
            continue
        hint = f"Run `oneimage nonpersistent {image.id}`, or use another image."
        is_shared = image.is_shareable and all(disk.source is not target.boot for target in context.targets(group))
        if (wanting := users[image.id] + len(image.vm_ids - leaving)) > 1 and not is_shared:
            message = f"Image {image} is persistent, so it serves one VM, and {wanting} would use it."
            findings.error("image", disk.source.path, message, hint)
        elif disk.size != image.size:
            message = f"Image {image} is persistent, so a VM cannot resize it from {image.size} to {disk.size} MB."
            findings.error("image", disk.source.path, message, hint)
        else:
            findings.advise("image", disk.source.path, f"Image {image} is persistent: its VM will write to it.", hint)


def check_room_on_datastores(context: Context, members: Members, findings: Findings) -> None:
    """Where OpenNebula's own count of the room is not the true one."""
    needed: Counter[Datastore] = Counter()
    for target in wanted_targets(context, members):
        group = target.group
        if len(target.stores) == 1 and target.stores[0].datastore.is_shared:
            needed[target.stores[0].datastore] += target.stores[0].size * members.wanted[group.name]
        is_scheduled = not context.snapshot.caller.is_admin or group.scheduling.placed_by != "plan"
        for key, amount in target.charged.beside_images.items() if is_scheduled else ():
            origin = context.snapshot.datastores[key]
            if amount >= origin.free and not any(key in store.beside_images for store in target.stores):
                message = (
                    f"Datastore {origin} has {size(origin.free)} free, and the scheduler wants more than "
                    f"{size(amount)} there for a VM of group {group.name}, although its disks go elsewhere."
                )
                findings.error("datastore", (*group.path, "disk_size"), message, "Free some space, or lower disk_size.")
    for datastore, amount in needed.items():
        if datastore.reported_free < amount < datastore.free:
            message = (
                f"Datastore {datastore} has {size(datastore.reported_free)} free, and the disks may grow to "
                f"{size(amount)}. Its LIMIT_MB allows that."
            )
            findings.advise("datastore", ("deployment", "datastores", "system"), message, "Watch its free space.")
