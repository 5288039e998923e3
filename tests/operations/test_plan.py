"""What a plan says of ordinary edits, and that the runs then do just that."""

import copy
import json

import pytest

from plugins.module_utils.report.plan import as_markdown
from tests.support.clouds import cloud, deployment, migrate, named, workers, writes
from tests.support.operator import Failed
from tests.support.plans import ANN, BOB, assert_the_plan_is_the_run, change_in, keys_of

CLUSTER = {
    "workers": [workers(1, taints=["gpu=yes:NoSchedule"]), workers(2, "data", disks=[{"size": "100G"}])],
    "kubernetes": {"ingress": {}, "ssh_keys": [ANN, BOB]},
    "seed": {"enabled": False},
}


@pytest.fixture
def made(built_world):
    return built_world(**copy.deepcopy(CLUSTER))


def test_a_first_plan_writes_nothing_and_is_what_site_then_does(world):
    made = world(workers=[workers(1)], kubernetes={"ingress": {}})
    plan = made.operator.plan()
    assert (plan["changed"], writes(made.box)) == (True, [])
    order = [key for key in keys_of(plan["changes"]) if key.startswith(("create vm ", "remove vm "))]
    assert order == [
        "create vm shop-router-0",
        "create vm shop-seed-0",
        "create vm shop-control-plane-0",
        "remove vm shop-seed-0",
        "create vm shop-general-0",
    ]
    assert_the_plan_is_the_run(made.operator, plan)
    after = made.operator.plan()
    assert (after["changed"], after["report"]) == (False, ["Plan for shop: no change."])


@pytest.mark.parametrize("options", [{"kubernetes": {"ingress": {}}}, {"provisioner": "none"}])
def test_a_first_plan_calls_no_change_of_the_router_a_restart(world, options):
    made = world(workers=[workers(1)], **options)
    plan = made.operator.plan()
    assert change_in(plan, "update vm shop-router-0")["impact"] == "none"
    assert_the_plan_is_the_run(made.operator, plan)


@pytest.mark.parametrize("routers", [1, 2])
def test_a_first_plan_has_the_restart_that_opens_the_ingress_of_plain_vms(serve_directly, routers):
    _box, operator = serve_directly(workers=[workers(1)], router={"count": routers}, kubernetes={"ingress": {}})
    plan = operator.plan()
    assert change_in(plan, "update vm shop-router-0")["impact"] == "restart"
    assert_the_plan_is_the_run(operator, plan)


@pytest.mark.slow
def test_a_mapping_that_has_lost_its_ingress_closes_ports_as_an_outage(made):
    del made.operator.options["kubernetes"]["ingress"]
    plan = made.operator.plan()
    (change,) = plan["changes"]
    assert (change["playbook"], change["name"], change["impact"]) == ("site", "shop-router-0", "outage")
    assert (change["before"]["ingress"], change["after"]["ingress"]) == ([80, 443], [])
    assert "You removed `ingress` from oneks_kubernetes. So site closes its ports." in plan["msg"]
    assert_the_plan_is_the_run(made.operator, plan)


@pytest.mark.parametrize("has_kubeconfig", [True, False])
def test_a_taint_that_evicts_is_an_outage_on_any_runner(made, has_kubeconfig):
    if not has_kubeconfig:
        made.kubeconfig.unlink()
    made.operator.options["workers"][0]["taints"] = ["gpu=yes:NoExecute"]
    plan = made.operator.plan()
    (change,) = plan["changes"]
    assert (change["name"], change["impact"]) == ("shop-general-0", "outage")
    assert "NoSchedule" in json.dumps(change["before"])
    assert "NoExecute" in json.dumps(change["after"])
    assert made.kubeconfig.exists() == has_kubeconfig
    assert_the_plan_is_the_run(made.operator, plan)


def test_a_missing_kubeconfig_is_no_change(made):
    made.kubeconfig.unlink()
    plan = made.operator.plan()
    assert not plan["changed"]
    assert "Kubernetes was not asked" in plan["msg"]


@pytest.mark.slow
def test_the_loss_of_a_disk_comes_first_with_its_size(made):
    general, data = made.operator.options["workers"]
    general["memory"] = "3G"
    data |= {"count": 1, "memory": "3G", "update": "replace"}
    plan = made.operator.plan()
    assert plan["report"][1] == "  Data loss: remove vm shop-data-1 and replace vm shop-data-0."
    for key in ("remove vm shop-data-1", "replace vm shop-data-0"):
        assert "data disk of 100 GB" in change_in(plan, key)["detail"]
    replacing = change_in(plan, "replace vm shop-general-0")
    assert (replacing["playbook"], replacing["impact"]) == ("upgrade", "restart")
    assert replacing["before"]["memory"] != replacing["after"]["memory"]
    assert_the_plan_is_the_run(made.operator, plan)


