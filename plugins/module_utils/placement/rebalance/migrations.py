"""What OpenNebula needs in order to migrate a VM, whatever the VM's policy."""

from __future__ import annotations

from ...cloud.hosts import Host
from ...cloud.snapshot import Snapshot
from ...cloud.storage import Datastore
from ...cloud.vms import Vm
from ..filters.candidates import local_disk
from ..solver.problem import Uses


def datastore_of(snapshot: Snapshot, vm: Vm) -> Datastore | None:
    return None if vm.datastore_id is None else snapshot.datastores.get(vm.datastore_id)


def clusters_in_reach(snapshot: Snapshot, vm: Vm, datastore: Datastore) -> frozenset[int]:
    """A migration keeps the VM's datastore, networks and images, so the new host must have them all."""
    images = (snapshot.images.get(disk.image_id) for disk in vm.disks if disk.image_id is not None)
    parts = [
        *(snapshot.networks.get(nic.network_id) for nic in vm.nics),
        *(snapshot.datastores.get(image.datastore_id) for image in images if image),
    ]
    return datastore.cluster_ids.intersection(*(part.cluster_ids for part in parts if part))


def uses_on(host: Host, vm: Vm, datastore: Datastore) -> Uses:
    uses: Uses = ((("cpu", host.id), vm.cpu), (("memory", host.id), vm.memory))
    size = 0 if datastore.is_shared else sum(disk.size for disk in vm.disks if disk.is_on_system_datastore)
    return (*uses, (local_disk(host, datastore.id)[0], size)) if size else uses
