"""Sets a deployment on the board, and says which VM should go where, and how."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from ...cloud.vms import Vm
from ...errors import OneksError
from ...findings import Findings
from ...spec.model import CONTROL_PLANE, SEED, Group
from ..existing.members import Members
from ..existing.quorum import may_disturb
from ..existing.recovery import recovery_hint
from ..existing.removals import why_not_replace
from ..existing.violations import find_violations, misplaced
from ..filters.candidates import HostFinder, local_disk
from ..filters.hardware import Hardware
from ..model.formulation import coexisting_pairs, free_capacity
from ..resolve.context import Context
from ..solver.problem import Slot, Spot, Uses
from ..solver.program import OutOfTime
from .board import Board, Cohort, Layout, Piece, Policy, Route
from .leftovers import find_leftovers
from .replacements import check_successors
from .sequence import find_steps

_ABANDONED = ("disabled", "failed", "offline")


@dataclass(frozen=True)
class Request:
    healthy: Collection[Vm]
    allow_replace: bool | None = None
    evacuate: Collection[int] = ()
    presumed_dead: Collection[str] = ()
    unmigratable: Mapping[int, str] = field(default_factory=dict)  # Why a VM's migration failed in this run.
    excluded: Collection[int] = ()
    most_moves: int | None = None


@dataclass(frozen=True)
class Move:
    vm: Vm
    group: Group
    spot: Spot
    replaces: bool


@dataclass(frozen=True)
class MovePlan:
    moves: list[Move]
    left: list[str]  # What the moves do not mend, and why.
    stranded_on: frozenset[int]  # Hosts that are to be emptied, and will not be.
    is_cut_short: bool = False  # More moves would follow, but for the limit on them.


def plan_moves(context: Context, members: Members, request: Request, deadline: float) -> MovePlan:
    setting = _Setting(context, members, request)
    board = setting.board()
    try:
        steps = find_steps(board, request.most_moves, deadline)
    except OutOfTime:
        raise OneksError("The search for moves ran out of time. Raise oneks_solver_timeout.") from None
    moves = []
    for step in steps:
        vm, route = setting.vms[step.piece], board.pieces[step.piece].cohort.routes[step.spot]
        moves.append(Move(vm, context.deployment.group(vm.group), step.spot, route.replaces))
    layout = Layout(board, steps)
    left = list(setting.left_after(layout)) if layout.cost()[1] else []
    stranded = {piece.spot.host for piece in layout.pieces}
    for host_id, line in find_leftovers(context, members, request.evacuate):
        stranded.add(host_id)
        left.append(line)
    left += [why for why in request.unmigratable.values() if not any(line.endswith(why) for line in left)]
    is_cut_short = len(steps) == request.most_moves and len(find_steps(board, None, deadline)) > len(steps)
    if is_cut_short and not left:
        left.append("More moves would even out the groups, and oneks_max_moves allows no more in this run.")
    return MovePlan(moves, left, frozenset(stranded.intersection(request.evacuate)), is_cut_short)


class _Setting:
    def __init__(self, context: Context, members: Members, request: Request) -> None:
        self.context, self.members, self.request = context, members, request
        self.groups = [group for group in context.deployment.groups if group.role != SEED and members.kept[group.name]]
        self.vms = [vm for group in self.groups for vm in members.kept[group.name] if vm.host_id is not None]
        self._hardware = Hardware(self.groups)
        finder = HostFinder(context, self._hardware, [], {*request.excluded, *request.evacuate})
        self._slots = {
            group.name: [slot for slot in finder.of(group, context.targets(group)).slots if slot.spot.host >= 0]
            for group in self.groups
        }
        self._cohorts: dict[Hashable, Cohort] = {}
        self._obstacles: dict[str, str] = {}

    def board(self) -> Board:
        context, deployment = self.context, self.context.deployment
        astray = {found.vms[0] for g in self.groups for found in misplaced(context, g, self._of(g))}
        pieces = []
        for vm in self.vms:
            group = deployment.group(vm.group)
            if spot := context.spot_of(group, vm):
                is_welcome = vm not in astray and not self._why_unwelcome(vm)
                pieces.append(Piece(self._cohort(group, vm), spot, self._holds(group, vm), is_welcome))
        policies = {
            g.name: Policy(g.scheduling.policy, g.scheduling.max_per_domain, context.weights(g)) for g in self.groups
        }
        free = free_capacity(context, self.groups, self._hardware, [], [])
        return Board(pieces, free, policies, deployment.together_sets(), coexisting_pairs(deployment))

    def left_after(self, layout: Layout) -> Iterator[str]:
        members: dict[str, list[Vm]] = {group.name: [] for group in self.groups}
        for vm, piece in zip(self.vms, layout.pieces, strict=True):
            host = self.context.snapshot.hosts.get(piece.spot.host)
            where = {"host_id": piece.spot.host, "cluster_id": piece.spot.cluster, "datastore_id": piece.spot.datastore}
            moved = replace(vm, host_name=host.name if host else vm.host_name, **where)  # type: ignore[arg-type]
            members[vm.group].append(moved)
            if why := self._why_unwelcome(moved):
                yield f"{vm.name} is on host {host}, which {why}. {self._why_it_stays([vm])}"
        for violation in find_violations(self.context, members):
            yield f"{violation.message} {self._why_it_stays(violation.vms)}"

    def _of(self, group: Group) -> list[Vm]:
        return [vm for vm in self.vms if vm.group == group.name]

    def _why_unwelcome(self, vm: Vm) -> str:
        host = self.context.host_of(vm)
        if host and host.trouble in _ABANDONED:
            return "has failed" if host.trouble == "failed" else f"is {host.trouble}"
        return "is to be emptied" if vm.host_id in self.request.evacuate else ""

    def _why_it_stays(self, vms: Collection[Vm]) -> str:
        if reason := next(filter(None, map(self._why_fixed, vms)), None):
            return reason
        if failure := next(filter(None, (self.request.unmigratable.get(vm.id) for vm in vms)), None):
            return failure
        for vm in (vm for vm in vms if vm.state not in ("RUNNING", "POWEROFF")):
            if vm.name not in self.request.presumed_dead and (obstacle := self._why_not_replace(vm)):
                return f"{vm.name} is in state {vm.state}. {recovery_hint(vm)} {obstacle}"
        if not self.context.snapshot.hosts:
            return f"User {self.context.snapshot.caller.name} needs the right USE on hosts to plan a move."
        obstacle = next(filter(None, map(self._why_not_replace, vms)), "")
        limit = " within max_moves" if self.request.most_moves is not None else ""
        return f"No {'migration' if obstacle else 'move'}{limit} can mend that. {obstacle}".rstrip()

    def _why_fixed(self, vm: Vm) -> str:
        host, servers = self.context.host_of(vm), self.members.kept[CONTROL_PLANE]
        is_unreachable = vm.state == "UNKNOWN" or bool(host and host.trouble in ("failed", "offline"))
        if vm.group != CONTROL_PLANE:
            return ""
        if is_unreachable and vm.name not in self.request.presumed_dead:
            return f"{vm.name} may still be running. Once you know that it is not, name it in oneks_presume_dead."
        if not may_disturb(vm, servers, self.request.healthy):
            return f"Moving {vm.name} would risk etcd's quorum, since other control-plane nodes are not well."
        return ""

    def _why_not_replace(self, vm: Vm) -> str:
        # A failed migration is a fault to look into, and no reason to give up the VM's disks.
        is_troubled = vm.id in self.request.unmigratable or vm.has_failed
        allowed = bool(self.request.allow_replace) if is_troubled else self.request.allow_replace
        if reason := why_not_replace(self.context, vm, allowed, vm.name in self.request.presumed_dead):
            return reason
        if vm.group not in self._obstacles:
            findings = Findings()
            check_successors(self.context, Members(kept=self.members.kept), {vm.group: 1}, findings)
            self._obstacles[vm.group] = "".join(
                f"It cannot be replaced: {error.message}" for error in findings.errors[:1]
            )
        return self._obstacles[vm.group]

    def _can_migrate(self, vm: Vm) -> bool:
        host = self.context.host_of(vm)
        is_free = not (vm.pci_count or vm.is_pinned or vm.is_locked or vm.id in self.request.unmigratable)
        if self.context.deployment.provisioner.has_server and vm.state != "RUNNING":
            return False
        is_awake = vm.state in ("RUNNING", "POWEROFF") and bool(host and host.is_reachable)
        return self.context.snapshot.caller.is_admin and is_free and (is_awake or self._can_restart(vm))

    def _can_restart(self, vm: Vm) -> bool:
        """A cold migration boots the VM of a dead host elsewhere. If it still ran, two guests would share its disks."""
        datastore = self.context.snapshot.datastores.get(-1 if vm.datastore_id is None else vm.datastore_id)
        return (
            vm.state == "UNKNOWN" and vm.name in self.request.presumed_dead and bool(datastore and datastore.is_shared)
        )

    def _cohort(self, group: Group, vm: Vm) -> Cohort:
        is_fixed = bool(self._why_fixed(vm))
        migrates, replaces = not is_fixed and self._can_migrate(vm), not is_fixed and not self._why_not_replace(vm)
        body = vm.cpu, vm.memory, vm.datastore_id, vm.disks, tuple(nic.network_id for nic in vm.nics)
        key = group.name, replaces, migrates and body
        if key not in self._cohorts:
            slots = self._slots[group.name]
            routes = {slot.spot: Route(slot.without("spread").uses, True, slot.rank) for slot in slots if replaces}
            self._cohorts[key] = Cohort(group.name, routes | (self._migrations(group, vm, slots) if migrates else {}))
        return self._cohorts[key]

    def _migrations(self, group: Group, vm: Vm, slots: list[Slot]) -> dict[Spot, Route]:
        """A live migration keeps the VM's datastore, networks and images, so the new host must have them all."""
        snapshot = self.context.snapshot
        if (datastore := snapshot.datastores.get(-1 if vm.datastore_id is None else vm.datastore_id)) is None:
            return {}
        images = (snapshot.images.get(disk.image_id) for disk in vm.disks if disk.image_id is not None)
        parts = [
            *(snapshot.networks.get(nic.network_id) for nic in vm.nics),
            *(snapshot.datastores.get(image.datastore_id) for image in images if image),
        ]
        clusters = datastore.cluster_ids.intersection(*(part.cluster_ids for part in parts if part))
        size = sum(disk.size for disk in vm.disks if disk.is_on_system_datastore)
        routes = {}
        for slot in slots:
            site, host = self.context.site_in(group, slot.spot.cluster), snapshot.hosts[slot.spot.host]
            if slot.spot.cluster in clusters and site and datastore in site.system_datastores:
                uses: Uses = ((("cpu", host.id), vm.cpu), (("memory", host.id), vm.memory))
                uses += tuple(use for use in slot.uses if use[0][0] == "numa")
                uses += () if datastore.is_shared or not size else ((local_disk(host, datastore.id)[0], size),)
                routes[self.context.spot(group, slot.spot.cluster, host.id, datastore.id)] = Route(
                    uses, False, slot.rank
                )
        return routes

    def _holds(self, group: Group, vm: Vm) -> Uses:
        host = self.context.host_of(vm)
        has_its_devices = host is not None and vm.pci_count == len(group.pci)
        devices = (
            [use for use in self._hardware.uses(group, host) if use[0][0] == "pci"] if host and has_its_devices else []
        )
        return (("cpu", vm.host_id), vm.cpu), (("memory", vm.host_id), vm.memory), *devices
