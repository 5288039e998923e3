"""Nodes: whether they are Ready, and the labels and taints that the collection keeps on them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from http import HTTPStatus

from .api import Api, ApiError, Object

NODES = "/api/v1/nodes"
VM_ID = "oneks.cluster/vm-id"
LEAVING = "oneks.cluster/leaving"  # Tells our cordon from an administrator's.
# What was set, so that it can be taken off again without touching anyone else's.
_OUR_LABELS, _OUR_TAINTS = "oneks.cluster/labels", "oneks.cluster/taints"
_CONFLICTS = 5


@dataclass(frozen=True)
class Node:
    body: Object

    @property
    def name(self) -> str:
        return str(self.body["metadata"]["name"])

    @property
    def path(self) -> str:
        return f"{NODES}/{self.name}"

    @property
    def labels(self) -> Mapping[str, str]:
        return self.body["metadata"].get("labels") or {}

    @property
    def annotations(self) -> Mapping[str, str]:
        return self.body["metadata"].get("annotations") or {}

    @property
    def version(self) -> str:
        return str(self.body.get("status", {}).get("nodeInfo", {}).get("kubeletVersion", ""))

    @property
    def is_cordoned(self) -> bool:
        return bool(self.body.get("spec", {}).get("unschedulable"))

    @property
    def is_ready(self) -> bool:
        conditions = self.body.get("status", {}).get("conditions") or []
        return any((item["type"], item["status"]) == ("Ready", "True") for item in conditions)

    def correction(self, labels: Mapping[str, str | None], taints: Sequence[str]) -> Object:
        """The patch that gives it these. A label whose value is None is not known, and stays as it is."""
        dropped = dict.fromkeys(set(self.annotations.get(_OUR_LABELS, "").split()) - labels.keys())
        known = {key: value for key, value in labels.items() if value is not None}
        notes = {_OUR_LABELS: " ".join(sorted(labels)) or None, _OUR_TAINTS: " ".join(taints) or None, LEAVING: None}
        metadata = {
            "labels": _differing(self.labels, {**dropped, **known}),
            "annotations": _differing(self.annotations, notes),
        }
        spec: Object = {"unschedulable": None} if LEAVING in self.annotations else {}
        has = self.body.get("spec", {}).get("taints") or []
        ours = {_taint_id(_taint(text)) for text in (*self.annotations.get(_OUR_TAINTS, "").split(), *taints)}
        wanted = [*(taint for taint in has if _taint_id(taint) not in ours), *map(_taint, taints)]
        if sorted(map(_taint_text, has)) != sorted(map(_taint_text, wanted)):
            spec["taints"] = wanted
        patch = {"metadata": {key: value for key, value in metadata.items() if value}, "spec": spec}
        return {key: value for key, value in patch.items() if value}


def read_nodes(api: Api) -> dict[str, Node]:
    return {node.name: node for node in map(Node, api.items(NODES))}


def read_node(api: Api, name: str) -> Node | None:
    body = api.get(f"{NODES}/{name}")
    return Node(body) if body else None


def correct(api: Api, name: str, labels: Mapping[str, str | None], taints: Sequence[str]) -> None:
    for attempt in range(1, _CONFLICTS + 1):
        if not (node := read_node(api, name)) or not (patch := node.correction(labels, taints)):
            return
        # Taints are a list, which a patch replaces whole, so it must not undo a controller's change.
        patch.setdefault("metadata", {})["resourceVersion"] = node.body["metadata"]["resourceVersion"]
        try:
            api.patch(node.path, patch)
        except ApiError as error:
            if error.status != HTTPStatus.CONFLICT or attempt == _CONFLICTS:
                raise
        else:
            return


def _differing(has: Mapping[str, str], wanted: Mapping[str, str | None]) -> dict[str, str | None]:
    return {key: value for key, value in wanted.items() if has.get(key) != value}


def _taint(text: str) -> Object:
    pair, _colon, effect = text.rpartition(":")
    key, _equals, value = pair.partition("=")
    return {"key": key, "effect": effect, **({"value": value} if value else {})}


def _taint_id(taint: Object) -> tuple[str, str]:
    return taint["key"], taint["effect"]


def _taint_text(taint: Object) -> tuple[str, ...]:
    return *_taint_id(taint), taint.get("value", "")
