"""What OpenNebula needs in order to migrate a VM, whatever the VM's policy."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from ...cloud.hosts import Host
from ...cloud.snapshot import Snapshot
from ...cloud.storage import Datastore
from ...cloud.vms import Vm
from ...clusters.control_plane import is_unreachable
from ..existing.recovery import dead_host_hint, recovery_hint, zombie_of
from ..filters.candidates import local_disk
from ..solver.problem import Uses


def clusters_in_reach(snapshot: Snapshot, vm: Vm, datastore: Datastore) -> frozenset[int]:
    """A migration keeps the VM's datastore, networks and images, so the new host must have them all."""
    images = (snapshot.images.get(disk.image_id) for disk in vm.disks if disk.image_id is not None)
    parts = [
        *(snapshot.networks.get(nic.network_id) for nic in vm.nics),
        *(snapshot.datastores.get(image.datastore_id) for image in images if image),
    ]
    return datastore.cluster_ids.intersection(*(part.cluster_ids for part in parts if part))


def uses_on(host: Host, vm: Vm, datastore: Datastore | None) -> Uses:
    uses: Uses = ((("cpu", host.id), vm.cpu), (("memory", host.id), vm.memory))
    if datastore is None or datastore.is_shared:
        return uses
    size = sum(disk.size for disk in vm.disks if disk.is_on_system_datastore)
    return (*uses, (local_disk(host, datastore.id)[0], size)) if size else uses


def why_not_migratable(snapshot: Snapshot, vm: Vm, is_presumed_dead: bool) -> str:
    """Returns why OpenNebula cannot take the VM to any other host, or the empty text."""
    if vm.pci_count or vm.is_pinned:
        return f"It {'has a PCI device' if vm.pci_count else 'is pinned'}, so it cannot be migrated."
    if (datastore := snapshot.datastore_of(vm)) is None:
        return f"Its system datastore {vm.datastore_id} is gone."
    if not (is_presumed_dead and is_unreachable(snapshot, vm)):
        return why_not_at_rest(snapshot, vm)
    # A cold migration boots a dead host's VM elsewhere. If it still ran, two guests would share its disks.
    if not datastore.is_shared:
        return f"Its disks are on host {vm.host_name} alone, so it cannot be restarted on another."
    if vm.state != "UNKNOWN":
        return f"It is in state {vm.state}, and OpenNebula restarts only a VM in state UNKNOWN on another host."
    return ""


def step_before_a_restart(snapshot: Snapshot, vm: Vm) -> str:
    """Returns what the operator must do so that a dead VM can be restarted. Empty where that would not help.

    OpenNebula does not monitor an offline host, so its VMs read RUNNING for good.
    """
    host = snapshot.host_of(vm)
    if not (host and host.trouble == "offline" and vm.state == "RUNNING"):
        return ""
    if why_not_migratable(snapshot, replace(vm, state="UNKNOWN"), is_presumed_dead=True):
        return ""
    return (
        f"To restart {vm.name} with its disks, run `onehost enable {host.id}`, so that OpenNebula sees that the host "
        "is dead. Then run this again."
    )


def why_not_at_rest(snapshot: Snapshot, vm: Vm) -> str:
    if vm.state not in ("RUNNING", "POWEROFF") or vm.is_migrating:
        return f"It is in state {vm.state}. {recovery_hint(vm)}"
    host = snapshot.host_of(vm)
    if not (host and host.is_reachable):
        return f"A move needs its host, which is {host.trouble if host else 'hidden'}. {dead_host_hint(vm)}"
    return ""


def earlier_host(snapshot: Snapshot, vm: Vm) -> int | None:
    """Returns the host before its last move. Its history names the new one as soon as a migration starts."""
    return snapshot.vm_with_history(vm.id).earlier_host_id if vm.history_length > 1 else None


def left_behind(snapshot: Snapshot, vms: Iterable[Vm]) -> Iterator[tuple[Vm, int, str]]:
    """Yields each VM of which another host than its own still has the guest or the disks, that host, and why."""
    for vm in vms:
        if zombie := zombie_of(snapshot, vm):
            yield vm, zombie.host.id, str(zombie)
        elif vm.has_failed and (source := earlier_host(snapshot, vm)) is not None and source != vm.host_id:
            yield vm, source, f"The migration of {vm.name} stopped in state {vm.state}. {recovery_hint(vm)}"
