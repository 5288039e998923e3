"""Exported variables lack their secrets. No VM is made or installed without them."""

from __future__ import annotations

from ...cloud.tags import Key
from ...findings import Findings
from ...spec.withheld import HINT, lacking, sentence
from ..existing.members import Members
from ..resolve.context import Context


def check_withheld(context: Context, members: Members, findings: Findings) -> None:
    deployment = context.deployment
    for group in deployment.groups:
        joins = group.is_node and deployment.provisioner.installs_rke2
        is_unfinished = joins and not all(vm.marked(Key.JOINED) for vm in members.kept.get(group.name, ()))
        if (members.wanted.get(group.name) or is_unfinished) and (names := lacking(deployment, group)):
            findings.error("input", ("withheld",), sentence(f"A new VM of group {group.name}", names), HINT)
