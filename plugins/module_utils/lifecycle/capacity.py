"""Sends VMs to hosts so that runs which do so at once overfill none.

OpenNebula checks a host's capacity when it takes the call, and counts the VM there a moment later. Two calls in that
moment both pass. So the runs of an administrator take turns, and a turn lasts until its VMs are counted.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from ..cloud.hosts import Host
from ..cloud.lookups import read_vms
from ..cloud.snapshot import Snapshot
from ..errors import Retry, Stalled
from ..placement.existing.removals import Cause, Removal
from ..placement.verdict import PlannedVm
from .gate import end_vms
from .run import Run

_SECONDS_TO_BE_COUNTED = 15


@contextmanager
def room_for(run: Run, snapshot: Snapshot, batch: Mapping[int, PlannedVm], hosts: Mapping[int, int]) -> Iterator[None]:
    """`hosts` has the host for each VM. The body runs only if they all have room, so a batch is not left in half."""
    with run.turn_to_place():
        misfits = _misfits(snapshot.hosts_now(set(hosts.values())), batch, hosts)
        for reason in misfits.values():  # Another has taken that room, which can happen only as often as there is room.
            raise Retry(reason, is_bounded=True)
        try:
            yield
        except Retry:
            _withdraw_misfits(run, snapshot, batch, hosts)
            raise
        _withdraw_misfits(run, snapshot, batch, hosts)


def await_counted(run: Run, snapshot: Snapshot, hosts: Mapping[int, int]) -> dict[int, Host]:
    """Returns the hosts once they count each VM that is on its way to them."""
    now: dict[int, Host] = {}

    def outstanding() -> list[str]:
        now.clear()
        now.update(snapshot.hosts_now(set(hosts.values())))
        missing = [vm_id for vm_id, host_id in hosts.items() if host_id in now and vm_id not in now[host_id].vm_ids]
        vms = read_vms(run.client, missing).values()
        return [f"host {vm.host_name} does not count {vm} yet" for vm in vms if vm.host_id == hosts[vm.id]]

    with suppress(Stalled):  # The wait for the VM itself says what is wrong with it.
        run.waiter.until(outstanding, min(run.waiter.seconds, _SECONDS_TO_BE_COUNTED))
    return now


def _withdraw_misfits(run: Run, snapshot: Snapshot, batch: Mapping[int, PlannedVm], hosts: Mapping[int, int]) -> None:
    """The scheduler and other tools take no turns, and vm.deploy takes a host that has just been disabled."""
    now = await_counted(run, snapshot, hosts)
    sent = {vm_id: host_id for vm_id, host_id in hosts.items() if host_id in now and vm_id in now[host_id].vm_ids}
    if misfits := _misfits(now, batch, sent):
        end_vms(run, [Removal(vm, Cause.JUST_STARTED) for vm in read_vms(run.client, misfits).values()])
        raise Retry(next(iter(misfits.values())))


def _misfits(now: Mapping[int, Host], batch: Mapping[int, PlannedVm], hosts: Mapping[int, int]) -> dict[int, str]:
    """The last VMs for each host that cannot take them all, and why."""
    free = {host.id: (host.free_cpu, host.free_memory) for host in now.values()}

    def add(vm_id: int, sign: int) -> None:
        (cpu, memory), group = free[hosts[vm_id]], batch[vm_id].group
        free[hosts[vm_id]] = cpu - sign * group.cpu, memory - sign * group.memory

    for vm_id, host_id in hosts.items():
        if host_id in now and vm_id not in now[host_id].vm_ids:
            add(vm_id, 1)
    misfits = {}
    for vm_id, host_id in reversed(list(hosts.items())):
        host = now.get(host_id)
        if host is None or host.trouble or min(free[host_id]) < 0:
            state = "gone" if host is None else host.trouble or "too full"
            misfits[vm_id] = f"Host {host or host_id} is {state} since {batch[vm_id].name} was planned for it."
            if host:
                add(vm_id, -1)
    return misfits
