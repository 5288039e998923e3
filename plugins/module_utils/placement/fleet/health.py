"""How a cluster is today, as far as OpenNebula shows it: its health, the state of its policy, and its version."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...cloud.snapshot import Snapshot
from ...cloud.vms import Vm
from ...clusters.control_plane import ControlPlane, is_unreachable, is_working
from ...clusters.opening import OpenCluster
from ...clusters.stock.objects import StockObjects
from ...spec.model import SEED
from ...wording import counted, listed
from ..existing.members import Members, find_members
from ..existing.pending import kept_pending
from ..existing.violations import find_violations
from ..explain.what_if import Loss
from ..resolve.context import Context

OK, DEGRADED, DOWN = "ok", "degraded", "down"
HEALTHS = (OK, DEGRADED, DOWN)
NO_POLICY, KEPT, BROKEN = "none", "kept", "broken"
POLICY_STATES = (NO_POLICY, KEPT, BROKEN)


@dataclass(frozen=True)
class Condition:
    health: str
    policy: str
    lacks: list[str]  # Of the quorum and a router, what it is without.
    problems: list[str]  # In sentences.


def condition_of(
    opened: OpenCluster, context: Context | None, control_plane: ControlPlane, losses: Sequence[Loss]
) -> Condition:
    """`context` is None where the variables are unknown, or cannot be used."""
    owned, cluster = opened.owned, opened.found
    lacks = control_plane.lacks() if cluster.vms or owned.recorded.is_built else []
    members = find_members(context) if context else Members()
    held_back = list(kept_pending(context, members)) if context else []
    explained = {violation.vms[0].id for violation in held_back}
    unwell = [
        *(violation.message for violation in held_back),
        *_vms_that_are_down(owned.snapshot, [vm for vm in cluster.vms if vm.id not in explained]),
        *_missing_vms(opened),
    ]
    broken = list(_broken_rules(context, members, losses)) if context else []
    if broken or (context is None and (opened.fault or opened.deployment)):
        policy = BROKEN
    else:
        policy = KEPT if context and owned.is_under_a_policy(owned.own_policy) else NO_POLICY
    stopped = [f"It has no {' and no '.join(lacks)}."] if lacks else []
    return Condition(DOWN if lacks else DEGRADED if unwell else OK, policy, lacks, [*stopped, *unwell, *broken])


def is_down(snapshot: Snapshot, vm: Vm) -> bool:
    """One that is on its way up, or out, is not."""
    is_coming = vm.is_starting or (vm.is_waiting and not vm.attributes.get("SCHED_MESSAGE"))
    return not (vm.is_ending or vm.group == SEED or is_coming or is_working(snapshot, vm))


def _vms_that_are_down(snapshot: Snapshot, vms: Sequence[Vm]) -> Iterator[str]:
    alike = defaultdict(list)
    for vm in (vm for vm in vms if is_down(snapshot, vm)):
        where = (
            f"on host {vm.host_name}, which does not answer" if is_unreachable(snapshot, vm) else f"in state {vm.state}"
        )
        alike[where].append(vm.name)
    for where, names in alike.items():
        yield f"{listed(names, most=4)} {'is' if len(names) == 1 else 'are'} {where}."


def _missing_vms(opened: OpenCluster) -> Iterator[str]:
    owned, recorded = opened.owned, opened.owned.recorded
    if isinstance(owned, StockObjects):
        counts = {name: group.count for name, group in owned.groups.items() if not group.is_busy}
    else:
        groups = opened.deployment.groups if opened.deployment else ()
        counts = {
            group.name: group.count for group in groups if group.role != SEED and group.name not in recorded.removed
        }
    living = Counter(vm.group for vm in opened.found.vms if not vm.is_ending)
    for name, count in counts.items():
        if living[name] < count:
            yield f"Group {name} has {counted(living[name], 'VM')} of {count}."


def _broken_rules(context: Context, members: Members, losses: Sequence[Loss]) -> Iterator[str]:
    """The spare room of deployment.survive takes a proof, which is left to an audit."""
    yield from (violation.message for violation in find_violations(context, members.kept))
    for loss in losses:
        if loss.loses and loss.domain.kind == context.deployment.survive:
            yield f"It would not survive the loss of {loss.domain}, which deployment.survive asks for."
            return


def version_of(opened: OpenCluster) -> str | None:
    """Of Kubernetes. During an upgrade of ours, that of the oldest node."""
    owned = opened.owned
    if isinstance(owned, StockObjects):
        return owned.cluster.kubernetes_version or None if owned.cluster else None
    versions = {vm.marks.kubernetes_version for vm in opened.found.vms} - {""} or {owned.recorded.kubernetes_version}
    return min(versions, key=lambda text: [int(part) for part in re.findall("[0-9]{1,9}", text)]) or None


def failed_hosts(snapshot: Snapshot) -> list[str]:
    """Returns their names. A host that is offline, and has no VM, is only out of service."""
    failed = {host.name for host in snapshot.hosts.values() if host.trouble == "failed"}
    for vm in (vm for vm in snapshot.every_vm if vm.host_id is not None and is_unreachable(snapshot, vm)):
        host = snapshot.host_of(vm)
        if host is None or host.trouble:
            failed.add(host.name if host else vm.host_name)
    return sorted(failed)
