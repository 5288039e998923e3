"""Ends VMs, whatever state they are in, and waits until they are gone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from contextlib import suppress

from ..cloud.snapshot import read_vms
from ..cloud.vms import Vm
from ..errors import NotAuthorized, OneksError, UncertainWrite, WrongState
from .run import Run

_RECOVER_BY_DELETING = 3


def remove_vms(run: Run, vm_ids: Collection[int]) -> None:
    asked: Counter[int] = Counter()

    def outstanding() -> list[str]:
        left = [vm for vm in read_vms(run.client, vm_ids).values() if vm.state != "DONE"]
        for vm in left:
            # A VM that is busy, or whose reply was lost, is asked again at the next look.
            with suppress(WrongState, UncertainWrite):
                if asked[vm.id] and (
                    vm.has_failed or vm.state == "UNKNOWN" or (vm.state == "RUNNING" and asked[vm.id] > 1)
                ):
                    _delete(run, vm)
                elif vm.has_failed or not vm.is_ending:
                    run.client.write("vm.action", "terminate-hard", vm.id)
                    asked[vm.id] += 1
        return [f"{vm} is in state {vm.state}" for vm in left]

    run.waiter.until(outstanding)


def _delete(run: Run, vm: Vm) -> None:
    """For a VM whose host does not answer the order to stop it."""
    try:
        run.client.write("vm.recover", vm.id, _RECOVER_BY_DELETING)
    except NotAuthorized:
        raise OneksError(
            f"{vm} does not end: it is in state {vm.state} on host {vm.host_name}. "
            f"Ask an administrator for `onevm recover --delete {vm.id}`."
        ) from None
