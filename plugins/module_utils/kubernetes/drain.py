"""Takes a node out of Kubernetes: its pods through the eviction API, and a server out of etcd."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from http import HTTPStatus

from ..errors import OneksError, Stalled
from ..waiter import Waiter
from .api import Api, ApiError, Object, patiently
from .nodes import LEAVING, Node, read_node

_ETCD = "etcd.rke2.cattle.io"
_ATTACHMENTS = "/apis/storage.k8s.io/v1/volumeattachments"


def cordon(api: Api, node: Node) -> None:
    if not node.is_cordoned:
        api.patch(node.path, {"metadata": {"annotations": {LEAVING: "true"}}, "spec": {"unschedulable": True}})


def uncordon(api: Api, nodes: Sequence[Node]) -> None:
    """Undoes `cordon`, given the nodes as they were before it."""
    for node in nodes:
        if not node.is_cordoned or LEAVING in node.annotations:
            api.patch(node.path, {"metadata": {"annotations": {LEAVING: None}}, "spec": {"unschedulable": None}})


def drain(api: Api, waiter: Waiter, node: Node, seconds: float) -> None:
    """As kubectl does, it evicts the pods that are there now. One that tolerates the cordon may come back, and stay."""
    leaving = {_identity(pod) for pod in _pods_on(api, node) if _must_leave(pod)}
    refusals: dict[str, str] = {}

    def pods_left() -> list[str]:
        waiting = []
        refusals.clear()
        for pod in _pods_on(api, node):
            if _identity(pod) not in leaving or not _must_leave(pod):
                continue
            name = f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"
            if "deletionTimestamp" not in pod["metadata"]:
                if refusal := _evict(api, pod):
                    refusals[name] = refusal
            elif not node.is_ready:
                continue  # No kubelet is there to report its end.
            waiting.append(f"pod {name} is still on {node.name}")
        return waiting

    try:
        waiter.until(patiently(pods_left), seconds)
        if node.is_ready:  # Otherwise no kubelet unmounts them.
            waiter.until(patiently(lambda: _volumes_left(api, node)), seconds)
    except Stalled as error:
        cause = next((f"Pod {name} cannot be evicted. {why}" for name, why in refusals.items()), str(error))
        raise OneksError(f"{node.name} cannot be drained, so its VM stays. {cause}") from None


def leave_etcd(api: Api, waiter: Waiter, node: Node, seconds: float) -> None:
    if f"{_ETCD}/node-name" not in node.annotations:
        return

    def outstanding() -> list[str]:
        now = read_node(api, node.name)
        if now is None or f"{_ETCD}/removed-node-name" in now.annotations:
            return []
        if now.annotations.get(f"{_ETCD}/remove") != "true":
            api.patch(node.path, {"metadata": {"annotations": {f"{_ETCD}/remove": "true"}}})
        return [f"{node.name} is leaving etcd"]

    waiter.until(patiently(outstanding), seconds)


def _pods_on(api: Api, node: Node) -> list[Object]:
    return api.items("/api/v1/pods", fieldSelector=f"spec.nodeName={node.name}")


def _identity(pod: Object) -> tuple[str, ...]:
    return tuple(pod["metadata"].get(key, "") for key in ("namespace", "name", "uid"))


def _volumes_left(api: Api, node: Node) -> list[str]:
    """A volume that ends with its VM is not free for the pod's successor until Kubernetes gives up, minutes later."""
    attached = {
        item["spec"]["source"].get("persistentVolumeName")
        for item in api.items(_ATTACHMENTS)
        if item["spec"]["nodeName"] == node.name
    } - {None}
    for pod in _pods_on(api, node) if attached else ():
        if not _has_ended(pod):
            attached -= set(_volumes_of(api, pod))  # A pod that stays keeps its own.
    return [f"volume {name} is still attached to {node.name}" for name in sorted(attached)]


def _volumes_of(api: Api, pod: Object) -> Iterator[str]:
    claims = f"/api/v1/namespaces/{pod['metadata']['namespace']}/persistentvolumeclaims"
    for volume in pod["spec"].get("volumes") or []:
        name = volume.get("persistentVolumeClaim", {}).get("claimName")
        if "ephemeral" in volume:
            name = f"{pod['metadata']['name']}-{volume['name']}"
        if name and (claim := api.get(f"{claims}/{name}")):
            yield claim["spec"].get("volumeName", "")


def _has_ended(pod: Object) -> bool:
    return pod.get("status", {}).get("phase") in ("Succeeded", "Failed")


def _must_leave(pod: Object) -> bool:
    metadata = pod["metadata"]
    is_daemon = any(owner["kind"] == "DaemonSet" for owner in metadata.get("ownerReferences") or [])
    is_static = "kubernetes.io/config.mirror" in (metadata.get("annotations") or {})
    return not (is_daemon or is_static or _has_ended(pod))


def _evict(api: Api, pod: Object) -> str | None:
    """Why not yet: a PodDisruptionBudget forbids it, or its namespace is being deleted, which removes the pod too."""
    metadata = {key: pod["metadata"][key] for key in ("namespace", "name")}
    path = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}/eviction"
    try:
        api.create(path, {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata})
    except ApiError as error:
        if error.status != HTTPStatus.TOO_MANY_REQUESTS and "NamespaceTerminating" not in error.causes:
            raise
        return str(error)
    return None
