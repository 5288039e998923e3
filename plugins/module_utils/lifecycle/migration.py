"""Migrates a VM, and sees for itself where it ends. OpenNebula answers before anything has happened."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field

from ..cloud import writes
from ..cloud.fields import Named
from ..cloud.lookups import read_vms
from ..cloud.snapshot import Snapshot
from ..cloud.vms import Vm
from ..errors import OneksError, Refused, Retry, Stalled, UncertainWrite
from ..placement.existing.recovery import recovery_hint
from .capacity import await_counted
from .messages import reason_of
from .run import Run


class MigrationFailed(OneksError):
    """OpenNebula tried, and the VM did not arrive."""


@dataclass
class Migrations:
    """One run's. After a migration that fails, the run plans again without it."""

    failed: dict[int, str] = field(default_factory=dict)  # Why, for each VM that could not be migrated.
    _refused: set[int] = field(default_factory=set)

    def attempt(self, run: Run, vm: Vm, host: Named) -> Vm:
        try:
            return migrate(run, vm, host)
        except MigrationFailed as error:
            self.failed[vm.id] = str(error)
            raise Retry(str(error), is_bounded=True) from None
        except Refused as error:
            # The next plan sees a host that has filled up. A second refusal has a cause that plans cannot see.
            message = f"{vm.name} could not be migrated to host {host}: {str(error).rstrip('.')}."
            if vm.id in self._refused:
                self.failed[vm.id] = message
            self._refused.add(vm.id)
            raise Retry(message, is_bounded=True) from None


def migrate(run: Run, vm: Vm, host: Named) -> Vm:
    """Live where the VM runs. Returns it as it is afterwards, and raises Refused where OpenNebula does not try."""
    with run.turn_to_place():
        with suppress(UncertainWrite):  # Its history tells.
            writes.migrate_vm(run.client, vm.id, host.id, is_live=vm.state == "RUNNING")
        await_counted(run, Snapshot(run.client), {vm.id: host.id})
    after = await_migrations(run, [vm.id])[vm.id]
    if after.history_length == vm.history_length:
        raise Retry(f"OpenNebula did not get the order to migrate {vm}.")
    if after.host_id == host.id and (after.is_running or after.state == vm.state == "POWEROFF"):
        return after
    reason = reason_of(after, "ERROR") or "OpenNebula gives no reason"
    message = f"{vm.name} could not be migrated to host {host}: {reason}."
    if after.host_id == vm.host_id and after.state == vm.state:
        raise MigrationFailed(f"{message} It stays on host {vm.host_name}.")
    raise MigrationFailed(f"{message} It is in state {after.state}. {recovery_hint(after)}")


def is_on_its_way(vm: Vm) -> bool:
    """The migration of a VM from a dead host ends with a boot."""
    return vm.is_migrating or (vm.is_starting and vm.has_run)


def await_migrations(run: Run, vm_ids: Collection[int]) -> dict[int, Vm]:
    vms: dict[int, Vm] = {}

    def outstanding() -> list[str]:
        vms.update(read_vms(run.client, vm_ids))
        return [f"{vm} is migrating, in state {vm.state}" for vm in vms.values() if is_on_its_way(vm)]

    try:
        run.waiter.until(outstanding)
    except Stalled as error:
        raise OneksError(f"{error} {recovery_hint(next(filter(is_on_its_way, vms.values())))}") from None
    return vms
