"""Draining a node and leaving etcd, against an API that misbehaves as a real one does."""

import time

import pytest

from plugins.module_utils.errors import OneksError
from plugins.module_utils.kubernetes.api import Api
from plugins.module_utils.kubernetes.nodes import drain, leave_etcd, read_node, stop_listeners
from plugins.module_utils.waiter import Waiter
from tests.support.clouds import workers
from tests.support.kube import ImitationKubernetes, RealKubernetes
from tests.support.operator import Failed
from tests.support.world import loopback_address

PODS = "/api/v1/namespaces/default/pods"
ATTACHMENTS = "/apis/storage.k8s.io/v1/volumeattachments"
ETCD = "etcd.rke2.cattle.io"
WAITER = Waiter(5, lambda _line: None)


@pytest.fixture
def kubernetes(stack, tmp_path):
    made = stack.enter_context(ImitationKubernetes(tmp_path, loopback_address()))
    made.register("node", {}, annotations={f"{ETCD}/node-name": "node"})
    return made


def pod(name, claim=None, **metadata):
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}] if claim else []
    spec = {"nodeName": "node", "volumes": volumes, "containers": [{"name": "main", "image": "main"}]}
    return {"metadata": {"name": name, "namespace": "default", **metadata}, "spec": spec}


def attach(kubernetes, volume, node="node"):
    spec = {"nodeName": node, "source": {"persistentVolumeName": volume}}
    kubernetes.api.create(ATTACHMENTS, {"metadata": {"name": volume}, "spec": spec})


def drain_node(kubernetes, seconds=5):
    api = Api(kubernetes.kubeconfig, 5)
    drain(api, WAITER, read_node(api, "node"), seconds)


def test_a_pod_that_tolerates_the_cordon_is_evicted_once(kubernetes):
    kubernetes.api.create(PODS, pod("operator", uid="0"))
    evictions = []

    def bring_it_back(_method, path):
        if path.endswith("/eviction"):
            evictions.append(path)
            assert len(evictions) < 5
        else:
            kubernetes.objects.setdefault(f"{PODS}/operator", pod("operator", uid=str(len(evictions))))

    kubernetes.refuse = bring_it_back
    drain_node(kubernetes)
    assert len(evictions) == 1


def test_a_drain_waits_for_the_volumes_of_the_pods_that_left(kubernetes):
    kubernetes.api.create(PODS, pod("database", "data"))
    kubernetes.api.create(PODS, pod("daemon", "logs", ownerReferences=[{"kind": "DaemonSet"}]))
    claim = {"metadata": {"name": "logs"}, "spec": {"volumeName": "pv-logs"}}
    kubernetes.api.create("/api/v1/namespaces/default/persistentvolumeclaims", claim)
    for volume, node in (("pv-data", "node"), ("pv-logs", "node"), ("pv-other", "other")):
        attach(kubernetes, volume, node)
    with pytest.raises(OneksError, match=r"its VM stays.*seconds: volume pv-data is still attached to node\.$"):
        drain_node(kubernetes, 0.2)
    kubernetes.api.delete(f"{ATTACHMENTS}/pv-data")
    drain_node(kubernetes)


def test_the_volumes_of_a_dead_node_are_not_awaited(kubernetes):
    kubernetes.api.create(PODS, pod("database"))
    attach(kubernetes, "pv-data")
    kubernetes.set_ready("node", False)
    drain_node(kubernetes, 0.2)
    assert not kubernetes.api.items("/api/v1/pods")


def ingress_pod(uid):
    made = pod("ingress", uid=uid, ownerReferences=[{"kind": "DaemonSet"}])
    made["spec"]["containers"][0]["ports"] = [{"containerPort": 8000, "hostPort": 80}]
    return made


def test_the_pod_that_a_daemon_set_starts_next_is_not_awaited(kubernetes):
    kubernetes.api.create(PODS, ingress_pod("first"))

    def start_the_next(_method, _path):
        kubernetes.objects.setdefault(f"{PODS}/ingress", ingress_pod("next"))

    kubernetes.refuse = start_the_next
    stop_listeners(kubernetes.api, WAITER, [read_node(kubernetes.api, "node")], [80], 0.2)
    assert kubernetes.objects[f"{PODS}/ingress"]["metadata"]["uid"] == "next"


def test_the_ingress_of_a_dead_node_is_not_awaited(kubernetes):
    kubernetes.api.create(PODS, ingress_pod("first"))
    kubernetes.set_ready("node", False)
    stop_listeners(kubernetes.api, WAITER, [read_node(kubernetes.api, "node")], [80], 0.2)
    assert f"{PODS}/ingress" in kubernetes.objects


