"""VMs that no move is planned for, and which keep a host from being empty all the same."""

from __future__ import annotations

from collections.abc import Iterator

from ...spec.model import SEED
from ..existing.members import Members
from ..existing.recovery import recovery_hint
from ..resolve.context import Context
from .model import Request


def find_leftovers(context: Context, members: Members, request: Request) -> Iterator[tuple[int, str]]:
    """The host that each holds on to, and a line about it."""
    movable = {vm for name, vms in members.kept.items() for vm in vms if name != SEED}
    for vm in (vm for vm in context.owned.vms if vm.host_id is not None):
        host = context.host_of(vm)
        if vm.has_failed and vm.history_length > 1:
            # Its history names the new host as soon as a migration starts, wherever its disks are.
            earlier = context.snapshot.vm_with_history(vm.id).earlier_host_id
            if earlier is not None and earlier != vm.host_id:
                stopped = f"The migration of {vm.name} stopped in state {vm.state}. {recovery_hint(vm)}"
                yield earlier, request.unmigratable.get(vm.id, stopped)
        if host and vm not in movable and (host.id in request.evacuate or host.trouble):
            if vm in members.orphans:
                cause = f"its group {vm.group} is no longer in the variables. Put the group back, or remove it"
            else:
                cause = "it is due to be removed. Run oneks.cluster.site"
            yield host.id, f"Cannot move {vm.name} off host {host}: {cause}."
