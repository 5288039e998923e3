"""Keeps each Node's labels true to where its VM runs, and to its group."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from ..cloud.vms import Vm
from ..kubernetes.api import Api
from ..kubernetes.manifests import GROUP_LABEL
from ..kubernetes.nodes import VM_ID, Node, correct
from ..lifecycle.changes import Change, Step
from ..lifecycle.record import mark
from ..placement.survey import Survey
from ..placement.topology import Labels, topology_digest, topology_labels


def node_vms(survey: Survey) -> list[Vm]:
    names = {group.name for group in survey.deployment.groups if group.is_node}
    return [vm for vm in survey.estate.vms if vm.group in names and not (vm.is_ending or vm.marked("LEAVING"))]


def node_of(vm: Vm, nodes: Mapping[str, Node]) -> Node | None:
    """A Node of the same name may be that of an earlier VM."""
    node = nodes.get(vm.name)
    return node if node and node.labels.get(VM_ID, str(vm.id)) == str(vm.id) else None


def wanted_labels(survey: Survey, vm: Vm) -> Labels:
    own = survey.deployment.group(vm.group).labels
    return {**own, **topology_labels(survey, vm), GROUP_LABEL: vm.group, VM_ID: str(vm.id)}


def has_stale_labels(survey: Survey, vm: Vm, nodes: Mapping[str, Node] | None) -> bool:
    """Without the Nodes, it goes by what the VM's tag says they were last given."""
    labels = topology_labels(survey, vm)
    if nodes is None:
        return bool(labels) and vm.marked("LABELS") not in ("", topology_digest(labels))
    node = node_of(vm, nodes)
    return bool(node and any(value not in (None, node.labels.get(key)) for key, value in labels.items()))


def label_steps(survey: Survey, vms: Sequence[Vm], api: Api | None, nodes: Mapping[str, Node]) -> Iterator[Step]:
    for vm in (vm for vm in vms if vm.host_id is not None):
        change = Change("label", "node", vm.name)
        if api is None:
            yield from [Step([change], lambda: None)] if has_stale_labels(survey, vm, None) else ()
        elif node := node_of(vm, nodes):
            is_wrong = node.correction(wanted_labels(survey, vm), survey.deployment.group(vm.group).taints)
            if is_wrong or vm.marked("LABELS") != topology_digest(topology_labels(survey, vm)):
                yield Step([change] if is_wrong else [], partial(label, survey, api, vm))


def label(survey: Survey, api: Api, vm: Vm, **details: object) -> None:
    """`details` go into the VM's tag in the same write."""
    correct(api, vm.name, wanted_labels(survey, vm), survey.deployment.group(vm.group).taints)
    mark(survey.snapshot.client, vm, LABELS=topology_digest(topology_labels(survey, vm)), **details)
