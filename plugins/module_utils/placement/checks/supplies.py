"""The images, datastores and addresses of the VMs still to be created."""

from __future__ import annotations

import ipaddress
from collections import Counter

from ...findings import Findings
from ...spec.model import ROUTER
from ...wording import counted
from ..existing.members import Members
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
    for _group, disk in disks:
        if not (disk.source and (image := disk.source.image)):
            continue
        hint = f"Run `oneimage nonpersistent {image.id}`, or use another image."
        if (wanting := users[image.id] + len(image.vm_ids - leaving)) > 1:
            message = f"Image {image} is persistent, so it serves one VM, and {wanting} would use it."
            findings.error("image", disk.source.path, message, hint)
        elif disk.size != image.size:
            message = f"Image {image} is persistent, so a VM cannot resize it from {image.size} to {disk.size} MB."
            findings.error("image", disk.source.path, message, hint)
        else:
            findings.advise("image", disk.source.path, f"Image {image} is persistent: its VM will write to it.", hint)


def check_public_address(context: Context, members: Members, findings: Findings) -> None:
    address, network = context.deployment.public_address, context.home.networks.get("public")
    path = (ROUTER, "public_address")
    if not (address and network and context.deployment.group(ROUTER).count):
        return
    if routers := context.owned.routers:
        if routers[0].addresses[0] != address:
            message = f"The router has the address {routers[0].addresses[0]}, not {address}, and keeps it."
            findings.advise("network", path, message, "Only destroy and a new deployment change it.")
    elif not network.holds(address):
        ranges = "; ".join(f"{first} to {ipaddress.IPv4Address(first) + size - 1}" for first, size in network.ranges)
        hint = f"It has {counted(len(network.ranges), 'range')}: {ranges or 'none'}."
        findings.error("network", path, f"Address {address} is not in network {network}.", hint)
    elif members.creates(ROUTER) and address in context.snapshot.leases(network.id):
        hint = f"Choose a free one, or release it with `onevnet release {network.id} {address}` if it is on hold."
        findings.error("network", path, f"Address {address} of network {network} is taken.", hint)


def check_router_networks(context: Context, _members: Members, findings: Findings) -> None:
    if not (context.owned.vms and context.deployment.group(ROUTER).count and context.owned.routers):
        return
    for kind, network_id in zip(("public", "private"), context.owned.routers[0].network_ids, strict=False):
        if (wanted := context.home.networks.get(kind)) and wanted.id != network_id:
            has = context.snapshot.networks.get(network_id, network_id)
            message = f"The deployment's router is on {kind} network {has}, and cannot move to {wanted}."
            findings.error(
                "network", context.home.location.networks[kind].path, message, f"Use {has}, or destroy first."
            )
