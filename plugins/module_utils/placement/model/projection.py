"""The cloud as it will be after some changes, for a plan of what follows them. It counts CPU, memory and devices."""

from __future__ import annotations

import xml.etree.ElementTree as ET
from collections.abc import Collection, Sequence
from copy import copy
from dataclasses import replace

from ...cloud.hosts import Host
from ...cloud.snapshot import Snapshot
from ...cloud.tags import Key
from ...cloud.vms import Nic, Vm, VmDisk
from ...spec.model import ROUTER, Group
from ..existing.as_built import AsBuilt
from ..existing.topology import topology_digest, topology_labels
from ..filters.hardware import after_hosting
from ..resolve.context import Context
from ..resolve.targets import TargetNic
from ..solver.problem import Spot
from .balancer import balancer_context
from .scheduler_rules import grouping_for, rules_for

_BLANK = ET.Element("VM")


def projected(context: Context, gone: Collection[Vm], added: Sequence[Vm]) -> Context:
    """A VM that changes or moves is in both."""
    hosts = dict(context.snapshot.hosts)
    snapshot = copy(context.snapshot)
    snapshot.hosts = hosts
    gone_ids = {vm.id for vm in gone}
    for vm in gone:
        if host := snapshot.host_of(vm):
            devices = tuple(replace(item, vm_id=-1) if item.vm_id == vm.id else item for item in host.pci)
            stays = any(other.id == vm.id for other in added)
            hosts[host.id] = _with_room(host if stays else replace(host, pci=devices), vm, 1)
    for vm in added:
        if host := snapshot.host_of(vm):
            if vm.id not in gone_ids:
                host = after_hosting(host, [context.deployment.group(vm.group)])
            hosts[host.id] = _with_room(host, vm, -1)
    owned = context.owned.at(snapshot)
    vms = [*(vm for vm in context.owned.vms if vm.id not in gone_ids), *added]
    # In the order of their ids, as a listing has them. A planned VM is newer than any other.
    vars(owned)["vms"] = sorted(vms, key=lambda vm: (vm.is_planned, abs(vm.id)))
    home = replace(context.home, hosts=tuple(hosts[host.id] for host in context.home.hosts))
    return Context(context.deployment, owned, home)


def _with_room(host: Host, vm: Vm, sign: int) -> Host:
    return replace(host, free_cpu=host.free_cpu + sign * vm.cpu, free_memory=host.free_memory + sign * vm.memory)


def at_spot(snapshot: Snapshot, vm: Vm, spot: Spot) -> Vm:
    name = snapshot.hosts[spot.host].name if spot.host in snapshot.hosts else vm.host_name
    return replace(vm, host_name=name, host_id=spot.host, cluster_id=spot.cluster, datastore_id=spot.datastore)


def as_running(
    context: Context, group: Group, name: str, index: int | None, spot: Spot, number: int, version: str
) -> Vm:
    """Returns a VM to come as it will be once it works. `number` counts the planned VMs of one forecast."""
    target, owned = context.target_at(group, spot), context.owned
    joins = group.is_node and context.deployment.provisioner.installs_rke2
    details = {Key.INDEX: index, Key.JOINED: "YES" if joins else None, Key.KUBERNETES: version if joins else None}
    grouping = grouping_for(context.deployment)
    vm_group, role = grouping.served_by(owned.vm_groups), grouping.role_of.get(group.name)
    vm = replace(
        Vm.read(_BLANK),
        id=-number,
        name=name,
        uid=owned.owner.id,
        tag=owned.tag(group.name, {**details, **AsBuilt.planned(target).marks(owned.salt)}),
        has_tag_attribute=True,
        state="RUNNING",
        was_deployed=True,
        has_run=True,
        cpu=group.cpu,
        vcpu=group.vcpu,
        memory=group.memory,
        disks=tuple(
            VmDisk(disk.image.id if disk.image else None, disk.size, True, id=n) for n, disk in enumerate(target.disks)
        ),
        nics=tuple(_nic(nic, f"({name})", n) for n, nic in enumerate(target.nics)),
        pci_count=len(group.pci),
        is_pinned=group.is_pinned,
        membership=(vm_group.id if vm_group else -1, role) if role else None,
        attributes=rules_for(context, group, spot).attributes(),
        context=balancer_context(context, {}) if group.role == ROUTER else {},
    )
    vm = at_spot(context.snapshot, vm, spot)
    labels = topology_digest(topology_labels(context, vm))
    return replace(vm, tag=vm.tag and vm.tag.changed({Key.LABELS: labels}))


def _nic(nic: TargetNic, address: str, number: int) -> Nic:
    groups = nic.network.security_group_ids.union(nic.security_group_ids)
    return Nic(nic.network.id, address, "", number, nic.model, groups)
