"""Limits that all hosts share: free addresses, the space on shared datastores, and quotas."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from ...cloud.accounts import Quota
from ...cloud.fields import Named
from ...cloud.vms import Vm
from ...findings import Check, Findings, Path
from ...spec.model import ROUTER
from ...wording import counted, cpus, listed, size
from ..solver.problem import Resource
from .context import Context
from .targets import Store, Target

# Amounts by the kind of object, its id, and the name that OpenNebula's quotas have for the amount.
Consumption: TypeAlias = "Counter[tuple[str, int | None, str]]"

_UNITS: dict[str, Callable[[float], str]] = {"CPU": cpus, "MEMORY": size, "SIZE": size, "SYSTEM_DISK_SIZE": size}


@dataclass(frozen=True)
class SharedLimit:
    resource: Resource
    check: Check
    path: Path
    kind: str
    scope: frozenset[int]  # Empty for everything of the kind.
    metric: str
    free: int
    description: str
    shortfall: Callable[[int, int], tuple[str, str]]  # The message and the hint, from what is needed and free.

    def charge(self, consumption: Consumption) -> int:
        return sum(
            amount
            for (kind, object_id, metric), amount in consumption.items()
            if kind == self.kind and metric == self.metric and (not self.scope or object_id in self.scope)
        )


def planned_consumption(target: Target, store: Store | None) -> Consumption:
    group = target.group
    used = _vm(target.site.cluster.id, group.cpu, group.memory, len(group.pci), is_running=True)
    used["VM", target.site.cluster.id, "SYSTEM_DISK_SIZE"] = store.size if store else 0
    # The router's public NIC has the floating address only.
    networks = [target.site.networks.get("private")] if group.role == ROUTER else target.networks
    used.update(("NETWORK", network.id, "LEASES") for network in networks if network)
    used.update(("IMAGE", disk.source.image.id, "RVMS") for disk in target.disks if disk.source and disk.source.image)
    if store:
        used["SYSTEM", store.datastore.id, "SIZE"] = store.size
        used.update({("DATASTORE", key, "SIZE"): amount for key, amount in store.beside_images.items()})
    return used


def actual_consumption(vm: Vm) -> Consumption:
    used = _vm(
        vm.cluster_id,
        vm.cpu,
        vm.memory,
        vm.pci_count,
        is_running=vm.state not in ("POWEROFF", "SUSPENDED", "STOPPED", "UNDEPLOYED"),
    )
    on_system = sum(disk.size for disk in vm.disks if disk.is_on_system_datastore)
    used["VM", vm.cluster_id, "SYSTEM_DISK_SIZE"] = used["SYSTEM", vm.datastore_id, "SIZE"] = on_system
    used.update(("NETWORK", nic.network_id, "LEASES") for nic in vm.nics if nic.address or not nic.floating_address)
    used.update(("IMAGE", disk.image_id, "RVMS") for disk in vm.disks if disk.image_id is not None)
    return used


def _vm(cluster_id: int | None, cpu: int, memory: int, devices: int, is_running: bool) -> Consumption:
    amounts = {"VMS": 1, "CPU": cpu, "MEMORY": memory, "PCI_DEV": devices}
    prefixes = ("", "RUNNING_") if is_running else ("",)
    return Counter({("VM", cluster_id, prefix + key): n for prefix in prefixes for key, n in amounts.items()})


def find_limits(context: Context, targets: list[Target], findings: Findings) -> list[SharedLimit]:
    limits = [*_leases(targets), *_space(targets), *_quotas(context, findings)]
    return list({limit.resource: limit for limit in limits}.values())


def _leases(targets: list[Target]) -> Iterator[SharedLimit]:
    def shortfall(network: Named, needed: int, free: int) -> tuple[str, str]:
        message = f"Network {network} has {counted(free, 'free address', 'free addresses')}, and {needed} are needed."
        return message, f"Add {needed - free} with `onevnet addar {network.id}`, or use a larger network."

    for site in (target.site for target in targets):
        for kind, network in site.networks.items():
            path, scope = site.location.networks[kind].path, frozenset([network.id])
            text = partial(shortfall, network)
            free = network.free_leases
            about = f"Network {network} has {counted(free, 'free address', 'free addresses')}"
            yield SharedLimit(("lease", network.id), "network", path, "NETWORK", scope, "LEASES", free, about, text)


def _space(targets: list[Target]) -> Iterator[SharedLimit]:
    def shortfall(datastore: Named, spare: int, needed: int, free: int) -> tuple[str, str]:
        message = f"Datastore {datastore} has {size(free + spare)} free, and the disks need {size(needed + spare)}."
        return message, f"Free {size(needed - free)} there, lower disk_size, or use another datastore."

    for target in targets:
        # The scheduler wants a VM's disks to be smaller than the free space, not equal to it.
        holders = [("SYSTEM", "system", 1, store.datastore) for store in target.stores if store.datastore.is_shared]
        holders += [
            ("DATASTORE", "image", 0, d.source.datastore) for d in target.disks if d.source and d.source.datastore
        ]
        for kind, key, spare, datastore in holders:
            named = target.site.location.datastores.get(key)
            path = named.path if named else ("deployment", "datastores", key)
            resource = ("disk" if kind == "SYSTEM" else "image space", datastore.id)
            scope, text = frozenset([datastore.id]), partial(shortfall, datastore, spare)
            about = f"Datastore {datastore} has {size(datastore.free)} free"
            yield SharedLimit(resource, "datastore", path, kind, scope, "SIZE", datastore.free - spare, about, text)


def _quotas(context: Context, findings: Findings) -> Iterator[SharedLimit]:
    owner = context.owned.owner
    of_group = context.snapshot.group_quotas(owner.gid)
    if of_group is None:
        findings.skip("quota", f"User {context.snapshot.caller.name} may not read the quotas of group {owner.gid}.")
    for quota in (*owner.quotas, *(of_group or ())):
        free = math.floor(round((quota.limit - quota.used) * _scale(quota), 3))
        resource = ("quota", quota.holder, quota.kind, quota.scope, quota.metric)
        about, text = _quota_description(context, quota, free), partial(_quota_shortfall, context, quota)
        yield SharedLimit(resource, "quota", ("deployment",), quota.kind, quota.scope, quota.metric, free, about, text)


def _quota_description(context: Context, quota: Quota, free: int) -> str:
    if quota.kind == "VM":
        where = f" in cluster {listed(map(context.snapshot.cluster, sorted(quota.scope)))}" if quota.scope else ""
    else:
        where = f" on {quota.kind.lower()} {listed(sorted(quota.scope))}"
    name = f"default {quota.metric}" if quota.is_default else quota.metric
    whole, left = _amount(quota, quota.limit * _scale(quota)), _amount(quota, max(free, 0))
    return f"The {name} quota of {quota.holder}{where} is {whole}, of which {left} is free"


def _quota_shortfall(context: Context, quota: Quota, needed: int, free: int) -> tuple[str, str]:
    message = f"{_quota_description(context, quota, free)}, and the deployment needs {_amount(quota, needed)}."
    enough, command = _amount(quota, quota.limit * _scale(quota) + needed - free), f"one{quota.holder.split()[0]} quota"
    return message, f"Ask an administrator to raise it to {enough} (`{command}`), or ask for less."


def _scale(quota: Quota) -> int:
    return 100 if quota.metric.endswith("CPU") else 1


def _amount(quota: Quota, amount: float) -> str:
    return _UNITS.get(quota.metric.removeprefix("RUNNING_"), "{:.0f}".format)(amount)