def test_a_plan_fails_where_upgrade_would_refuse(made):
    plan = made.operator.plan(kubernetes_version="v1.36.1", in_place=True)
    assert (plan["failed"], plan["valid"]) == (True, False)
    assert "one minor version at a time" in plan["msg"]
    assert "no change" not in plan["msg"]
    assert "An upgrade would refuse" in made.operator.validate(kubernetes_version="v1.36.1")["msg"]


def test_a_secret_is_only_said_to_have_changed(made):
    made.operator.options["workers"][0] |= {"context": {"TOKEN": "hunter2"}, "start_script": "echo hunter2"}
    plan = made.operator.plan()
    assert change_in(plan, "replace vm shop-general-0")["after"]["context.TOKEN"] == "added"
    assert "hunter2" not in json.dumps(plan)


def test_moves_come_last_and_count_on_what_site_has_made(built):
    box, operator = built(deployment=deployment(policy="spread"), workers=[workers(2)], seed={"enabled": False})
    migrate(box, named(box, "shop-general-1"), named(box, "shop-general-0").host_id)
    operator.options["workers"] = [workers(3)]
    plan = operator.plan()
    assert [(change["playbook"], change["action"]) for change in plan["changes"]] == [
        ("site", "create"),
        ("rebalance", "migrate"),
    ]
    assert_the_plan_is_the_run(operator, plan)


def test_an_administrators_plan_for_another_owner_is_that_run(built):
    box, tenant = built(cloud(tenant={"sees_hosts": True}), "tenant", workers=[workers(2)], seed={"enabled": False})
    admin = type(tenant)(box.url, "oneadmin", box.password, **{**tenant.options, "owner": "tenant"})
    admin.options["workers"] = [workers(1)]
    plan = admin.plan()
    assert keys_of(plan["changes"]) == ["remove vm shop-general-1"]
    assert_the_plan_is_the_run(admin, plan)


def test_a_plan_for_a_stock_cluster_is_that_run(serve_stock):
    stock = serve_stock()
    stock.create(general=2)
    stock.crowd()
    operator = stock.operator(control_plane={"scheduling": {"policy": "spread"}})
    plan = operator.plan()
    assert [change["playbook"] for change in plan["changes"] if change["action"] == "migrate"] == ["rebalance"] * 2
    assert_the_plan_is_the_run(operator, plan)


def test_a_plan_for_cluster_api_names_the_group_that_shrinks(world):
    made = world(provisioner="cluster_api", workers=[workers(2)])
    made.operator.site()
    made.operator.options["workers"] = [workers(1)]
    plan = made.operator.plan()
    assert change_in(plan, "update machines general")["impact"] == "restart"
    assert set(keys_of(made.operator.site(approved_plan=plan)["changes"])) == set(keys_of(plan["changes"]))


def test_no_name_can_leave_the_markdowns_block_of_code():
    assert as_markdown(["```", "<img src=x>"]) == "````text\n```\n<img src=x>\n````\n"


class TestAKeyThatHasGone:
    def test_a_group_does_not_grow_by_a_node_without_its_disk(self, made):
        with pytest.raises(Failed, match="You removed `disks` from group data"):
            made.operator.site(workers=[CLUSTER["workers"][0], workers(3, "data")])
        assert writes(made.box) == []

    def test_the_hint_lets_it_grow_without_one(self, made):
        made.operator.site(workers=[CLUSTER["workers"][0], workers(3, "data", disks=[])])
        assert len(named(made.box, "shop-data-2").template.vectors("DISK")) == 1

    def test_it_is_still_noticed_after_a_run_that_made_nothing(self, made):
        made.operator.site(workers=[CLUSTER["workers"][0], workers(2, "data")])
        with pytest.raises(Failed, match="You removed `disks` from group data"):
            made.operator.site(workers=[CLUSTER["workers"][0], workers(3, "data")])


def test_known_advice_leaves_the_report_and_stays_in_the_result(serve_directly):
    _box, operator = serve_directly(control_plane={"count": 2})
    (advice,) = operator.plan()["advice"]
    plan = operator.plan(known_advice=[" ", advice["message"][:20].upper()])
    assert (plan["advice"], [line for line in plan["report"] if "Advice" in line]) == ([advice], [])
    assert any("Advice" in line for line in operator.plan(known_advice=[" ", "Plan for"])["report"])
