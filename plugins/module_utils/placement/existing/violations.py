"""The hard rules that existing VMs break."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from ...cloud.fields import Named
from ...cloud.vms import Vm
from ...findings import Path
from ...spec.model import Group
from ...wording import listed
from ..filters.host_filters import filters_of
from ..resolve.context import Context

VmsByGroup = Mapping[str, Sequence[Vm]]


@dataclass(frozen=True)
class Violation:
    path: Path
    vms: tuple[Vm, ...]
    message: str
    hint: str = ""  # What would help where no move does, if that is known.


def find_violations(context: Context, members: VmsByGroup) -> list[Violation]:
    placed = {name: [vm for vm in vms if vm.host_id is not None] for name, vms in members.items()}
    found: list[Violation] = []
    for group in context.deployment.groups:
        if vms := placed.get(group.name):
            found += [*misplaced(context, group, vms), *_crowded(context, group, vms)]
    return [*found, *_parted(context, placed), *_adjacent(context, placed)]


def misplaced(context: Context, group: Group, vms: Sequence[Vm]) -> Iterator[Violation]:
    """VMs that are wrong where they are, wherever the others may be."""
    filters = [
        host_filter
        for host_filter in filters_of(group)
        if not host_filter.requirement.depends_on_load and not host_filter.is_implied
    ]
    sites = context.sites(group)
    for vm in vms:
        site, host = context.site_in(group, vm.cluster_id), context.snapshot.host_of(vm)
        if site is None:
            if sites:
                where, wanted = context.snapshot.cluster(vm.cluster_id or 0), listed((s.cluster for s in sites), "or")
                yield Violation(sites[0].path, (vm,), f"{vm.name} is in cluster {where}, not in {wanted}.")
        elif (named := site.location.datastores.get("system")) and _is_astray(vm, site.system_datastores):
            message = f"{vm.name} is on system datastore {vm.datastore_id}, not on {site.system_datastores[0]}."
            yield Violation(named.path, (vm,), message)
        elif host and (broken := next((host_filter for host_filter in filters if not host_filter.allows(host)), None)):
            yield Violation(
                group.origin(broken.key), (vm,), f"{vm.name} is on host {host}, which {broken.reason.phrase}."
            )


def _is_astray(vm: Vm, datastores: Sequence[Named]) -> bool:
    return bool(datastores) and vm.datastore_id != datastores[0].id


def _names(vms: Sequence[Vm]) -> str:
    return listed(vm.name for vm in vms)


def _crowded(context: Context, group: Group, vms: Sequence[Vm]) -> Iterator[Violation]:
    scheduling = group.scheduling
    if scheduling.policy != "spread":
        return
    by_domain: dict[Hashable, list[Vm]] = defaultdict(list)
    for vm in vms:
        if (spot := context.spot_of(group, vm)) and spot.domain is not None:
            by_domain[spot.domain].append(vm)
    for domain, held in by_domain.items():
        if len(held) > scheduling.max_per_domain:
            where = f"{scheduling.spread_by} {held[0].host_name if scheduling.spread_by == 'host' else domain}"
            message = f"{_names(held)} share {where}, and policy spread allows {scheduling.max_per_domain} there."
            yield Violation(group.origin("policy"), tuple(held), message)


def _parted(context: Context, placed: VmsByGroup) -> Iterator[Violation]:
    for names in context.deployment.together_sets():
        vms = [vm for name in names for vm in placed.get(name, ())]
        if len({vm.host_id for vm in vms}) > 1:
            hosts = listed(dict.fromkeys(vm.host_name for vm in vms))
            message = f"The VMs of {listed(names)} are on hosts {hosts}, and policy together needs one host."
            yield Violation(context.deployment.group(names[0]).origin("policy"), tuple(vms), message)


def _adjacent(context: Context, placed: VmsByGroup) -> Iterator[Violation]:
    for a, b in context.deployment.avoiding_pairs():
        shared = {vm.host_id for vm in placed.get(a, ())} & {vm.host_id for vm in placed.get(b, ())}
        avoider = context.deployment.group(a if b in context.deployment.group(a).scheduling.avoid else b)
        for host_id in sorted(shared, key=str):
            vms = [vm for name in (a, b) for vm in placed[name] if vm.host_id == host_id]
            message = f"{_names(vms)} share host {vms[0].host_name}, and groups {a} and {b} must avoid each other."
            yield Violation(avoider.origin("avoid"), tuple(vms), message)
