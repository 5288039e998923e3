"""Limits that all hosts share: free addresses, the space on shared datastores, and quotas."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from ...cloud.accounts import Quota, User
from ...cloud.fields import Named
from ...cloud.snapshot import Snapshot
from ...cloud.vms import Vm
from ...findings import Check, Findings, Path
from ...wording import counted, cpus, listed, size
from ..solver.problem import Resource, Uses
from .addressing import Addressing
from .consumption import WHOLE_METRICS, Consumption, actual_consumption, scale_of
from .context import Context
from .targets import Target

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
    uid: int | None = None  # Of a user's quota,
    gid: int | None = None  # and of a group's.

    def refund(self, vm: Vm) -> int:
        """What the VM takes of it now. A team's VMs are charged to several users."""
        pays = self.uid in (None, vm.uid) and self.gid in (None, vm.gid)
        return self.charge(actual_consumption(vm)) if pays else 0

    def charge(self, consumption: Consumption) -> int:
        return sum(
            amount
            for (kind, object_id, metric), amount in consumption.items()
            if kind == self.kind and metric == self.metric and (not self.scope or object_id in self.scope)
        )


def charges(limits: Iterable[SharedLimit], consumption: Consumption) -> Uses:
    return tuple((limit.resource, amount) for limit in limits if (amount := limit.charge(consumption)))


def find_limits(context: Context, targets: list[Target], findings: Findings) -> list[SharedLimit]:
    quotas = quota_limits(context.snapshot, context.owned.owner, findings)
    limits = [*_leases(context, targets), *_space(targets), *quotas]
    return list({limit.resource: limit for limit in limits}.values())


def _leases(context: Context, targets: list[Target]) -> Iterator[SharedLimit]:
    # On a further network the nodes need not reach each other, so any range that leases will do.
    for nic in (nic for target in targets for nic in target.further_nics):
        leasing = tuple(item for item in nic.network.ranges if not item.is_shared)
        yield _lease_limit(Addressing(nic.network, leasing, to_come=0), nic.path)
    for site in (target.site for target in targets):
        for kind, network in site.networks.items():
            addressing = context.addressing(network)
            if addressing.ranges or not network.ranges:  # To have only ranges of no use is an error of its own.
                yield _lease_limit(addressing, site.location.networks[kind].path)


def _lease_limit(addressing: Addressing, path: Path) -> SharedLimit:
    network, free = addressing.network, addressing.free
    about, text = _free_addresses(network, free), partial(_lease_shortfall, addressing)
    scope = frozenset([network.id])
    return SharedLimit(("lease", network.id), "network", path, "ADDRESS", scope, "LEASES", free, about, text)


def _free_addresses(network: Named, free: int) -> str:
    return f"Network {network} has {counted(free, 'free address', 'free addresses')}"


def _lease_shortfall(addressing: Addressing, needed: int, free: int) -> tuple[str, str]:
    network = addressing.network
    message = f"{_free_addresses(network, free)}, and {needed} are needed. {addressing.explained()}".rstrip()
    hint = f"Add {needed - free} with `onevnet addar {network.id}`, or use a larger network."
    others = (item for item in network.ranges if item.first and item not in addressing.ranges)
    if roomy := next((item for item in others if item.free >= needed), None):
        hint = f"{addressing.reservation_hint(roomy)} Or add {needed - free} addresses to the subnet in use."
    return message, hint


def _space(targets: list[Target]) -> Iterator[SharedLimit]:
    def shortfall(datastore: Named, spare: int, needed: int, free: int) -> tuple[str, str]:
        message = f"Datastore {datastore} has {size(free + spare)} free, and the disks need {size(needed + spare)}."
        return message, f"Free {size(needed - free)} there, lower disk_size, or use another datastore."

    # The scheduler wants a VM's disks to be smaller than the free space, not equal to it. An import may fill it.
    holding_disks = {key for target in targets for store in target.stores for key in store.beside_images}
    for target in targets:
        holders = [("SYSTEM", "system", 1, store.datastore) for store in target.stores if store.datastore.is_shared]
        origins = (disk.source.datastore for disk in target.disks if disk.source and disk.source.datastore)
        holders += [("IMAGE_SPACE", "image", int(origin.id in holding_disks), origin) for origin in origins]
        for kind, key, spare, datastore in holders:
            named = target.site.location.datastores.get(key)
            path = named.path if named else ("deployment", "datastores", key)
            resource = ("disk" if kind == "SYSTEM" else "image space", datastore.id)
            scope, text = frozenset([datastore.id]), partial(shortfall, datastore, spare)
            about = f"Datastore {datastore} has {size(datastore.free)} free"
            yield SharedLimit(resource, "datastore", path, kind, scope, "SIZE", datastore.free - spare, about, text)


def quota_limits(snapshot: Snapshot, user: User, findings: Findings) -> Iterator[SharedLimit]:
    """Those of the user, and of the group that they are charged in."""
    of_group = snapshot.group_quotas(user.gid)
    if of_group is None:
        findings.skip("quota", f"User {snapshot.caller.name} may not read the quotas of group {user.gid}.")
    # A generic quota stays on an account after oned.conf has ceased to name it, and then limits nothing.
    metrics = {"CPU", *WHOLE_METRICS, *snapshot.settings.generic_quotas}
    for quota in (*user.quotas, *(of_group or ())):
        if quota.metric.removeprefix("RUNNING_") not in metrics:
            continue
        free = math.floor(round((quota.limit - quota.used) * _scale(quota), 3))
        resource = ("quota", quota.holder, quota.kind, quota.scope, quota.metric)
        about, text = _quota_description(snapshot, quota, free), partial(_quota_shortfall, snapshot, quota)
        payer = (user.id, None) if quota in user.quotas else (None, user.gid)
        yield SharedLimit(
            resource, "quota", ("deployment",), quota.kind, quota.scope, quota.metric, free, about, text, *payer
        )


def _quota_description(snapshot: Snapshot, quota: Quota, free: int) -> str:
    if quota.kind == "VM":
        where = f" in cluster {listed(map(snapshot.cluster, sorted(quota.scope)))}" if quota.scope else ""
    else:
        where = f" on {quota.kind.lower()} {listed(sorted(quota.scope))}"
    name = f"default {quota.metric}" if quota.is_default else quota.metric
    whole, left = _amount(quota, quota.limit * _scale(quota)), _amount(quota, max(free, 0))
    return f"The {name} quota of {quota.holder}{where} is {whole}, of which {left} is free"


def _quota_shortfall(snapshot: Snapshot, quota: Quota, needed: int, free: int) -> tuple[str, str]:
    message = f"{_quota_description(snapshot, quota, free)}, and the deployment needs {_amount(quota, needed)}."
    enough, command = _amount(quota, quota.limit * _scale(quota) + needed - free), f"one{quota.holder.split()[0]} quota"
    return message, f"Ask an administrator to raise it to {enough} (`{command}`), or ask for less."


def _scale(quota: Quota) -> int:
    return scale_of(quota.metric)


def _amount(quota: Quota, amount: float) -> str:
    unit = _UNITS.get(quota.metric.removeprefix("RUNNING_"))
    return unit(amount) if unit else f"{amount / _scale(quota):.10g}"
