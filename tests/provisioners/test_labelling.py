"""No pod is placed by a label that is missing or stale."""

import pytest

from tests.support.clouds import named, workers
from tests.support.operator import attempt

HOST, NODES = "oneks.cluster/host", "/api/v1/nodes/"


@pytest.mark.slow
def test_no_new_worker_takes_pods_before_all_have_their_labels(world):
    made = world(workers=[workers(3, policy="spread")])
    states = set()

    def watch(_method, _path):
        nodes = [
            node for path, node in list(made.kubernetes.objects.items()) if path.startswith(f"{NODES}shop-general")
        ]
        if any(not node["spec"]["taints"] for node in nodes):
            states.add(sum(HOST in node["metadata"]["labels"] for node in nodes))

    made.kubernetes.refuse = watch
    made.operator.site()
    assert states == {3}
    assert not any(node["spec"]["taints"] for node in made.kubernetes.nodes().values())


@pytest.mark.slow
def test_a_worker_that_is_late_holds_no_other_back_for_good(world):
    made = world(workers=[workers(2)], kubernetes={"ready_timeout": 1})
    made.guests.never_ready.add("shop-general-1")
    assert attempt(made.operator.site)["failed"]
    taints = {name: len(node["spec"]["taints"]) for name, node in made.kubernetes.nodes().items()}
    assert taints == {"shop-control-plane-0": 0, "shop-general-0": 0, "shop-general-1": 1}


@pytest.mark.slow
def test_an_evacuation_changes_the_labels_and_nothing_else_of_a_node(built_world):
    made = built_world(workers=[workers(1, labels={"tier": "web"})])
    made.kubeconfig.unlink()
    vm = named(made.box, "shop-general-0")
    made.kubernetes.api.patch(NODES + vm.name, {"metadata": {"labels": {"tier": "by-hand"}}})
    host = vm.host_id
    planned = made.operator.evacuate(host, check=True)["changes"]
    result = made.operator.evacuate(host)
    assert sorted(planned, key=str) == sorted(result["changes"], key=str)
    assert ("label", vm.name) in {(item["action"], item["name"]) for item in planned}
    assert (made.labels(vm.name)[HOST], made.labels(vm.name)["tier"]) == (f"east-{vm.host_id + 1}", "by-hand")
    assert made.operator.audit(check=True)["compliant"]


@pytest.mark.slow
def test_an_evacuation_that_cannot_reach_kubernetes_says_that_the_labels_are_stale(built_world):
    made = built_world(workers=[workers(1)])
    made.kubernetes.refuse = lambda _method, _path: 503
    result = made.operator.evacuate(named(made.box, "shop-general-0").host_id)
    assert result["complete"]
    assert any("now stale" in line and "oneks.cluster.site" in line for line in result["warnings"])
    assert "label" not in {item["action"] for item in result["changes"]}