@pytest.mark.parametrize("failure", ["500", "silence"])
def test_leaving_etcd_outlasts_a_server_that_is_dying(kubernetes, failure):
    api = Api(kubernetes.kubeconfig, 0.1)
    node, failures = read_node(kubernetes.api, "node"), iter(range(12 if failure == "500" else 4))

    def fail_for_a_while(_method, _path):
        notes = kubernetes.objects[node.path]["metadata"]["annotations"]
        if f"{ETCD}/remove" not in notes:
            return None
        if next(failures, None) is None:
            notes[f"{ETCD}/removed-node-name"] = "node"
            return None
        time.sleep(0.15 if failure == "silence" else 0)
        return 500

    kubernetes.refuse = fail_for_a_while
    leave_etcd(api, WAITER, node, 5)
    assert f"{ETCD}/removed-node-name" in read_node(kubernetes.api, "node").annotations


def test_a_read_that_is_told_to_slow_down_is_repeated(kubernetes):
    answers = iter([429, 429, 429])
    kubernetes.refuse = lambda _method, _path: next(answers, None)
    api = Api(kubernetes.kubeconfig, 5)
    assert api.accepts_us()
    assert read_node(api, "node")


@pytest.mark.slow
def test_a_drain_names_the_pods_that_lose_something(world):
    made = world(workers=[workers(1)])
    made.operator.site()
    owned = {"ownerReferences": [{"kind": "ReplicaSet", "controller": True}]}
    pods = [pod("bare"), pod("web", **owned), pod("cache", **owned)]
    pods[2]["spec"]["volumes"] = [{"name": "scratch", "emptyDir": {}}]
    for item in pods:
        item["spec"]["nodeName"] = "shop-general-0"
        made.kubernetes.api.create(PODS, item)
    assert made.operator.role("workers", workers=[workers(0)])[0]["warnings"] == [
        "No controller will start these pods again, since shop-general-0 is drained: default/bare.",
        "These pods lose the data in their emptyDir, since shop-general-0 is drained: default/cache.",
    ]


def test_any_other_refusal_stops_the_drain(kubernetes):
    kubernetes.api.create(PODS, pod("web"))
    kubernetes.refuse = lambda _method, path: 403 if path.endswith("/eviction") else None
    with pytest.raises(OneksError, match=r"^Kubernetes at \S+ refused"):
        drain_node(kubernetes)


@pytest.mark.kubernetes
def test_a_pod_of_a_namespace_that_is_being_deleted_is_awaited(stack, tmp_path):
    kubernetes = stack.enter_context(RealKubernetes(tmp_path, loopback_address()))
    api, namespace = kubernetes.api, "/api/v1/namespaces/going"
    kubernetes.register("node", {})
    api.create("/api/v1/namespaces", {"metadata": {"name": "going"}})
    api.create(f"{namespace}/pods", pod("web", namespace="going"))
    api.delete(namespace)
    time.sleep(0.5)  # Admission reads namespaces from a cache.
    with pytest.raises(OneksError, match=r"Pod going/web cannot be evicted.*being terminated"):
        drain_node(kubernetes, 0.5)
    api.delete(f"{namespace}/pods/web?gracePeriodSeconds=0")  # As the namespace's controller would.
    drain_node(kubernetes)


@pytest.mark.slow
def test_a_node_that_a_finalizer_holds_is_awaited_and_named(built_world):
    made = built_world(workers=[workers(1)], seed={"enabled": False})
    path = "/api/v1/nodes/shop-general-0"
    made.kubernetes.patch(path, {"metadata": {"finalizers": ["wrangler.cattle.io/node"]}})
    made.setting(drain_timeout=1)
    with pytest.raises(Failed, match=r"Node shop-general-0 waits for its finalizer wrangler\.cattle\.io/node"):
        made.operator.site(workers=[workers(0)])
    looks = iter(range(20))

    def let_go_late(method, asked):
        if (method, asked) == ("GET", path) and next(looks, None) is None:
            made.kubernetes.refuse = lambda _method, _path: None
            made.kubernetes.patch(path, {"metadata": {"finalizers": None}})

    made.kubernetes.refuse = let_go_late
    made.setting(drain_timeout=20)
    made.operator.site(workers=[workers(0)])
    assert "shop-general-0" not in made.kubernetes.nodes()
