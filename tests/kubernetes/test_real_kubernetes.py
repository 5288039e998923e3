"""With a real etcd, kube-apiserver and kube-scheduler at the sandbox router's address."""

from functools import partial

import pytest
import yaml

from plugins.module_utils.kubernetes.api import ApiError
from plugins.module_utils.kubernetes.manifests import path_of
from tests.support.clouds import cloud, migrate, named, ours, workers
from tests.support.kube import RealKubernetes, until
from tests.support.operator import ROOT, Failed
from tests.support.shared import SHARED, load, needs_shared

pytestmark = pytest.mark.kubernetes
PODS = "/api/v1/namespaces/default/pods"
EXAMPLE = yaml.safe_load((ROOT / "examples/kubernetes/spread-deployment.yml").read_text())


def start_replicas(made, app, spec):
    """As the controllers would. Returns the host of each replica's node."""
    api, hosts = made.kubernetes.api, []
    for number in range(EXAMPLE["spec"]["replicas"]):
        api.create(
            PODS,
            {
                "metadata": {"name": f"{app}-{number}", "labels": {"app": app}},
                "spec": {**spec, "terminationGracePeriodSeconds": 0},
            },
        )
        node = until(lambda name=f"{PODS}/{app}-{number}": api.get(name)["spec"].get("nodeName"))
        hosts.append(named(made.box, node).host_id)
    return hosts


def test_the_scheduler_spreads_the_example_over_hypervisors_by_labels_that_follow_a_migration(world):
    groups = [
        workers(3, "crowd", hosts={"include": [0]}, labels={"liked": "yes"}),
        workers(2, policy="spread", hosts={"include": [1, 2]}),
    ]
    made = world(
        kind=RealKubernetes,
        workers=groups,
        control_plane={"taints": ["CriticalAddonsOnly=true:NoSchedule"], "scheduling": {"hosts": {"include": [0]}}},
    )
    made.operator.site()
    made.kubernetes.api.apply("/apis/apps/v1/namespaces/default/deployments/web", EXAMPLE)

    # Three Nodes that look independent share a host, and the pods have a mild reason to prefer them.
    liking = {"weight": 100, "preference": {"matchExpressions": [{"key": "liked", "operator": "Exists"}]}}
    spec = {
        **EXAMPLE["spec"]["template"]["spec"],
        "affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [liking]}},
    }
    assert start_replicas(made, "blind", {**spec, "topologySpreadConstraints": []}) == [0, 0, 0]
    assert sorted(start_replicas(made, "web", spec)) == [0, 1, 2]

    migrate(made.box, named(made.box, "shop-crowd-0"), 3)
    assert made.operator.site()["changed"]
    assert made.labels("shop-crowd-0")["oneks.cluster/host"] == "east-4"
    assert not made.operator.site()["changed"]


def test_a_disruption_budget_stops_a_drain_and_the_vm_stays(world):
    made = world(kind=RealKubernetes, workers=[workers(1)], kubernetes={"drain_timeout": 2})
    made.operator.site()
    api, budget = made.kubernetes.api, "/apis/policy/v1/namespaces/default/poddisruptionbudgets/keep-web"
    spec = {
        "nodeName": "shop-general-0",
        "terminationGracePeriodSeconds": 0,
        "containers": [{"name": "web", "image": "web"}],
    }
    api.create(PODS, {"metadata": {"name": "web", "labels": {"app": "web"}}, "spec": spec})
    api.patch(
        f"{PODS}/web/status", {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}
    )
    api.create(
        budget.rpartition("/")[0],
        {"metadata": {"name": "keep-web"}, "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}}},
    )
    api.patch(
        f"{budget}/status",
        {
            "status": {
                "observedGeneration": 1,
                "currentHealthy": 1,
                "desiredHealthy": 1,
                "expectedPods": 1,
                "disruptionsAllowed": 0,
            }
        },
    )

    with pytest.raises(
        Failed, match=r"shop-general-0 cannot be drained, so its VM stays.*default/web.*keep-web needs 1 healthy"
    ):
        made.operator.site(workers=[workers(0)])
    assert [vm.state for vm in ours(made.box, "general")] == ["RUNNING"]
    assert "unschedulable" not in made.kubernetes.nodes()["shop-general-0"]["spec"]

    api.delete(budget)
    made.operator.site(workers=[workers(0)])
    assert list(made.kubernetes.nodes()) == ["shop-control-plane-0"]
    assert not api.items(PODS)


@needs_shared
def test_the_api_server_takes_the_cluster_api_manifests_under_strict_validation(world):
    group = workers(2, policy="spread", taints=["gpu=true:NoSchedule"])
    made = world(
        cloud(),
        kind=RealKubernetes,
        provisioner="cluster_api",
        workers=[group],
        kubernetes={"api_names": ["k8s.example.org"]},
        router={"count": 2},
    )
    api = made.kubernetes.api
    for crd in map(load, sorted((SHARED / "crds").glob("*.yaml"))):
        crd["spec"].pop("conversion", None)
        api.apply(f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{crd['metadata']['name']}", crd)
        until(partial(api.get, f"/apis/{crd['spec']['group']}/v1beta1/{crd['spec']['names']['plural']}"))

    made.operator.site()
    assert api.get(path_of("MachineDeployment", "shop-general"))["spec"]["replicas"] == 2
    assert not made.operator.site()["changed"]

    secrets = [item for item in made.provider.manifests if item["kind"] == "Secret"]
    for item in (*secrets, *yaml.safe_load_all(secrets[1]["stringData"]["cloud-controller-manager.yaml"])):
        root, namespace = "/api" if item["apiVersion"] == "v1" else "/apis", item["metadata"].get("namespace")
        where = f"/namespaces/{namespace}" if namespace else ""
        api.apply(f"{root}/{item['apiVersion']}{where}/{item['kind'].lower()}s/{item['metadata']['name']}", item)
    cluster = made.provider.manifest("ONECluster")
    with pytest.raises(ApiError, match="misspelt"):
        api.apply(path_of("ONECluster", "shop"), {**cluster, "spec": {**cluster["spec"], "misspelt": 1}})
