"""Removes what a deployment owns. It needs the deployment's name, and nothing else of the variables."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from ..cloud.fields import Owned
from ..cloud.tags import Key
from ..cloud.vms import Vm
from ..errors import OneksError
from ..membership.owned import RECORD, OwnedObjects
from ..spec.model import CONTROL_PLANE, ROUTER, SEED, Identity, Reference
from .changes import Change, Step
from .provider_objects import provider_steps, revocation_steps
from .record import refuse_if_protected
from .removal import remove_vms
from .run import Run, Work

Remover = Callable[[Sequence[Vm]], None]


def destroy(run: Run, identity: Identity, is_chosen: Callable[[str], bool], take_out: Remover) -> OwnedObjects:
    """Removes the chosen groups, and everything once no other has a VM. `take_out` is for a cluster that lives on."""

    def look() -> Work[OwnedObjects]:
        # Once its VMs are gone, finding the owner again would mean a search of everyone's.
        known = run.changed_objects
        owned = OwnedObjects.find(
            replace(identity, owner=Reference(("owner",), known.owner.id)) if known else identity, run.look()
        )
        steps = list(_steps(run, owned, is_chosen, take_out))
        if steps:
            refuse_if_protected(owned, identity)
        return Work(owned, steps, owned)

    return run.reconcile(look)


def _steps(run: Run, owned: OwnedObjects, is_chosen: Callable[[str], bool], take_out: Remover) -> Iterator[Step]:
    vms = [vm for vm in owned.vms if is_chosen(vm.group)]
    is_all = len(vms) == len(owned.vms)
    if is_all:
        # First, or Cluster API would replace each VM that goes.
        yield from revocation_steps(owned)
        yield from provider_steps(owned, "vrouter")
    if vms:
        if not is_all and owned.provisioner and not owned.provisioner.makes_vms and any(vm.group != SEED for vm in vms):
            raise OneksError("Cluster API would replace those VMs. Lower the group's count, or destroy everything.")
        lives_on = any(vm.marked(Key.JOINED) for vm in owned.vms_of(CONTROL_PLANE)) and not is_chosen(CONTROL_PLANE)
        end = partial(take_out, vms) if lives_on else partial(remove_vms, run, [vm.id for vm in vms])
        yield Step([Change("remove", "vm", vm.name) for vm in vms], end, outdates_plan=True)
    if is_all or is_chosen(ROUTER):
        yield from _deletions(owned, "vrouter", owned.routers)
    if is_all:
        yield from provider_steps(owned, "vn")
        yield from _deletions(owned, "template", owned.templates)
        yield from _deletions(owned, "vmgroup", owned.vm_groups)
        # Last, since it says what else there is to look for.
        for record in owned.documents(RECORD):
            yield Step([Change("remove", "record", owned.name)], partial(run.client.delete, "document", record.id))


def _deletions(owned: OwnedObjects, kind: str, items: Iterable[Owned]) -> Iterator[Step]:
    for item in items:
        yield Step([Change("remove", kind, item.name)], partial(owned.snapshot.client.delete, kind, item.id))
