"""Nodes: whether they are Ready, the labels and taints that the collection keeps on them, and how they leave."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from http import HTTPStatus

from ..errors import OneksError, Stalled
from ..waiter import Waiter
from ..wording import listed
from .api import Api, ApiError, Object, outlasting_outages

NODES = "/api/v1/nodes"
VM_ID = "oneks.cluster/vm-id"
LEAVING = "oneks.cluster/leaving"  # Tells our cordon from an administrator's.
# A Node registers with this taint, so that no pod is placed by labels that it does not have yet.
UNLABELLED = "oneks.cluster/unlabelled:NoSchedule"
# What was set, so that it can be taken off again without touching anyone else's.
_OUR_LABELS, _OUR_TAINTS = "oneks.cluster/labels", "oneks.cluster/taints"
_ETCD = "etcd.rke2.cattle.io"
_ATTACHMENTS = "/apis/storage.k8s.io/v1/volumeattachments"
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
    def taints(self) -> list[Object]:
        return self.body.get("spec", {}).get("taints") or []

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

    @property
    def readiness_changed(self) -> float:
        """When it last became Ready or not Ready, in seconds since 1970. Zero where it does not say."""
        for item in self.body.get("status", {}).get("conditions") or []:
            with suppress(ValueError, TypeError):
                if item["type"] == "Ready":
                    return datetime.fromisoformat(item.get("lastTransitionTime")).timestamp()
        return 0

    @property
    def is_unlabelled(self) -> bool:
        return _taint_id(_taint(UNLABELLED)) in map(_taint_id, self.taints)

    @property
    def our_taints(self) -> list[str]:
        """Those that the collection has set and that it still has, as the variables spell them."""
        has = list(map(_taint_text, self.taints))
        return [text for text in self.annotations.get(_OUR_TAINTS, "").split() if _taint_text(_taint(text)) in has]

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
        earlier = self.annotations.get(_OUR_TAINTS, "").split()
        ours = {_taint_id(_taint(text)) for text in (UNLABELLED, *earlier, *taints)}
        wanted = [*(taint for taint in self.taints if _taint_id(taint) not in ours), *map(_taint, taints)]
        if sorted(map(_taint_text, self.taints)) != sorted(map(_taint_text, wanted)):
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
        node = read_node(api, name)
        patch = node.correction(labels, taints) if node else {}
        if not (node and patch):
            return
        # Taints are a list, which a patch replaces whole, so it must not undo a controller's change.
        patch.setdefault("metadata", {})["resourceVersion"] = node.body["metadata"]["resourceVersion"]
        try:
            api.patch(node.path, patch)
            return
        except ApiError as error:
            if error.status != HTTPStatus.CONFLICT or attempt == _CONFLICTS:
                raise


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


def cordon(api: Api, node: Node) -> None:
    if not node.is_cordoned:
        api.patch(node.path, {"metadata": {"annotations": {LEAVING: "true"}}, "spec": {"unschedulable": True}})


def uncordon(api: Api, nodes: Sequence[Node]) -> None:
    """Undoes `cordon`, given the nodes as they were before it."""
    for node in nodes:
        if not node.is_cordoned or LEAVING in node.annotations:
            api.patch(node.path, {"metadata": {"annotations": {LEAVING: None}}, "spec": {"unschedulable": None}})


def drain(api: Api, waiter: Waiter, node: Node, seconds: float) -> None:
    """Evicts the pods that are on the node now, as kubectl does. One that tolerates the cordon may return."""
    leaving = {_identity(pod) for pod in _pods_on(api, node) if _must_leave(pod)}
    refusals: dict[str, str] = {}

    def pods_left() -> list[str]:
        waiting = []
        refusals.clear()
        for pod in _pods_on(api, node):
            if _identity(pod) not in leaving or not _must_leave(pod):
                continue
            name = _name_of(pod)
            if "deletionTimestamp" not in pod["metadata"]:
                if refusal := _evict(api, pod):
                    refusals[name] = refusal
            elif not node.is_ready:
                continue  # No kubelet is there to report its end.
            waiting.append(f"pod {name} is still on {node.name}")
        return waiting

    try:
        waiter.until(outlasting_outages(pods_left), seconds)
        if node.is_ready:  # Otherwise no kubelet unmounts them.
            waiter.until(outlasting_outages(lambda: _volumes_left(api, node)), seconds)
    except Stalled as error:
        cause = next((f"Pod {name} cannot be evicted. {why}" for name, why in refusals.items()), str(error))
        raise OneksError(f"{node.name} cannot be drained, so its VM stays. {cause}") from None


def drain_closes(api: Api, node: Node, ports: Collection[int]) -> bool:
    """Whether a drain evicts a pod that listens on one of these ports of the node."""
    return any(map(_must_leave, _listeners(api, node, ports)))


def stop_listeners(api: Api, waiter: Waiter, nodes: Iterable[Node], ports: Collection[int], seconds: float) -> None:
    """Lets a DaemonSet's pods at these ports finish their requests and close their connections.

    A drain leaves them, and the end of their VM would leave each client waiting. The DaemonSet may start new ones.
    """
    ready = [node for node in nodes if node.is_ready]
    pods = [pod for node in ready for pod in _listeners(api, node, ports) if _is_a_daemon(pod)]
    for pod in pods:
        api.delete(_path_of(pod))  # No disruption budget can save a pod whose VM stops.

    def outstanding() -> list[str]:
        now = {_identity(pod) for node in ready for pod in _listeners(api, node, ports)}
        return [f"pod {_name_of(pod)} is closing its connections" for pod in pods if _identity(pod) in now]

    if pods:
        waiter.until(outlasting_outages(outstanding), seconds)


def losses_of_draining(api: Api, node: Node) -> list[str]:
    """Returns a sentence for each kind of pod that kubectl evicts only when it is forced to."""
    pods = [pod for pod in _pods_on(api, node) if _must_leave(pod)]
    kinds = {
        "No controller will start these pods again": [pod for pod in pods if not _has_a_controller(pod)],
        "These pods lose the data in their emptyDir": [pod for pod in pods if _has_an_empty_dir(pod)],
    }
    return [
        f"{words}, since {node.name} is drained: {listed(map(_name_of, found), most=20)}."
        for words, found in kinds.items()
        if found
    ]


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

    waiter.until(outlasting_outages(outstanding), seconds)


def delete_node(api: Api, waiter: Waiter, node: Node, seconds: float) -> None:
    """A finalizer keeps the Node, and so its name, until a controller of RKE2 has seen it go."""
    leave_etcd(api, waiter, node, seconds)
    api.delete(node.path)

    def outstanding() -> list[str]:
        now = read_node(api, node.name)
        finalizers = now.body["metadata"].get("finalizers", []) if now else []
        return [f"the deleted Node {node.name} waits for its finalizer {name}" for name in finalizers]

    waiter.until(outlasting_outages(outstanding), seconds)


def _pods_on(api: Api, node: Node) -> list[Object]:
    return api.items("/api/v1/pods", fieldSelector=f"spec.nodeName={node.name}")


def _listeners(api: Api, node: Node, ports: Collection[int]) -> list[Object]:
    return [pod for pod in _pods_on(api, node) if not _has_ended(pod) and _host_ports(pod).intersection(ports)]


def _host_ports(pod: Object) -> set[int]:
    """Kubernetes also fills them in for a pod that uses its node's network."""
    containers = pod["spec"].get("containers") or []
    return {port["hostPort"] for container in containers for port in container.get("ports") or [] if "hostPort" in port}


