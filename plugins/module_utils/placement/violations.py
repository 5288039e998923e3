"""The hard rules that existing VMs break."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from ..cloud.fields import Named
from ..cloud.vms import Vm
from ..findings import Path
from ..spec.model import Group
from ..wording import listed
from .clauses import clauses_of
from .survey import Survey

Members = Mapping[str, Sequence[Vm]]


@dataclass(frozen=True)
class Violation:
    path: Path
    vms: tuple[Vm, ...]
    message: str


def find_violations(survey: Survey, members: Members) -> list[Violation]:
    placed = {name: [vm for vm in vms if vm.host_id is not None] for name, vms in members.items()}
    found: list[Violation] = []
    for group in survey.deployment.groups:
        if vms := placed.get(group.name):
            found += [*misplaced(survey, group, vms), *_crowded(survey, group, vms)]
    return [*found, *_parted(survey, placed), *_adjacent(survey, placed)]


def misplaced(survey: Survey, group: Group, vms: Sequence[Vm]) -> Iterator[Violation]:
    """VMs that are wrong where they are, wherever the others may be."""
    clauses = [clause for clause in clauses_of(group) if not clause.depends_on_load and not clause.is_implied]
    sites = survey.sites(group)
    for vm in vms:
        site, host = survey.site_in(group, vm.cluster_id), survey.host_of(vm)
        if site is None:
            if sites:
                where, wanted = survey.snapshot.cluster(vm.cluster_id or 0), listed((s.cluster for s in sites), "or")
                yield Violation(sites[0].path, (vm,), f"{vm.name} is in cluster {where}, not in {wanted}.")
        elif (named := site.location.datastores.get("system")) and _is_astray(vm, site.system_datastores):
            message = f"{vm.name} is on system datastore {vm.datastore_id}, not on {site.system_datastores[0]}."
            yield Violation(named.path, (vm,), message)
        elif host and (broken := next((clause for clause in clauses if not clause.allows(host)), None)):
            yield Violation(
                group.origin(broken.key), (vm,), f"{vm.name} is on host {host}, which {broken.reason.phrase}."
            )


def _is_astray(vm: Vm, datastores: Sequence[Named]) -> bool:
    return bool(datastores) and vm.datastore_id != datastores[0].id


def _names(vms: Sequence[Vm]) -> str:
    return listed(vm.name for vm in vms)


def _crowded(survey: Survey, group: Group, vms: Sequence[Vm]) -> Iterator[Violation]:
    scheduling = group.scheduling
    if scheduling.policy != "spread":
        return
    by_domain: dict[Hashable, list[Vm]] = defaultdict(list)
    for vm in vms:
        if (spot := survey.spot_of(group, vm)) and spot.domain is not None:
            by_domain[spot.domain].append(vm)
    for domain, held in by_domain.items():
        if len(held) > scheduling.max_per_domain:
            where = f"{scheduling.spread_by} {held[0].host_name if scheduling.spread_by == 'host' else domain}"
            message = f"{_names(held)} share {where}, and policy spread allows {scheduling.max_per_domain} there."
            yield Violation(group.origin("policy"), tuple(held), message)


def _parted(survey: Survey, placed: Members) -> Iterator[Violation]:
    for names in survey.deployment.together_sets():
        vms = [vm for name in names for vm in placed.get(name, ())]
        if len({vm.host_id for vm in vms}) > 1:
            hosts = listed(dict.fromkeys(vm.host_name for vm in vms))
            message = f"The VMs of {listed(names)} are on hosts {hosts}, and policy together wants one host."
            yield Violation(survey.deployment.group(names[0]).origin("policy"), tuple(vms), message)


def _adjacent(survey: Survey, placed: Members) -> Iterator[Violation]:
    for a, b in survey.deployment.avoiding_pairs():
        shared = {vm.host_id for vm in placed.get(a, ())} & {vm.host_id for vm in placed.get(b, ())}
        avoider = survey.deployment.group(a if b in survey.deployment.group(a).scheduling.avoid else b)
        for host_id in sorted(shared, key=str):
            vms = [vm for name in (a, b) for vm in placed[name] if vm.host_id == host_id]
            message = f"{_names(vms)} share host {vms[0].host_name}, and groups {a} and {b} must avoid each other."
            yield Violation(avoider.origin("avoid"), tuple(vms), message)
