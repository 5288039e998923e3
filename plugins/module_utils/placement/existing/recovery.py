"""What an operator can do about a VM that does not run."""

from __future__ import annotations

import time
from typing import NamedTuple

from ...cloud.fields import Named
from ...cloud.snapshot import Snapshot
from ...cloud.vms import Vm

_SECONDS_OF_AN_ECHO = 360  # Twice the default time between two of a host's lists of guests.


class Zombie(NamedTuple):
    """A VM's guest that runs, or may run, on another host than OpenNebula has it on."""

    host: Named
    message: str
    hint: str

    def __str__(self) -> str:
        return f"{self.message} {self.hint}"


def has_just_left(snapshot: Snapshot, vm: Vm, host_id: int) -> bool:
    """A host still lists a guest that it has missed only a few times. That makes a zombie until its next list."""
    left = snapshot.vm_with_history(vm.id).departures.get(host_id, 0)
    return vm.is_running and time.time() - left < _SECONDS_OF_AN_ECHO


def zombie_of(snapshot: Snapshot, vm: Vm) -> Zombie | None:
    """A migration that is reported as failed may have worked. To start, move or replace the VM then loses data."""
    for host in snapshot.zombies.get(vm.id, ()):
        if has_just_left(snapshot, vm, host.id):
            continue
        # A host that no longer answers keeps its last report. That is out of date if the VM has been started since.
        if host.id != vm.host_id and not vm.is_migrating and (host.is_reachable or vm.state == "POWEROFF"):
            message = f"Host {host} runs {vm.name} as a zombie, and OpenNebula has it in state {vm.state}"
            where = f" on host {vm.host_name}." if vm.host_name else "."
            return Zombie(host, message + where, f"Do not resume or move it yet. {_way_back(snapshot, vm, host)}")
    # A host reports its zombies only every few minutes. Until then, the VM's history is the only sign.
    if vm.was_found_off and (destination := snapshot.vm_with_history(vm.id).failed_destination):
        message = (
            f"{vm.name} vanished from host {vm.host_name} after a migration that was reported as failed, "
            f"so it may be running on host {destination}."
        )
        hint = (
            f"Look with `virsh list` there. If one-{vm.id} has never arrived, run `onevm resume {vm.id}`. "
            f"If it has: {_way_back(snapshot, vm, destination)}"
        )
        return Zombie(destination, message, hint)
    return None


def _way_back(snapshot: Snapshot, vm: Vm, host: Named) -> str:
    stop = f"On {host.name}, run `virsh shutdown one-{vm.id}`."
    if vm.is_running:
        return f"Look again in three minutes, when both hosts have reported. If both do run it, keep one. {stop}"
    datastore = snapshot.datastore_of(vm)
    if datastore is None or datastore.is_shared:
        return f"{stop} Once it is off, run `onevm resume {vm.id}`."
    copy = f"copy the folder datastores/{datastore.id}/{vm.id} to {vm.host_name}, since it has the newest disks"
    return f"{stop} Once it is off, {copy}. Then run `onevm resume {vm.id}`."


def recovery_hint(vm: Vm) -> str:
    retry = f"an administrator can run `onevm recover --retry {vm.id}`"
    if vm.has_failed:
        return f"`onevm show {vm.id}` has the cause. Once that is fixed, {retry}."
    if vm.state.startswith(("PROLOG", "BOOT", "EPILOG", "SHUTDOWN", "SAVE")):
        return f"If it stays in that state, {retry}."
    if vm.is_busy or vm.is_migrating:
        # Only a look at the host tells whether the operation has happened.
        return (
            f"If it stays in that state, an administrator can check its host and run "
            f"`onevm recover --success {vm.id}` or `onevm recover --failure {vm.id}`."
        )
    if vm.state == "UNKNOWN":
        return f"Check its host. {dead_host_hint(vm)}"
    if vm.marks.changing:
        return "A change in place was interrupted. Run oneks.cluster.upgrade to finish it."
    return f"Run `onevm resume {vm.id}`."


def dead_host_hint(vm: Vm) -> str:
    return f"If that is dead, run oneks.cluster.rebalance with `-e oneks_presume_dead={vm.name}`."


def replacement_hint(vm: Vm) -> str:
    options = f"-e oneks_replace={vm.name} -e oneks_only={vm.name}"
    return f"To replace this node alone, which loses its disks, run oneks.cluster.upgrade with `{options}`."
