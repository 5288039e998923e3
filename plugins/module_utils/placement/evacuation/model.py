"""States the VMs of many clusters as one MoveProblem, so that they compete for the same room."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

from ...cloud.snapshot import Snapshot
from ...cloud.vms import Vm
from ..filters.candidates import local_disk
from ..model.formulation import coexisting_pairs
from ..rebalance.problem import Destination, MoveProblem, PlacedVm, Policy, SurvivalRule, VmClass
from ..solver.problem import Resource, Spot, Uses
from .held_rules import VmGroupRules
from .limits import Limit, bare_spot
from .request import Request
from .resident import Options, Resident

_ANY = Policy("any", 1)


@dataclass(frozen=True)
class Leeway:
    """What a plan may do beyond migrating the VMs that must leave. It grows only while a host is not emptied."""

    less_spread: frozenset[int] = frozenset()  # VMs whose wish to stay spread yields.
    aside: frozenset[int] = frozenset()  # VMs on other hosts that may migrate.
    replaceable: frozenset[int] = frozenset()


class EvacuationModel:
    """`vms` and `problem.vms` are in the same order."""

    def __init__(self, snapshot: Snapshot, residents: Sequence[Resident], request: Request, leeway: Leeway) -> None:
        self.snapshot, self.request, self.leeway = snapshot, request, leeway
        self.resident_of = {vm.id: resident for resident in residents for vm in resident.vms}
        members = {vm.id: vm for resident in residents for vm in resident.vms}
        held = VmGroupRules(snapshot, list(members.values()))
        self.vms = [*members.values(), *(vm for vm in held.vms if vm.id not in members)]
        self._key_of = {vm.id: repr(vm.membership) for vm in held.vms}
        for resident in residents:
            self._key_of |= _keys_in(resident)
        self._free = _free_on_hosts(snapshot, residents if leeway.replaceable else _with_numa(residents))
        self._limits: dict[int, list[Limit]] = defaultdict(list)
        self._seated = Counter[Resource]()
        self.limits = [*(limit for resident in residents for limit in resident.limits()), *held.limits()]
        for limit in self.limits:
            self._take_in(limit)
        apart = self._pairs([*held.apart(), *(pair for resident in residents for pair in _avoiding(resident))])
        self._hosts_with: dict[str, set[int | None]] = defaultdict(set)
        for vm in self.vms:
            self._hosts_with[self._key_of[vm.id]].add(vm.host_id)
        self.confined: dict[str, set[int | None]] = {}
        together = list(self._sets([*held.together(), *(vms for item in residents for vms in _sharing(item))]))
        # To move one of these for another's sake would also repair a rule, and that is left to a rebalance.
        self._unsound = {key for a, b in apart if self._hosts_with[a] & self._hosts_with[b] for key in (a, b)}
        self._classes: dict[Hashable, VmClass] = {}
        placed = [self._placed(vm) for vm in self.vms]
        policies = {self._key_of[vm.id]: self._policy(vm) for vm in self.vms}
        self.survivals = {item: rule for item in residents for rule in self._survivals(item)}
        self.problem = MoveProblem(placed, self._free, policies, together, apart, list(self.survivals.values()))

    def must_leave(self, vm: Vm) -> bool:
        return vm.host_id in self.request.evacuate and vm.id in self.resident_of

    def options(self, vm: Vm) -> Options:
        return self.resident_of[vm.id].options(vm, vm.id in self.leeway.replaceable)

    def _spot(self, vm: Vm) -> Spot:
        return self.resident_of[vm.id].spot(vm) if vm.id in self.resident_of else bare_spot(vm)

    def _take_in(self, limit: Limit) -> None:
        if not (limit.is_wish and any(vm.id in self.leeway.less_spread for vm in limit.vms)):
            for vm in (vm for vm in limit.vms if vm.host_id is not None):
                self._limits[vm.id].append(limit)
                self._seated[limit.seat(bare_spot(vm))] += 1

    def _seats(self, vm: Vm, spot: Spot) -> Uses:
        seats = {limit.seat(spot): limit.size(spot) for limit in self._limits[vm.id]}
        self._free |= {seat: size - self._seated[seat] for seat, size in seats.items()}
        return tuple((seat, 1) for seat in seats)

    def _keys(self, vms: Iterable[Vm]) -> list[str]:
        return sorted({self._key_of[vm.id] for vm in vms})

    def _pairs(self, pairs: Iterable[tuple[list[Vm], list[Vm]]]) -> list[tuple[str, str]]:
        keys = (pair for a, b in pairs for pair in product(self._keys(a), self._keys(b)))
        return sorted({(min(a, b), max(a, b)) for a, b in keys if a != b})

    def _sets(self, sharing: Iterable[list[Vm]]) -> Iterator[list[str]]:
        """Those that move as one. Of a set that is parted already, a VM only goes to where another one stays."""
        merged: list[set[str]] = []
        for keys in (set(self._keys(vms)) for vms in sharing if vms):
            linked = keys.union(*(other for other in merged if other & keys))
            merged = [*(other for other in merged if not other & keys), linked]
        for keys in merged:
            hosts = set[int | None]().union(*(self._hosts_with[key] for key in keys))
            if len(hosts) > 1 and (staying := hosts.difference(self.request.evacuate)):
                self.confined |= dict.fromkeys(keys, staying)
            else:
                yield sorted(keys)

    def _placed(self, vm: Vm) -> PlacedVm:
        key, spot, must_leave = self._key_of[vm.id], self._spot(vm), self.must_leave(vm)
        may_move = must_leave or (vm.id in self.leeway.aside and key not in self._unsound and key not in self.confined)
        options = self.options(vm) if may_move else None
        alike = key, options, tuple(self._limits[vm.id])
        if alike not in self._classes:
            self._classes[alike] = VmClass(key, dict(self._destinations(vm, options)) if options else {})
        holds: Uses = ((("cpu", spot.host), vm.cpu), (("memory", spot.host), vm.memory))
        return PlacedVm(self._classes[alike], spot, holds + self._seats(vm, spot), not must_leave)

    def _destinations(self, vm: Vm, options: Options) -> Iterator[tuple[Spot, Destination]]:
        only = self.request.refill or self.confined.get(self._key_of[vm.id])
        for spot, destination in options.destinations.items():
            if only is None or spot.host in only:
                yield spot, destination._replace(seats=self._seats(vm, spot))

    def _survivals(self, resident: Resident) -> Iterator[SurvivalRule]:
        """The spare room is there for the VMs of a host that is out."""
        is_out = any(self.snapshot.hosts[host_id].trouble for host_id in self.request.evacuate)
        for rule in resident.model.problem.survivals if resident.model and resident.vms else ():
            yield SurvivalRule(rule.survival.renamed(partial(_key, resident)), keeps_room=not is_out)

    def _policy(self, vm: Vm) -> Policy:
        """Only what is liked. Policy spread is among the limits, so a crowd that is there already stops nothing."""
        resident = self.resident_of.get(vm.id)
        if resident is None or (self.leeway.aside and not self.request.refill):  # No VM goes aside for balance.
            return _ANY
        if not (resident.context and (group := resident.group_of(vm))):
            return Policy("balance", 1)
        name = group.scheduling.policy
        if name == "spread":
            name = "any" if self.request.refill else "balance"
        return Policy(name, 1, resident.context.weights(group))


def _key(resident: Resident, group: str) -> str:
    return f"{resident.vms[0].id}/{group}"


def _keys_in(resident: Resident) -> dict[int, str]:
    """VMs with one key are under the same rules. That is a whole group, unless some are in another VM group."""
    keys, usual = {}, dict[str, Hashable]()
    for vm in resident.vms:
        kind = vm.membership, resident.group_of(vm) is None
        keys[vm.id] = _key(resident, vm.group) + ("" if usual.setdefault(vm.group, kind) == kind else f"/{kind}")
    return keys


def _with_numa(residents: Sequence[Resident]) -> list[Resident]:
    return [resident for resident in residents if any(group.uses_numa for group in resident.groups.values())]


def _free_on_hosts(snapshot: Snapshot, residents: Sequence[Resident]) -> dict[Resource, int]:
    """Devices and NUMA cells are counted as the groups of `residents` would use them."""
    free: dict[Resource, int] = {}
    local = [item for item in snapshot.datastores.values() if not item.is_shared]
    for host in snapshot.hosts.values():
        free |= {("cpu", host.id): host.free_cpu, ("memory", host.id): host.free_memory}
        free.update(local_disk(host, item.id) for item in local if host.cluster_id in item.cluster_ids)
    for model in filter(None, (resident.model for resident in residents)):
        free |= {resource: min(amount, free.get(resource, amount)) for resource, amount in model.problem.free.items()}
    return free


def _members(resident: Resident, names: Iterable[str]) -> list[Vm]:
    return [vm for name in names for vm in resident.vms if vm.group == name]


def _avoiding(resident: Resident) -> list[tuple[list[Vm], list[Vm]]]:
    pairs = coexisting_pairs(resident.context.deployment) if resident.context else []
    return [(_members(resident, [a]), _members(resident, [b])) for a, b in pairs]


def _sharing(resident: Resident) -> list[list[Vm]]:
    sets = resident.context.deployment.together_sets() if resident.context else []
    return [_members(resident, names) for names in sets]
