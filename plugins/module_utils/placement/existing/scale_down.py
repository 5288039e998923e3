"""Chooses the VMs that go: those that `oneks_remove` and `oneks_replace` name, and those beyond a lowered count.

The record keeps the names of the VMs that have gone by name, and no VM gets such a name again. So a list that is
given a second time ends no other VM.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from itertools import count
from typing import Literal, NamedTuple

from ...cloud.tags import Details, Key
from ...cloud.vms import Vm
from ...clusters.control_plane import majority
from ...clusters.owned import OwnedObjects
from ...findings import Finding, variable_name
from ...spec.model import CONTROL_PLANE, SEED, Group
from ...spec.traits import Feature
from ...wording import listed, nearest
from ..resolve.context import Context
from ..resolve.domains import domain_at
from ..solver.problem import next_share_cost
from .violations import misplaced

Naming = Literal["remove", "replace"]


def named_vms(context: Context, request: Naming) -> list[Vm]:
    words = _words(context, request)
    return [vm for vm in context.owned.vms if vm.group != SEED and words & {vm.name, str(vm.id)}] if words else []


def naming_faults(context: Context, request: Naming) -> Iterator[Finding]:
    if not (words := _words(context, request)):
        return
    owned, provisioner, variable = context.owned, context.deployment.provisioner, variable_name(request)
    if refusal := provisioner.refusals.get(Feature.CHOICE_OF_VMS):
        yield Finding("input", (request,), *refusal)
        return
    vms = [vm for vm in owned.vms if vm.group != SEED]
    for word in sorted(words - owned.recorded.retired - {vm.name for vm in vms} - {str(vm.id) for vm in vms}):
        names = [vm.name for vm in vms]
        hint = f"Give the name or the id of {listed(names, 'or')}." if vms else f"Remove {variable}."
        # A guess that differs only in its number would be another VM, and no other spelling of this one.
        if (guess := nearest(word, names)) and guess.rpartition("-")[2] == word.rpartition("-")[2]:
            hint = f"Did you mean {guess}?"
        yield Finding("input", (request,), f"Deployment {owned.name} has no VM {word}.", hint)


def retirement(owned: OwnedObjects, vms: Iterable[Vm]) -> Details:
    """Returns what the record must hold before these named VMs end. Empty where it has that already."""
    words = {word for vm in vms for word in (vm.name, str(vm.id))}
    return {} if words <= owned.recorded.retired else {Key.RETIRED: " ".join(sorted(words | owned.recorded.retired))}


def free_indexes(context: Context, group: str, taken: Collection[int | None]) -> Iterator[int]:
    retired = context.owned.recorded.retired
    return (n for n in count() if n not in taken and context.deployment.vm_name(group, n) not in retired)


def _words(context: Context, request: Naming) -> set[str]:
    return set(map(str, context.deployment.variables.get(request, ())))


class _Criteria(NamedTuple):
    """In their order of weight. The VM with the highest values goes first."""

    has_never_run: bool
    is_on_no_host: bool
    has_not_joined: bool = False
    is_not_running: bool = False
    is_misplaced: bool = False
    is_too_many_to_lose: bool = False  # Under `deployment.survive`, with the other servers in its domain.
    breaks_the_spread: bool = False
    share_of_its_cluster: float = 0
    crowding: int = 0  # Spread and balance thin out the fullest domain, and pack empties the emptiest.
    number: int = 0


def choose_surplus(context: Context, group: Group, vms: Sequence[Vm], count: int) -> list[Vm]:
    """The `count` VMs whose loss best keeps the group's policy."""
    if count <= 0:
        return []
    if count == len(vms):
        return list(vms)
    spots = {vm: spot for vm in vms if (spot := context.spot_of(group, vm))}
    in_domain, in_cluster = Counter(s.domain for s in spots.values()), Counter(s.cluster for s in spots.values())
    astray = {violation.vms[0] for violation in misplaced(context, group, list(spots))}
    avoided = {vm.host_id for name in context.deployment.avoided_by(group.name) for vm in context.owned.vms_of(name)}
    weights, scheduling = context.weights(group), group.scheduling
    kind, staying = scheduling.survive if group.role == CONTROL_PLANE else "", len(vms) - count
    lost_with = {vm: domain_at(context.snapshot, kind, spot) for vm, spot in spots.items() if kind}
    lost_together = Counter(lost_with.values())

    def criteria(vm: Vm) -> _Criteria:
        spot, host = spots.get(vm), context.snapshot.host_of(vm)
        if spot is None:
            return _Criteria(has_never_run=not vm.has_run, is_on_no_host=True, number=vm.index or 0)
        crowd, weight = in_domain[spot.domain], weights.get(spot.cluster)
        return _Criteria(
            has_never_run=not vm.has_run,
            is_on_no_host=False,
            has_not_joined=not vm.marks.has_joined,
            is_not_running=not vm.is_running,
            is_misplaced=vm in astray or vm.host_id in avoided or bool(host and host.trouble),
            is_too_many_to_lose=vm in lost_with and lost_together[lost_with[vm]] > staying - majority(staying),
            breaks_the_spread=scheduling.policy == "spread" and crowd > scheduling.max_per_domain,
            share_of_its_cluster=next_share_cost(in_cluster[spot.cluster] - 1, weight) if weight else 0,
            crowding={"spread": crowd, "balance": crowd, "pack": -crowd, "together": -crowd}.get(scheduling.policy, 0),
            number=vm.index or 0,
        )

    # The VMs of one domain keep their order as it empties, so only the first of each need be compared.
    queues: dict[Hashable, list[Vm]] = defaultdict(list)
    for vm in sorted(vms, key=criteria):
        queues[(spots[vm].cluster, spots[vm].domain, lost_with.get(vm)) if vm in spots else None].append(vm)
    chosen = []
    for _turn in range(count):
        chosen.append(vm := max(filter(None, queues.values()), key=lambda queue: criteria(queue[-1])).pop())
        if spot := spots.get(vm):
            in_domain[spot.domain] -= 1
            in_cluster[spot.cluster] -= 1
            lost_together[lost_with.get(vm)] -= 1
    return chosen
