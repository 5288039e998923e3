"""Whether a cluster's control plane is well, and what may be done to each of its nodes. Every playbook asks here."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from ..cloud.snapshot import Snapshot
from ..cloud.vms import Vm
from ..spec.model import CONTROL_PLANE, ROUTER, Deployment
from ..spec.traits import PROVISIONERS, Traits
from ..wording import listed
from .cluster import KubernetesCluster, counts_as_joined

QUORUM = "quorum"


def majority(members: int) -> int:
    return members // 2 + 1


def is_unreachable(snapshot: Snapshot, vm: Vm) -> bool:
    """OpenNebula goes on calling a VM RUNNING while its host is offline, and for a moment after it has failed."""
    host = snapshot.host_of(vm)
    return vm.state == "UNKNOWN" or (host is not None and not host.is_reachable)


def is_working(snapshot: Snapshot, vm: Vm) -> bool:
    return vm.is_running and not is_unreachable(snapshot, vm)


def etcd_members(vms: Iterable[Vm], provisioner: Traits | None) -> list[Vm]:
    """Returns the control-plane VMs that count towards the quorum, running or not."""
    booted = [vm for vm in vms if vm.group == CONTROL_PLANE and vm.has_run and not vm.is_going]
    return [vm for vm in booted if counts_as_joined(vm, provisioner)]


@dataclass(frozen=True)
class ControlPlane:
    snapshot: Snapshot
    members: Sequence[Vm]
    routers: Sequence[Vm]  # Those that carry the API's address, running or not.
    needs_a_router: bool  # Otherwise the site has its own way to the API.
    not_ready: Collection[int] = ()  # The VMs whose Nodes are not Ready. Empty where Kubernetes was not asked.
    presumed_dead: Collection[str] = ()  # The names of the VMs that the operator knows to be off.

    @classmethod
    def of(cls, snapshot: Snapshot, cluster: KubernetesCluster, deployment: Deployment | None) -> ControlPlane:
        """As OpenNebula alone sees it."""
        provisioner = deployment.provisioner if deployment else PROVISIONERS.get(cluster.recorded.provisioner)
        routers = [vm for vm in cluster.vms if vm.group == ROUTER and not vm.is_ending]
        needs_a_router = bool(routers or (deployment and deployment.group(ROUTER).count))
        return cls(snapshot, etcd_members(cluster.vms, provisioner), routers, needs_a_router)

    def without(self, gone: Collection[Vm]) -> ControlPlane:
        return replace(self, members=[vm for vm in self.members if all(vm.id != other.id for other in gone)])

    def is_well(self, vm: Vm) -> bool:
        return is_working(self.snapshot, vm) and vm.id not in self.not_ready

    @property
    def well(self) -> list[Vm]:
        return [vm for vm in self.members if self.is_well(vm)]

    def lacks(self, lost: Collection[Vm] = ()) -> list[str]:
        """Returns what the cluster is without, or would be without these VMs: its quorum, its router, or both."""
        has_quorum = sum(vm not in lost for vm in self.well) >= majority(len(self.members))
        has_router = not self.needs_a_router or any(self.is_well(vm) and vm not in lost for vm in self.routers)
        return [need for need, is_met in ((QUORUM, has_quorum), (ROUTER, has_router)) if not is_met]

    def can_spare(self, vm: Vm) -> bool:
        """Whether etcd has its quorum without this VM."""
        return not self._has(vm) or sum(map(self.is_well, self._others(vm))) >= majority(len(self.members))

    def must_leave_first(self, vm: Vm) -> bool:
        """etcd takes no new member while one is down, so a sick node leaves before its replacement joins."""
        return self._has(vm) and not self.is_well(vm)

    def why_not_disturb(self, vm: Vm, action: str) -> str:
        """Returns why the VM may not be migrated, restarted or changed now, or the empty text."""
        others_are_well = all(map(self.is_well, self._others(vm)))
        is_safe = self.can_spare(vm) or others_are_well or not is_working(self.snapshot, vm)
        return self._why_in_doubt(vm) or ("" if is_safe else self._risk(vm, action))

    def why_not_replace(self, vm: Vm) -> str:
        """etcd needs its quorum to take a member in or out, so a node that is down cannot always be replaced."""
        is_safe = self.can_spare(vm) or len(self.well) == len(self.members)
        return self._why_in_doubt(vm) or ("" if is_safe else self._risk(vm, "Replacing"))

    def why_not_remove(self, vm: Vm) -> str:
        is_safe = self.can_spare(vm) or 1 < len(self.well) == len(self.members)
        return "" if is_safe else self._risk(vm, "Removing")

    def why_not_join(self, group: str, size: int) -> str:
        """For a node in place of one that is lost. etcd still counts a lost member, so `size` is the number it had."""
        if len(self.well) < majority(size):
            return "etcd has no quorum. Start its nodes again, or run oneks.cluster.restore."
        if group == CONTROL_PLANE and len(self.well) < len(self.members):
            return "Get the other control-plane nodes running first."
        return ""

    def _has(self, vm: Vm) -> bool:
        return any(member.id == vm.id for member in self.members)

    def _others(self, vm: Vm) -> list[Vm]:
        return [member for member in self.members if member.id != vm.id]

    def _why_in_doubt(self, vm: Vm) -> str:
        """A node that does not answer may be alive. A second one with its identity would harm etcd."""
        may_still_run = vm.group == CONTROL_PLANE and is_unreachable(self.snapshot, vm)
        if not may_still_run or vm.name in self.presumed_dead:
            return ""
        return f"{vm.name} may still be running. Once you know that it is not, name it in oneks_presume_dead."

    def _risk(self, vm: Vm, action: str) -> str:
        risk = f"{action} {vm.name} would risk etcd's quorum."
        others = [other for other in self._others(vm) if not self.is_well(other)]
        if not others and self.is_well(vm):
            return f"{risk} It is the only control-plane node."
        return f"{risk} Get {listed(unwell.name for unwell in others or [vm])} running and Ready first."