def _path_of(pod: Object) -> str:
    return f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}"


def _name_of(pod: Object) -> str:
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"


def _has_a_controller(pod: Object) -> bool:
    return any(owner.get("controller") for owner in pod["metadata"].get("ownerReferences") or [])


def _has_an_empty_dir(pod: Object) -> bool:
    return any("emptyDir" in volume for volume in pod["spec"].get("volumes") or [])


def _identity(pod: Object) -> tuple[str, ...]:
    return tuple(pod["metadata"].get(key, "") for key in ("namespace", "name", "uid"))


def _volumes_left(api: Api, node: Node) -> list[str]:
    """The volumes to wait for. If a VM ends with one attached, Kubernetes frees it only minutes later."""
    attached = {
        item["spec"]["source"].get("persistentVolumeName")
        for item in api.items(_ATTACHMENTS)
        if item["spec"]["nodeName"] == node.name
    } - {None}
    if not attached:
        return []
    for pod in _pods_on(api, node):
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


def _is_a_daemon(pod: Object) -> bool:
    return any(owner["kind"] == "DaemonSet" for owner in pod["metadata"].get("ownerReferences") or [])


def _must_leave(pod: Object) -> bool:
    is_static = "kubernetes.io/config.mirror" in (pod["metadata"].get("annotations") or {})
    return not (_is_a_daemon(pod) or is_static or _has_ended(pod))


def _evict(api: Api, pod: Object) -> str | None:
    """Evicts the pod, or returns why that must wait: a PodDisruptionBudget, or a namespace that is being deleted."""
    metadata = {key: pod["metadata"][key] for key in ("namespace", "name")}
    try:
        api.create(f"{_path_of(pod)}/eviction", {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata})
    except ApiError as error:
        if error.status != HTTPStatus.TOO_MANY_REQUESTS and "NamespaceTerminating" not in error.causes:
            raise
        return str(error)
    return None
