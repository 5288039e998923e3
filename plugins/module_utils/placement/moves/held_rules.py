"""The rules that bind a move beside room: limits on the VMs in one domain, and the rules that OpenNebula holds.

OpenNebula's scheduler keeps those rules, whoever wrote them. A migration does not, so the planner must.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from itertools import combinations

from ...cloud.fields import text
from ...cloud.hosts import Host
from ...cloud.snapshot import Snapshot
from ...cloud.vms import Vm, VmGroup
from ...clusters.control_plane import ControlPlane, majority
from ...spec.model import CONTROL_PLANE, ROUTER, Group
from ...wording import shortened
from ..expressions.requirement import parse_requirement
from ..expressions.tokens import one_line
from ..filters.host_filters import Reason
from ..model.formulation import spread_is_full
from ..resolve.context import Context
from ..resolve.domains import HOST, domain_at
from ..resolve.templates import CPU_MODELS, HOST_PASSTHROUGH, MACHINES
from ..solver.problem import Resource, Spot
from .request import MoveRequest

DomainOf = Callable[[Spot], Hashable]
REQUIREMENTS = "SCHED_REQUIREMENTS"
_PLATFORM = ("HYPERVISOR", "ARCH")


@dataclass(frozen=True, eq=False)
class Limit:
    """A domain that is over the limit already takes no more VMs, and may keep those that it has."""

    vms: Sequence[Vm]
    domain_of: DomainOf
    most: int
    reason: Reason
    most_in: Mapping[Hashable, int] = field(default_factory=dict)  # Where it differs from `most`.
    is_wish: bool = False  # The cluster's policy allows more, so it yields where the hosts cannot be emptied otherwise.

    def seat(self, spot: Spot) -> Resource:
        return "seat", self, self.domain_of(spot)

    def size(self, spot: Spot) -> int:
        return self.most_in.get(self.domain_of(spot), self.most)


def bare_spot(vm: Vm) -> Spot:
    """Of a VM that is on a host, with that host as its domain."""
    host_id = -1 if vm.host_id is None else vm.host_id
    return Spot(vm.cluster_id or 0, host_id, vm.datastore_id, host_id)


def domain_by(kind: str, snapshot: Snapshot) -> DomainOf:
    """Hosts that lack the attribute may all be in one rack, so they count as one domain."""
    return partial(domain_at, snapshot, kind)


def policy_limits(context: Context) -> Iterator[Limit]:
    snapshot = context.snapshot
    for group in (group for group in context.deployment.groups if group.scheduling.policy == "spread"):
        kind, most = group.scheduling.spread_by, group.scheduling.max_per_domain
        yield Limit(context.owned.vms_of(group.name), domain_by(kind, snapshot), most, spread_is_full(kind))
    if kind := context.deployment.survive:
        members, routers = context.control_plane.members, context.control_plane.routers
        for vms, needed, loss in ((members, majority(len(members)), "etcd's quorum"), (routers, 1, "the router")):
            reason = Reason(f"would break deployment.survive, since the loss of one {kind} would take {loss}")
            yield Limit(vms, domain_by(kind, snapshot), max(1, len(vms) - needed), reason)


def spread_as_it_was(control_plane: ControlPlane, groups: Mapping[str, Group], request: MoveRequest) -> Iterator[Limit]:
    """The control plane and the routers end no less spread than they began.

    That is only a wish, except for a control plane that has no policy, and no node on a dead host.
    """
    snapshot = control_plane.snapshot
    sets = ((CONTROL_PLANE, "control-plane nodes", control_plane.members), (ROUTER, "routers", control_plane.routers))
    for name, title, members in sets:
        vms = [vm for vm in members if vm.host_id is not None]
        if len(vms) < 2 or (name in groups and groups[name].scheduling.policy in ("together", "pack")):
            continue
        spots = [bare_spot(vm)._replace(host=request.origins.get(vm.id, bare_spot(vm).host)) for vm in vms]
        for kind in (HOST, *request.domains):
            domain_of = domain_by(kind, snapshot)
            held = Counter(map(domain_of, spots))
            reason = Reason(f"would leave the {title} less spread by {kind}")
            is_wish = name == ROUTER or name in groups or any(spot.host in request.fenced for spot in spots)
            if len(vms) <= 3:  # The fullest domain says all about how so few are spread.
                yield Limit(vms, domain_of, max(held.values()), reason, is_wish=is_wish)
            else:
                # No domain gains, but for an empty one, which takes no more than any domain that VMs leave has had.
                left = [held[domain_of(spot)] for spot in spots if spot.host in request.evacuate]
                yield Limit(vms, domain_of, min(left, default=1), reason, held, is_wish)


def meets(host: Host, requirements: str) -> bool:
    """Raises ExpressionError."""
    return not requirements.strip() or parse_requirement(one_line(requirements)).matches(host)


def written_requirements(vm: Vm) -> str:
    return vm.attributes.get(REQUIREMENTS, "")


def why_closed(snapshot: Snapshot, host: Host, requirements: str, membership: tuple[int, str] | None) -> Reason | None:
    """Returns why these rules keep a VM, or its replacement, off the host, wherever the other VMs may be."""
    if not meets(host, requirements):
        return Reason(f"does not meet its {REQUIREMENTS} `{shortened(one_line(requirements))}`")
    if membership and (group := snapshot.vm_groups.get(membership[0])):
        only, never = group.hosts_of_roles.get(membership[1], ((), ()))
        if host.id in never or (only and host.id not in only):
            return Reason(f"is closed to its role in VM group {group}")
    return None


def platform_of(snapshot: Snapshot, vm: Vm) -> Hashable:
    """Returns all that `why_unfit` goes by, so that VMs which are alike are judged once."""
    source = snapshot.host_of(vm)
    if source is None:
        return None
    return tuple(map(source.attribute, _PLATFORM)), vm.automatic_requirements, tuple(_guest_needs(vm, source))


def why_unfit(snapshot: Snapshot, vm: Vm, host: Host) -> Reason | None:
    """Returns why this very VM could not run on the host, where a replacement could."""
    source = snapshot.hosts[vm.host_id or 0]
    for name in _PLATFORM:
        if host.attribute(name) != source.attribute(name):
            return Reason(f"has another {name}")
    if not meets(host, vm.automatic_requirements):
        return Reason(f"does not meet its AUTOMATIC_REQUIREMENTS `{shortened(one_line(vm.automatic_requirements))}`")
    for attribute, needed, phrase in _guest_needs(vm, source):
        listed_there = _words(host, attribute)
        if listed_there and not needed <= listed_there:
            return Reason(phrase)
    return None


def _guest_needs(vm: Vm, source: Host) -> Iterator[tuple[str, frozenset[str], str]]:
    """Yields a list that hosts report, the words that it must have for this VM, and what to say if it lacks one.

    OpenNebula compares none of these before it migrates a VM.
    """
    if machine := text(vm.body, "OS/MACHINE"):
        yield MACHINES, frozenset([machine]), f"does not list its machine {machine} in {MACHINES}"
    model = source.attribute("EVC_MODE") or text(vm.body, "CPU_MODEL/MODEL") or source.attribute("CPU_MODEL/MODEL")
    if model and model != HOST_PASSTHROUGH:
        yield CPU_MODELS, frozenset([model]), f"does not list its CPU model {model} in {CPU_MODELS}"
    elif model and vm.is_running:  # The guest uses all that its host's CPU has, until it boots again.
        phrase = f"lacks some of the CPU that {HOST_PASSTHROUGH} has shown to the running guest"
        for attribute in ("KVM_CPU_FEATURES", CPU_MODELS):
            yield attribute, _words(source, attribute), phrase


def _words(host: Host, attribute: str) -> frozenset[str]:
    return _split(host.attribute(attribute))


@lru_cache(maxsize=256)
def _split(words: str) -> frozenset[str]:
    return frozenset(words.replace(",", " ").split())


def ties_roles(snapshot: Snapshot, membership: tuple[int, str]) -> bool:
    """Whether the VM group makes this role share a host with some VMs, or keep away from another role."""
    group, role = snapshot.vm_groups.get(membership[0]), membership[1]
    if group is None:
        return False
    rules = (*group.affinity.anti_affined, *group.affined)
    return group.affinity.roles.get(role) == "AFFINED" or any(role in rule for rule in rules)


class VmGroupRules:
    """The rules of the VM groups that some VMs are in. Those groups may hold other VMs too."""

    def __init__(self, snapshot: Snapshot, vms: Sequence[Vm]) -> None:
        self._snapshot = snapshot
        self._roles: dict[VmGroup, dict[str, list[Vm]]] = defaultdict(lambda: defaultdict(list))
        group_ids = {vm.membership[0] for vm in vms if vm.membership}
        groups = {n: snapshot.vm_groups[n] for n in sorted(group_ids) if n in snapshot.vm_groups}
        other_ids = {vm_id for group in groups.values() for vm_id in group.vm_ids} - {vm.id for vm in vms}
        for vm in (*vms, *snapshot.vms_by_id(sorted(other_ids)).values()):
            if vm.membership and vm.membership[0] in groups and vm.host_id is not None:
                self._roles[groups[vm.membership[0]]][vm.membership[1]].append(vm)

    @cached_property
    def vms(self) -> list[Vm]:
        return [vm for roles in self._roles.values() for vms in roles.values() for vm in vms]

    def limits(self) -> Iterator[Limit]:
        for group, roles in self._roles.items():
            for role, vms in roles.items():
                if group.affinity.roles.get(role) == "ANTI_AFFINED":
                    reason = Reason(f"holds another VM of the anti-affined role {role} of VM group {group}")
                    yield Limit(vms, domain_by(HOST, self._snapshot), 1, reason)

    def apart(self) -> Iterator[tuple[list[Vm], list[Vm]]]:
        for group, roles in self._roles.items():
            for rule in sorted(map(sorted, group.affinity.anti_affined)):
                yield from ((roles[a], roles[b]) for a, b in combinations(rule, 2) if a in roles and b in roles)

    def together(self) -> Iterator[list[Vm]]:
        for group, roles in self._roles.items():
            yield from (vms for role, vms in roles.items() if group.affinity.roles.get(role) == "AFFINED")
            yield from ([vm for role in sorted(rule) for vm in roles.get(role, ())] for rule in group.affined)
