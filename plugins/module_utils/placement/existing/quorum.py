"""What etcd can afford to lose."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ...cloud.vms import Vm
from ...errors import OneksError
from ...wording import listed


def majority(members: int) -> int:
    return members // 2 + 1


def may_disturb(vm: Vm, servers: Collection[Vm], healthy: Collection[Vm]) -> bool:
    """Whether one server may be moved or replaced. With none to spare, all must be well, and it must stay up."""
    well = {server.id for server in healthy} & {server.id for server in servers}
    return len(well - {vm.id}) >= majority(len(servers)) or len(well) == len(servers)


def refuse_to_risk_quorum(action: str, vm: Vm, servers: Sequence[Vm], healthy: Collection[Vm]) -> None:
    """`action` starts the sentence, as "Replacing" does."""
    if not may_disturb(vm, servers, healthy):
        unwell = listed(server.name for server in servers if server not in healthy)
        raise OneksError(f"{action} {vm.name} would risk etcd's quorum. Not Ready: {unwell}.")
