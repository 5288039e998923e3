"""Whether the networks can give the VMs to come the addresses that they need."""

from __future__ import annotations

from collections.abc import Iterator

from ...findings import Findings, Path
from ...spec.model import ROUTER
from ...wording import counted, listed
from ..existing.members import Members
from ..resolve.addressing import Addressing
from ..resolve.context import Context


def check_address_ranges(context: Context, members: Members, findings: Findings) -> None:
    deployment = context.deployment
    for path, addressing in _networks_in_need(context, members):
        network = addressing.network
        if network.ranges and not addressing.ranges:
            whom = "the router and the nodes" if addressing.has_router else "the VMs"
            message = f"Network {network} has no address range for {whom}. {addressing.explained()}"
            findings.error("network", path, message, f"Add one of type IP4 with `onevnet addar {network.id}`.")
            continue
        places_router = addressing.has_router and members.creates(ROUTER) and not addressing.is_floating_only
        if not deployment.provisioner.makes_vms:
            _refuse_strays(addressing, addressing.to_come, "Cluster API's VMs", path, findings)
        elif not addressing.ranges or not addressing.ranges[0].first:
            _refuse_strays(addressing, addressing.to_come, "VMs with no IPv4 address", path, findings)
        elif places_router:
            count = members.wanted[ROUTER] + (not context.owned.routers)
            _refuse_strays(addressing, count, "The router's VMs", path, findings)
        for item in (item for item in addressing.ranges if item.ipam_driver):
            findings.skip(
                "network", f"The IPAM driver {item.ipam_driver} gives out the addresses of network {network}."
            )


def check_public_address(context: Context, members: Members, findings: Findings) -> None:
    address, network = context.deployment.public_address, context.home.networks.get("public")
    path = (ROUTER, "public_address")
    if not (address and network and context.deployment.group(ROUTER).count):
        return
    if routers := context.owned.routers:
        if routers[0].addresses[0] != address:
            message = f"The router has the address {routers[0].addresses[0]}, not {address}, and keeps it."
            findings.advise("network", path, message, "Only destroy and a new deployment change it.")
    elif (holder := network.range_of(address)) is None:
        hint = f"It has {counted(len(network.ranges), 'range')}: {listed(network.ranges) or 'none'}."
        findings.error("network", path, f"Address {address} is not in network {network}.", hint)
    elif members.creates(ROUTER) and holder.offset_of(address) in holder.taken:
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


def _networks_in_need(context: Context, members: Members) -> Iterator[tuple[Path, Addressing]]:
    groups = (group for group in context.deployment.groups if members.creates(group.name))
    paths = {
        network: target.site.location.networks[kind].path
        for group in groups
        for target in context.targets(group)
        for kind, network in target.site.networks.items()
        if network in target.networks
    }
    return ((path, context.addressing(network)) for network, path in paths.items())


def _refuse_strays(addressing: Addressing, count: int, whose: str, path: Path, findings: Findings) -> None:
    if stray := addressing.stray_range(count):
        message = (
            f"{whose} cannot ask for an address, and network {addressing.network} would give them one from "
            f"range {stray}, which {addressing.why_not(stray)}."
        )
        findings.error("network", path, message, addressing.reservation_hint(addressing.ranges[0]))
