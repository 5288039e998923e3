"""What etcd can afford to lose."""

from __future__ import annotations

from collections.abc import Collection

from ...cloud.vms import Vm


def majority(members: int) -> int:
    return members // 2 + 1


def may_disturb(vm: Vm, servers: Collection[Vm], healthy: Collection[Vm]) -> bool:
    """Whether one server may be moved or replaced. With none to spare, all must be well, and it must stay up."""
    well = {server.id for server in healthy} & {server.id for server in servers}
    return len(well - {vm.id}) >= majority(len(servers)) or len(well) == len(servers)
