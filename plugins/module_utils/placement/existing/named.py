"""The VMs that `oneks_remove` and `oneks_replace` name.

The record keeps the names of those that have gone so, and no VM gets such a name again. A list that is given a second
time therefore ends no other VM.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from itertools import count
from typing import Literal

from ...cloud.tags import Details, Key
from ...cloud.vms import Vm
from ...findings import Finding, variable_name
from ...membership.owned import OwnedObjects
from ...spec.model import SEED
from ...wording import listed, nearest
from ..resolve.context import Context

Request = Literal["remove", "replace"]


def named_vms(context: Context, request: Request) -> list[Vm]:
    words = _words(context, request)
    return [vm for vm in context.owned.vms if vm.group != SEED and words & {vm.name, str(vm.id)}] if words else []


def naming_faults(context: Context, request: Request) -> Iterator[Finding]:
    if not (words := _words(context, request)):
        return
    owned, provisioner, variable = context.owned, context.deployment.provisioner, variable_name(request)
    if not provisioner.makes_vms:
        message = f"Under provisioner {provisioner}, Cluster API chooses which VMs go, so {variable} cannot work."
        yield Finding("input", (request,), message, f"Remove {variable}, and use `kubectl delete machine`.")
        return
    vms = [vm for vm in owned.vms if vm.group != SEED]
    for word in sorted(words - _retired(owned) - {vm.name for vm in vms} - {str(vm.id) for vm in vms}):
        names = [vm.name for vm in vms]
        hint = f"Give the name or the id of {listed(names, 'or')}." if vms else f"Remove {variable}."
        # A guess that differs only in its number would be another VM, and no other spelling of this one.
        if (guess := nearest(word, names)) and guess.rpartition("-")[2] == word.rpartition("-")[2]:
            hint = f"Did you mean {guess}?"
        yield Finding("input", (request,), f"Deployment {owned.name} has no VM {word}.", hint)


def retirement(owned: OwnedObjects, vms: Iterable[Vm]) -> Details:
    """For the record, before these named VMs end. Empty where it has them all."""
    words = {word for vm in vms for word in (vm.name, str(vm.id))}
    return {} if words <= _retired(owned) else {Key.RETIRED: " ".join(sorted(words | _retired(owned)))}


def free_indexes(context: Context, group: str, taken: Collection[int | None]) -> Iterator[int]:
    retired = _retired(context.owned)
    return (n for n in count() if n not in taken and context.deployment.vm_name(group, n) not in retired)


def _words(context: Context, request: Request) -> set[str]:
    return set(map(str, context.deployment.variables.get(request, ())))


def _retired(owned: OwnedObjects) -> set[str]:
    return set((owned.recorded(Key.RETIRED) or "").split())
