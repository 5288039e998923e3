"""Creates planned VMs on hold, all of a batch first, and then starts them."""

from __future__ import annotations

from collections.abc import Sequence

from ..cloud import kinds, writes
from ..cloud.tags import Key
from ..cloud.template import Attributes
from ..placement.resolve.context import Context
from ..placement.verdict import PlannedVm
from ..spec.model import ROUTER, SEED
from .blueprint import blueprint, target_at
from .changes import Change
from .dispatch import Batch, await_running, dispatch
from .ownership import hand_over
from .provisioner import Provisioner
from .record import census, remember
from .router import create_router_vm
from .run import Run


def build(provisioner: Provisioner, context: Context, vms: Sequence[PlannedVm]) -> None:
    """`vms` may include VMs that an earlier run left on hold, or on their way up."""
    batch = {
        planned.existing.id if planned.existing else create(provisioner, context, planned): planned for planned in vms
    }
    run = provisioner.run
    enrol(run, context, batch)
    later = dispatch(run, context, {vm_id: planned for vm_id, planned in batch.items() if planned.needs_a_host})
    await_running(run, context, {vm_id: planned for vm_id, planned in batch.items() if vm_id not in later})


def enrol(run: Run, context: Context, batch: Batch) -> None:
    """Before they start, so that the record knows every VM that has run."""
    if created := {vm_id: planned.group.name for vm_id, planned in batch.items() if planned.existing is None}:
        remember(run.client, context.owned, census(context.owned, created))


def create(
    provisioner: Provisioner, context: Context, planned: PlannedVm, replaces: int | None = None, is_grouped: bool = True
) -> int:
    attributes = blueprint(context, planned.group, planned.spot, {Key.INDEX: planned.index, Key.REPLACES: replaces})
    if not is_grouped:
        del attributes["VMGROUP"]
    if planned.group.role == ROUTER:
        vm_id = create_router_vm(provisioner.run, context, planned.name, attributes)
    elif planned.group.role == SEED:
        vm_id = _create_seed(provisioner, context, planned, attributes)
    else:
        vm_id = writes.create_vm(provisioner.run.client, planned.name, attributes)
    provisioner.run.note_part(Change("create", kinds.VM, planned.name))
    hand_over(provisioner.run.client, context.owned, kinds.VM, vm_id)
    return vm_id


def _create_seed(provisioner: Provisioner, context: Context, planned: PlannedVm, attributes: Attributes) -> int:
    client, boot = provisioner.run.client, target_at(context, planned.group, planned.spot).boot
    template = boot.template if boot else None
    # The appliance's template copies its inputs into the context, and a bare image has no template to do that.
    inputs = provisioner.seed_inputs(context)
    guest_context = {key: value for key, value in attributes["CONTEXT"].items() if value is not None}
    attributes = {
        **attributes,
        **inputs,
        "CONTEXT": {**(template.context if template else {}), **guest_context, **inputs},
    }
    if template is None:
        return writes.create_vm(client, planned.name, attributes)
    return writes.create_vm_from(client, template.id, planned.name, attributes)
