"""Removes what a deployment owns. It needs the deployment's name, and nothing else of the variables."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from ..cloud.fields import Owned
from ..cloud.vms import Vm
from ..errors import OneksError
from ..placement.estate import RECORD, Estate
from ..spec.model import CONTROL_PLANE, ROUTER, SEED, Identity, Reference
from .changes import Change, Step
from .provider import provider_steps, revocation_steps
from .record import refuse_if_protected
from .removal import remove_vms
from .run import Agenda, Run

Remover = Callable[[Sequence[Vm]], None]


def destroy(run: Run, identity: Identity, is_chosen: Callable[[str], bool], take_out: Remover) -> Estate:
    """Removes the chosen groups, and everything once no other has a VM. `take_out` is for a cluster that lives on."""

    def look() -> Agenda[Estate]:
        # Once its VMs are gone, finding the owner again would mean a search of everyone's.
        known = run.changed_estate
        estate = Estate.find(
            replace(identity, owner=Reference(("owner",), known.owner.id)) if known else identity, run.look()
        )
        steps = list(_steps(run, estate, is_chosen, take_out))
        if steps:
            refuse_if_protected(estate, identity)
        return Agenda(estate, steps, estate)

    return run.settle(look)


def _steps(run: Run, estate: Estate, is_chosen: Callable[[str], bool], take_out: Remover) -> Iterator[Step]:
    vms = [vm for vm in estate.vms if is_chosen(vm.group)]
    is_all = len(vms) == len(estate.vms)
    if is_all:
        # First, or Cluster API would replace each VM that goes.
        yield from revocation_steps(estate)
        yield from provider_steps(estate, "vrouter")
    if vms:
        if not is_all and estate.recorded("PROVISIONER") == "cluster_api" and any(vm.group != SEED for vm in vms):
            raise OneksError("Cluster API would replace those VMs. Lower the group's count, or destroy everything.")
        lives_on = any(vm.marked("JOINED") for vm in estate.vms_of(CONTROL_PLANE)) and not is_chosen(CONTROL_PLANE)
        end = partial(take_out, vms) if lives_on else partial(remove_vms, run, [vm.id for vm in vms])
        yield Step([Change("remove", "vm", vm.name) for vm in vms], end, outdates_plan=True)
    if is_all or is_chosen(ROUTER):
        yield from _deletions(estate, "vrouter", estate.routers)
    if is_all:
        yield from provider_steps(estate, "vn")
        yield from _deletions(estate, "template", estate.templates)
        yield from _deletions(estate, "vmgroup", estate.vm_groups)
        # Last, since it says what else there is to look for.
        for record in estate.documents(RECORD):
            yield Step([Change("remove", "record", estate.name)], partial(run.client.delete, "document", record.id))


def _deletions(estate: Estate, kind: str, items: Iterable[Owned]) -> Iterator[Step]:
    for item in items:
        yield Step([Change("remove", kind, item.name)], partial(estate.snapshot.client.delete, kind, item.id))
