"""Counts how many more VMs of a group would fit. What depends only on the hosts is worked out once for all groups."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache

from ...cloud.hosts import Host
from ...cloud.snapshot import Snapshot
from ...cloud.vms import Vm
from ..expressions.requirement import parse_requirement
from ..expressions.tokens import ExpressionError
from ..filters.candidates import local_disk
from ..filters.hardware import Hardware
from ..resolve.domains import CLUSTER, DATASTORE, HOST
from ..solver.problem import FIRST, Ledger, Resource
from .growth import Growth, Option

_ENDLESS = 2**31


class Headroom:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._working = defaultdict[int, list[Host]](list)
        for host in (host for host in snapshot.hosts.values() if not host.trouble):
            self._working[host.cluster_id].append(host)
        self._failing, self._allowed = cache(self._find_failing), cache(self._find_allowed)
        self._rooms, self._values = cache(self._find_rooms), cache(self._find_values)

    def of(self, growth: Growth | None, survive: str = "", everyone: Collection[Vm] = ()) -> int | None:
        """Under `survive`, room is kept for the VMs of `everyone` that one domain holds."""
        if growth is None:
            return None
        try:
            count = sum(self._filled(growth, is_limited=True).values())
        except ExpressionError:
            return None
        return min(count, self._after_a_loss(growth, survive, everyone)) if survive and count else count

    def _filled(self, growth: Growth, is_limited: bool) -> Mapping[int, int]:
        """By host, once no more fit. The options take their turns."""
        kind, most = growth.spread or (HOST, 0)
        held = Counter(self._domain_of(kind, vm) for vm in growth.vms if vm.host_id is not None)
        closed, ledger = self._closed(growth), Ledger([growth.free])
        placed, on_disks = Counter[int](), Counter[Resource]()
        for option in growth.options:
            open_rooms = self._open_rooms(growth, option)
            rooms = {host: room - placed.get(host, 0) for host, room in open_rooms if host not in closed}
            hosts = self._snapshot.hosts
            disks = {host: local_disk(hosts[host], option.datastore_id) for host in rooms} if option.local_size else {}
            for host, (disk, free) in disks.items():
                rooms[host] = max(0, min(rooms[host], (free - on_disks[disk]) // option.local_size))
            left = ledger.room(option.shared, FIRST, _ENDLESS) if is_limited else _ENDLESS
            if growth.spread:
                rooms = _shared_out(rooms, left, self._domains(kind, option), most, held)
            elif sum(rooms.values()) > left:
                rooms = _shared_out(rooms, left, self._values(HOST), _ENDLESS, Counter())
            placed.update(rooms)
            on_disks.update({disk: rooms.get(host, 0) * option.local_size for host, (disk, _free) in disks.items()})
            ledger.take(option.shared, FIRST, sum(rooms.values()))
        return placed

    def _closed(self, growth: Growth) -> Collection[int | None]:
        if growth.companions is None:
            return {vm.host_id for vm in growth.rivals}
        homes = {vm.host_id for vm in growth.companions} - {None}
        rooms = self._filled(replace(growth, companions=None), is_limited=False)
        home = max((host for host in rooms if host in homes or not homes), key=rooms.__getitem__, default=None)
        return {host for host in self._snapshot.hosts if host != home}

    def _after_a_loss(self, growth: Growth, kind: str, everyone: Collection[Vm]) -> int:
        """A cautious figure: each lost VM takes as many places of this group's size as would hold it."""

        def places(vm: Vm) -> int:
            return math.ceil(max(vm.cpu / growth.cpu, vm.memory / growth.memory))

        def spare(rooms: Mapping[int, int], lost: Iterable[tuple[Vm, int]]) -> int:
            domains, gone = self._values(kind), Counter[Hashable]()
            for host_id, room in rooms.items():
                gone[domains[host_id]] += room
            for vm, count in lost:
                gone[self._domain_of(kind, vm)] += count
            return max(0, sum(rooms.values()) - max(gone.values(), default=0))

        on_hosts = self._filled(replace(growth, spread=None), is_limited=False)
        count = spare(on_hosts, ((vm, places(vm)) for vm in everyone if vm not in growth.rivals))
        if growth.spread:
            return min(count, spare(self._filled(growth, is_limited=False), ((vm, 1) for vm in growth.vms)))
        return count

    def _open_rooms(self, growth: Growth, option: Option) -> Iterable[tuple[int, int]]:
        if growth.hardware:
            return self._rooms_with_hardware(growth, option)
        return self._rooms(option.cluster_id, growth.expressions, growth.cpu, growth.memory)

    def _rooms_with_hardware(self, growth: Growth, option: Option) -> Iterator[tuple[int, int]]:
        groups = [growth.hardware] if growth.hardware else []
        hardware = Hardware(groups)
        for host in self._allowed(option.cluster_id, growth.expressions):
            if host.pci or not groups[0].pci:
                yield host.id, Ledger([hardware.capacity(host)]).room(hardware.uses(groups[0], host), FIRST, _ENDLESS)

    def _find_rooms(
        self, cluster_id: int, expressions: tuple[str, ...], cpu: int, memory: int
    ) -> list[tuple[int, int]]:
        hosts = self._allowed(cluster_id, expressions)
        return [
            (host.id, room) for host in hosts if (room := min(host.free_cpu // cpu, host.free_memory // memory)) > 0
        ]

    def _find_allowed(self, cluster_id: int, expressions: tuple[str, ...]) -> list[Host]:
        failing = set[int]().union(*(self._failing(cluster_id, expression) for expression in expressions))
        return [host for host in self._working[cluster_id] if host.id not in failing]

    def _find_failing(self, cluster_id: int, expression: str) -> set[int]:
        requirement = parse_requirement(expression)
        return {host.id for host in self._working[cluster_id] if not requirement.matches(host)}

    def _domains(self, kind: str, option: Option) -> Mapping[int, Hashable]:
        return dict.fromkeys(self._snapshot.hosts, option.datastore_id) if kind == DATASTORE else self._values(kind)

    def _domain_of(self, kind: str, vm: Vm) -> Hashable:
        return (
            vm.datastore_id if kind == DATASTORE else self._values(kind).get(-1 if vm.host_id is None else vm.host_id)
        )

    def _find_values(self, kind: str) -> Mapping[int, Hashable]:
        hosts = self._snapshot.hosts.values()
        if kind in (HOST, CLUSTER):
            return {host.id: host.id if kind == HOST else host.cluster_id for host in hosts}
        return {host.id: host.attribute(kind) for host in hosts}


def _shared_out(
    rooms: Mapping[int, int], left: int, domains: Mapping[int, Hashable], most: int, held: Counter[Hashable]
) -> dict[int, int]:
    """No more than `left` in all, nor than `most` in a domain. It adds them to `held`."""
    taken = {}
    for host, room in rooms.items():
        if not left:
            break
        if (count := min(room, left, most - held[domains[host]])) > 0:
            taken[host] = count
            held[domains[host]] += count
            left -= count
    return taken
