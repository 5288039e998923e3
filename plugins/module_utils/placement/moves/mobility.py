"""Which of one cluster's VMs can move, how, and to which hosts, with the other VMs left aside."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterator
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property

from ...cloud.hosts import Host
from ...cloud.snapshot import Snapshot
from ...cloud.vms import Vm
from ...clusters.cluster import BY_COLLECTION, KubernetesCluster
from ...clusters.control_plane import ControlPlane, is_unreachable
from ...clusters.ownership import closed_hosts, user_behind
from ...clusters.volumes import data_disks, out_of_reach, volumes_of
from ...findings import Findings
from ...spec.model import CONTROL_PLANE, Group
from ...wording import listed
from ..checks.registry import Occasion, run_checks
from ..checks.rights import why_not_build
from ..existing.as_built import described
from ..existing.devices import added_by_hand
from ..existing.drift import drift
from ..existing.members import Members
from ..existing.pending import pending_vms
from ..existing.recovery import zombie_of
from ..existing.removals import why_not_replace
from ..existing.violations import misplaced
from ..expressions.requirement import parse_requirement
from ..expressions.tokens import ExpressionError, one_line
from ..filters.candidates import CandidateHosts, HostFinder
from ..filters.hardware import Hardware
from ..filters.host_filters import OUTSIDE_THE_VDC, Reason
from ..model.formulation import free_capacity
from ..model.scheduler_rules import is_held_in_its_domain, rules_for
from ..model.survival import placed_members
from ..resolve.context import Context
from ..solver.problem import Resource, Spot
from ..solver.survival import Member
from .held_rules import REQUIREMENTS, bare_spot, meets, platform_of, why_closed, why_unfit, written_requirements
from .migrations import (
    clusters_in_reach,
    step_before_a_restart,
    uses_on,
    why_not_at_rest,
    why_not_migratable,
)
from .replacements import check_successors
from .request import MoveRequest
from .search.problem import Destination

_ABANDONED = ("disabled", "failed", "offline")
_OUT_OF_REACH = Reason("is in a cluster that lacks its datastore, networks or images")


@dataclass(eq=False)
class Choices:
    """Where a VM could go. The same object serves VMs that are alike."""

    destinations: dict[Spot, Destination] = field(default_factory=dict)
    rejected: dict[int, Reason] = field(default_factory=dict)  # By the host.


@dataclass(eq=False)
class Mobility:
    cluster: KubernetesCluster
    snapshot: Snapshot
    request: MoveRequest
    read_control_plane: Callable[[], ControlPlane]  # It may ask Kubernetes, so it is called only where it matters.
    context: Context | None = None  # Where the cluster's policy is known.
    members: Members = field(default_factory=Members)
    obstacle: str = ""  # Why none of its VMs may move.
    shortlist: Collection[int] | None = None  # The only hosts that are tried, where that is not all.
    _choices: dict[Hashable, Choices] = field(default_factory=dict, init=False)
    _successor_faults: dict[str, str] = field(default_factory=dict, init=False)
    _our_rules: dict[str, set[str]] = field(default_factory=dict, init=False)

    @classmethod
    def of(
        cls, context: Context, members: Members, request: MoveRequest, control_plane: ControlPlane | None = None
    ) -> Mobility:
        known = control_plane or context.control_plane
        return cls(context.owned.as_cluster(), context.snapshot, request, lambda: known, context, members)

    def within(self, shortlist: Collection[int]) -> Mobility:
        context = copy(self.context)
        if context:
            context.shortlist = shortlist
        return replace(self, context=context, shortlist=shortlist, read_control_plane=lambda: self.control_plane)

    @cached_property
    def _hosts(self) -> list[Host]:
        hosts = self.snapshot.hosts
        return [hosts[host_id] for host_id in (hosts if self.shortlist is None else self.shortlist)]

    @cached_property
    def control_plane(self) -> ControlPlane:
        return replace(self.read_control_plane(), presumed_dead=self.request.presumed_dead)

    @cached_property
    def groups(self) -> dict[str, Group]:
        groups = self.context.deployment.governed_groups if self.context else ()
        names = {*(name for name, vms in self.members.kept.items() if vms), *(vm.group for vm in self.pending)}
        return {group.name: group for group in groups if group.name in names}

    @cached_property
    def pending(self) -> list[Vm]:
        """A plan makes room for these, as if each had to leave a host of its own. The scheduler then starts them."""
        is_wanted = self.context and self.request.applies_policy and not self.context.deployment.survive
        return pending_vms(self.members) if is_wanted else []

    @cached_property
    def governed(self) -> dict[int, Member]:
        """The VMs that the policy speaks of: no router of a Service, and none that is due to be removed."""
        placed = placed_members(self.context, self.members.kept) if self.context else {}
        for vm in self.pending:
            placed[vm] = Member(vm.group, Spot(-1, -1 - vm.id, None, -1 - vm.id), ())
        return {vm.id: member for vm, member in placed.items()}

    @cached_property
    def vms(self) -> list[Vm]:
        if self.request.applies_policy:
            placed = (vm for name in self.groups for vm in self.members.kept[name] if vm.id in self.governed)
            return [*placed, *self.pending]
        return [vm for vm in self.cluster.vms if vm.host_id is not None]

    def group_of(self, vm: Vm) -> Group | None:
        return self.groups[vm.group] if vm.id in self.governed else None

    def spot(self, vm: Vm) -> Spot:
        return self.governed[vm.id].spot if vm.id in self.governed else bare_spot(vm)

    def free_capacity(self) -> dict[Resource, int]:
        """With devices and NUMA cells counted as this cluster's groups would use them."""
        return free_capacity(self.context, self.groups.values(), self._hardware, [], []) if self.context else {}

    def why_it_must_leave(self, vm: Vm) -> str:
        """Returns what is the matter with its host, as the end of a sentence."""
        host = self.snapshot.host_of(vm)
        is_left = self.request.leaves_dead_hosts and is_unreachable(self.snapshot, vm)
        if self.request.applies_policy and host and host.trouble in _ABANDONED and not is_left:
            return host.trouble_in_words
        return "is to be emptied" if vm.host_id in self.request.evacuate else ""

    def may_stay(self, vm: Vm) -> bool:
        is_away = self.request.homes.get(vm.id, vm.host_id) != vm.host_id
        return not (is_away or vm.is_waiting or self.why_it_must_leave(vm) or vm.id in self._misplaced)

    @cached_property
    def _misplaced(self) -> set[int]:
        if not (self.context and self.request.applies_policy):
            return set()
        by_group = (
            (group, [vm for vm in self.vms if vm.group == name and not vm.is_waiting])
            for name, group in self.groups.items()
        )
        return {found.vms[0].id for group, vms in by_group for found in misplaced(self.context, group, vms)}

    # Whether a VM can move at all. Each of these returns the reason against it, or the empty text.

    def why_no_migration(self, vm: Vm) -> str:
        request = self.request
        if why := self._why_it_stays(vm):
            return why
        if vm.id in request.unmigratable and vm.id not in request.hosts_tried:
            return request.unmigratable[vm.id]
        if not (self.snapshot.caller.is_admin or request.as_admin):
            return f"User {self.snapshot.caller.name} may not migrate a VM."
        is_seen_dead = request.sees_dead_hosts and self.step_before_a_restart(vm)
        if not is_seen_dead and (why := why_not_migratable(self.snapshot, vm, vm.name in request.presumed_dead)):
            return why
        if vm.state == "POWEROFF" and self.cluster.made_by != BY_COLLECTION:
            return f"It is powered off, and another tool's VM is only migrated live. Run `onevm resume {vm.id}`."
        return self.control_plane.why_not_disturb(vm, "Moving") if vm.group == CONTROL_PLANE else ""

    def why_no_replacement(self, vm: Vm) -> str:
        """An evacuation is judged as if oneks_allow_replace were true. Its relaxations say whether it is."""
        if self.cluster.made_by != BY_COLLECTION:
            return "Another tool made it, so it is never replaced here."
        if self.context is None or vm.id not in self.governed:
            return "It cannot be replaced, since the deployment's record has no variables for it."
        if why := self._why_it_stays(vm) or self.why_no_consent(self.context, vm):
            return why
        if vm.group == CONTROL_PLANE and (why := self.control_plane.why_not_replace(vm)):
            return why
        return self._why_no_successor(self.context, vm.group)

    def why_no_consent(self, context: Context, vm: Vm) -> str:
        request = self.request
        if not request.applies_policy:
            return why_not_replace(context, vm, allow_replace=True) or self._why_not_for_its_owner(context, vm)
        # A failed migration, or a restart that needs one more step, is no reason to give up the VM's disks.
        is_troubled = vm.id in request.unmigratable or vm.has_failed or self.step_before_a_restart(vm)
        allowed = bool(request.allow_replace) if is_troubled else request.allow_replace
        judged = replace(vm, is_locked=False) if request.ignores_locks else vm
        return why_not_replace(context, judged, allowed, vm.name in request.presumed_dead)

    def step_before_a_restart(self, vm: Vm) -> str:
        is_asked = self.snapshot.caller.is_admin and vm.name in self.request.presumed_dead
        return step_before_a_restart(self.snapshot, vm) if is_asked else ""

    def _why_not_for_its_owner(self, context: Context, vm: Vm) -> str:
        """An evacuation's consent names no deployment, so it gives up nothing that an owner would want to keep."""
        owned = context.owned
        by_the_owner = "Its owner can replace it with oneks.cluster.rebalance and oneks_evacuate."
        if owned.recorded.is_protected:
            return f"It is not replaced, since {owned.title} is protected. {by_the_owner}"
        if owned.recorded.allow_replace is False:
            return f"It is not replaced, since {owned.title} has oneks_allow_replace set to false. {by_the_owner}"
        if refusal := why_not_build(context, vm.group):
            return f"It is not replaced, since {refusal}"
        has_agreed = (owned.is_callers and not owned.team) or owned.recorded.allow_replace
        if not has_agreed and (data_disks(self.snapshot, vm) or added_by_hand(context, vm)):
            return f"It is not replaced, since it has a data disk or a device that was added by hand. {by_the_owner}"
        if why := why_not_at_rest(self.snapshot, vm):
            return why
        if differences := drift(context, self.groups[vm.group], vm):
            return (
                f"It is not replaced, since its replacement would differ: {described(differences)}. Run upgrade first."
            )
        return ""

    def _why_it_stays(self, vm: Vm) -> str:
        if self.obstacle:
            return self.obstacle
        if zombie := zombie_of(self.snapshot, vm):
            return str(zombie)
        if self.request.only is not None and vm.id not in self.request.only:
            return "oneks_only leaves it out."
        if vm.is_locked and not self.request.ignores_locks:
            return f"It is locked. If it may be moved, run `onevm unlock {vm.id}`."
        try:
            if requirements := self._binding_requirements(vm).strip():
                parse_requirement(one_line(requirements))
        except ExpressionError as error:
            return f"Its {REQUIREMENTS} cannot be read: {error}. Correct them with `onevm update {vm.id}`."
        return ""

    def _why_no_successor(self, context: Context, group: str) -> str:
        if group not in self._successor_faults:
            findings = Findings()
            if not self.request.applies_policy:  # Other runs have made these checks before they plan.
                run_checks(Occasion.MAINTENANCE, context, self.members, findings)
            wanted = {item.name: int(item.name == group) for item in context.deployment.groups}
            check_successors(context, Members(kept=self.members.kept, wanted=wanted), findings)
            errors = findings.errors
            self._successor_faults[group] = f"It cannot be replaced: {errors[0].message}" if errors else ""
        return self._successor_faults[group]

    # Where it can move to.

    def choices(self, vm: Vm, may_replace: bool) -> Choices:
        if vm.is_waiting:
            return self._first_hosts(vm)
        migrates = not self.why_no_migration(vm)
        replaces = may_replace and not self.why_no_replacement(vm)
        body = vm.cpu, vm.memory, vm.datastore_id, vm.disks, tuple(nic.network_id for nic in vm.nics)
        home = vm.group if vm.id in self.governed else vm.cluster_id
        rules = self._binding_requirements(vm), self.binding_membership(vm)
        owner = vm.uid, vm.gid, vm.is_shared_with(vm.gid)
        for_migration = migrates and (body, platform_of(self.snapshot, vm), self._hosts_tried(vm))
        key = home, owner, rules, replaces, tuple(volumes_of(self.snapshot, vm)), for_migration
        if key not in self._choices:
            self._choices[key] = self._find_choices(vm, migrates, replaces) if migrates or replaces else Choices()
        return self._choices[key]

    def _first_hosts(self, vm: Vm) -> Choices:
        """Only a migration is worth the room of a pending VM, so it gets none in the plan of a user who has none."""
        if not (self.snapshot.caller.is_admin or self.request.as_admin):
            return Choices()
        offers = self._replacements(self._candidates[vm.group])
        places = {spot: destination._replace(replaces=False) for spot, destination in offers}
        return self._choices.setdefault(vm.group, Choices(places))

    def _find_choices(self, vm: Vm, migrates: bool, replaces: bool) -> Choices:
        slots = self._candidates[vm.group] if vm.id in self.governed else CandidateHosts()
        choices = Choices(rejected=dict(slots.rejected))
        offers = [*(self._replacements(slots) if replaces else ()), *(self._migrations(vm) if migrates else ())]
        requirements, membership = self._binding_requirements(vm), self.binding_membership(vm)
        closed = closed_hosts(self.snapshot, user_behind(vm, self.snapshot)) if self.snapshot.caller.is_admin else ()
        for spot, destination in offers:
            host = self.snapshot.hosts[spot.host]
            unfit = self._why_no_volumes(vm, spot) if destination.replaces else self._why_not_to(vm, host)
            if host.id in closed:
                choices.rejected[host.id] = OUTSIDE_THE_VDC
            elif reason := unfit or why_closed(self.snapshot, host, requirements, membership):
                choices.rejected[host.id] = reason
            else:
                choices.destinations[spot] = destination
        offered = {spot.host for spot in choices.destinations}
        datastore = self.snapshot.datastore_of(vm)
        reach = clusters_in_reach(self.snapshot, vm, datastore) if datastore else ()
        for host in self._hosts:
            if host.id in offered:
                choices.rejected.pop(host.id, None)
            elif host.id in self.request.evacuate:
                choices.rejected[host.id] = Reason("is to be emptied too")
            elif host.trouble:
                choices.rejected[host.id] = Reason(host.trouble_in_words)
            else:
                elsewhere = Reason("is in another OpenNebula cluster") if host.cluster_id in reach else _OUT_OF_REACH
                choices.rejected.setdefault(host.id, elsewhere)
        return choices

    def _hosts_tried(self, vm: Vm) -> frozenset[int]:
        return self.request.hosts_tried.get(vm.id, frozenset())

    def _why_not_to(self, vm: Vm, host: Host) -> Reason | None:
        if host.id in self._hosts_tried(vm):
            return Reason("has refused it in this run")
        return why_unfit(self.snapshot, vm, host)

    def _why_no_volumes(self, vm: Vm, spot: Spot) -> Reason | None:
        unreached = out_of_reach(self.snapshot, vm, spot.cluster, spot.datastore)
        return Reason(f"could not attach its volume {listed(unreached)}") if unreached else None

    @cached_property
    def _hardware(self) -> Hardware:
        return Hardware(list(self.groups.values()))

    @cached_property
    def _candidates(self) -> dict[str, CandidateHosts]:
        if self.context is None:
            return {}
        finder = HostFinder(self.context, self._hardware, [], {*self.request.excluded, *self.request.evacuate})
        return {name: finder.of(group, self.context.targets(group)) for name, group in self.groups.items()}

    def _replacements(self, candidates: CandidateHosts) -> Iterator[tuple[Spot, Destination]]:
        for slot in candidates.slots:
            if slot.spot.host >= 0:
                yield slot.spot, Destination(slot.without("spread").uses, replaces=True, rank=slot.rank)

    def _migrations(self, vm: Vm) -> Iterator[tuple[Spot, Destination]]:
        hosts, datastore, group = self.snapshot.hosts, self.snapshot.datastore_of(vm), self.group_of(vm)
        if datastore is None:
            return
        reach = clusters_in_reach(self.snapshot, vm, datastore)
        if self.context and group:
            reach &= {site.cluster.id for site in self.context.sites(group) if datastore in site.system_datastores}
            for slot in self._candidates[group.name].slots:
                if slot.spot.cluster in reach and (host := hosts.get(slot.spot.host)):
                    uses = uses_on(host, vm, datastore) + tuple(use for use in slot.uses if use[0][0] == "numa")
                    spot = self.context.spot(group, host.cluster_id, host.id, datastore.id)
                    yield spot, Destination(uses, replaces=False, rank=slot.rank)
            return
        # With no policy to allow another OpenNebula cluster, a VM stays in its own.
        home, closed = hosts[vm.host_id or 0].cluster_id, {*self.request.evacuate, *self.request.excluded}
        for host in self._hosts:
            if host.cluster_id == home and home in reach and not host.trouble and host.id not in closed:
                yield Spot(home, host.id, datastore.id, host.id), Destination(uses_on(host, vm, datastore), False)

    # The rules that OpenNebula holds for it.

    def binding_membership(self, vm: Vm) -> tuple[int, str] | None:
        """Our own VM group only restates the policy, and a run that applies the policy brings it up to date."""
        if self.context and self.request.applies_policy and not self.context.owned.is_in_a_foreign_group(vm):
            return None
        return vm.membership

    def _binding_requirements(self, vm: Vm) -> str:
        """Our own only restate the policy, and may tie the VM to its present domain."""
        return "" if self.request.applies_policy or self._has_our_rules(vm) else written_requirements(vm)

    def outdated_rules(self) -> Iterator[tuple[Vm, str]]:
        """Yields the VMs that a rule of ours still ties to a domain that they have left, with the rule that is due."""
        for vm in self.vms:
            host, group, has = self.snapshot.host_of(vm), self.group_of(vm), written_requirements(vm)
            if self.context and host and group and self._has_our_rules(vm) and not meets(host, has):
                due = rules_for(self.context, group, self.spot(vm)).hosts
                if due != has and not vm.is_locked:
                    yield vm, due

    def _has_our_rules(self, vm: Vm) -> bool:
        """Whether they are those that we write for where it is, or for any other place."""
        context, group = self.context, self.group_of(vm)
        if not (context and group):
            return False
        if written_requirements(vm) == rules_for(context, group, self.spot(vm)).hosts:
            return True
        if group.name not in self._our_rules:
            most = None if is_held_in_its_domain(group) else 1  # Otherwise a site's hosts all get the same rule.
            hosts = [host for site in context.sites(group) for host in site.hosts[:most]]
            spots = (context.spot(group, host.cluster_id, host.id, vm.datastore_id) for host in hosts)
            places = {(spot.cluster, spot.domain): spot for spot in spots}.values()
            self._our_rules[group.name] = {rules_for(context, group, spot).hosts for spot in (None, *places)}
        return written_requirements(vm) in self._our_rules[group.name]
