"""Takes a node out of Kubernetes: its pods through the eviction API, and a server out of etcd."""

from __future__ import annotations

from collections.abc import Sequence
from http import HTTPStatus

from ..errors import OneksError, Stalled
from ..waiter import Waiter
from .api import Api, ApiError, Object
from .nodes import LEAVING, Node, read_node

_ETCD = "etcd.rke2.cattle.io"


def cordon(api: Api, node: Node) -> None:
    if not node.is_cordoned:
        api.patch(node.path, {"metadata": {"annotations": {LEAVING: "true"}}, "spec": {"unschedulable": True}})


def uncordon(api: Api, nodes: Sequence[Node]) -> None:
    """Undoes `cordon`, given the nodes as they were before it."""
    for node in nodes:
        if not node.is_cordoned or LEAVING in node.annotations:
            api.patch(node.path, {"metadata": {"annotations": {LEAVING: None}}, "spec": {"unschedulable": None}})


def drain(api: Api, waiter: Waiter, node: Node, seconds: float) -> None:
    refusals: dict[str, str] = {}

    def outstanding() -> list[str]:
        waiting = []
        for pod in filter(_must_leave, api.items("/api/v1/pods", fieldSelector=f"spec.nodeName={node.name}")):
            name = f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"
            refusals.pop(name, None)
            if "deletionTimestamp" not in pod["metadata"]:
                if refusal := _evict(api, pod):
                    refusals[name] = refusal
            elif not node.is_ready:
                continue  # No kubelet is there to report its end.
            waiting.append(f"pod {name} is still on {node.name}")
        return waiting

    try:
        waiter.until(outstanding, seconds)
    except Stalled as error:
        cause = next((f"Pod {name} cannot be evicted. {why}" for name, why in refusals.items()), str(error))
        raise OneksError(f"{node.name} cannot be drained, so its VM stays. {cause}") from None


def leave_etcd(api: Api, waiter: Waiter, node: Node, seconds: float) -> None:
    if f"{_ETCD}/node-name" not in node.annotations:
        return
    api.patch(node.path, {"metadata": {"annotations": {f"{_ETCD}/remove": "true"}}})

    def outstanding() -> list[str]:
        now = read_node(api, node.name)
        return [f"{node.name} is leaving etcd"] if now and f"{_ETCD}/removed-node-name" not in now.annotations else []

    waiter.until(outstanding, seconds)


def _must_leave(pod: Object) -> bool:
    metadata = pod["metadata"]
    is_daemon = any(owner["kind"] == "DaemonSet" for owner in metadata.get("ownerReferences") or [])
    is_static = "kubernetes.io/config.mirror" in (metadata.get("annotations") or {})
    return not (is_daemon or is_static or pod.get("status", {}).get("phase") in ("Succeeded", "Failed"))


def _evict(api: Api, pod: Object) -> str | None:
    """Why a PodDisruptionBudget refused, if one did."""
    metadata = {key: pod["metadata"][key] for key in ("namespace", "name")}
    path = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}/eviction"
    try:
        api.create(path, {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata})
    except ApiError as error:
        if error.status != HTTPStatus.TOO_MANY_REQUESTS:
            raise
        return str(error)
    return None
