"""The provisioner `cluster_api`, against an imitation of the seed and the provider."""

import json

import pytest

from tests.support.clouds import cloud, deployment, hosts_of, ours, workers, writes
from tests.support.operator import Failed


@pytest.fixture
def managed(world):
    return lambda spec=None, **options: world(spec, provisioner="cluster_api", **options)


@pytest.mark.parametrize("user", ["oneadmin", "tenant"])
def test_check_create_repeat_destroy(managed, user):
    made = managed(
        cloud(networks={0: {"owner": user}, 1: {"owner": user}}),
        user=user,
        deployment=deployment(policy="spread"),
        control_plane={"flavour": "ha"},
        workers=[workers(2)],
    )
    box, operator, before = made.box, made.operator, made.box.objects()
    assert operator.site(check=True)["changed"]
    assert not writes(box)

    result = operator.site()
    assert [len(hosts_of(box, group)) for group in ("router", "seed", "control_plane", "general")] == [1, 0, 3, 2]
    assert all("oneks.cluster/host" in made.labels(name) for name in made.kubernetes.nodes())
    token = made.provider.manifest("Secret")["stringData"]["ONE_AUTH"].partition(":")[2]
    assert box.password not in json.dumps(made.provider.manifests)
    assert token not in json.dumps(result)
    assert made.kubeconfig.exists()
    assert not operator.site()["changed"]
    assert operator.audit()["compliant"]

    box.call("vn.reserve", 0, "NAME=shop-lb SIZE=1", user=user)
    operator.destroy()
    assert box.objects() == before
    with pytest.raises(PermissionError):
        made.provider.call("system.version")


def test_the_templates_carry_the_cluster_and_the_policy(managed):
    made = managed(workers=[workers(1, policy="spread", attributes={"RACK": "a"})])
    made.operator.site()
    spec = made.provider.manifest("ONECluster")["spec"]
    content = {item["templateName"]: item["templateContent"] for item in spec["templates"]}["oneks-shop__general"]
    assert 'SCHED_REQUIREMENTS="CLUSTER_ID = 100 &' in content
    assert r"(RACK = \"a\")" in content
    assert 'ROLE="general"' in content
    assert "images" not in spec

    made.operator.options["workers"] = [workers(2, policy="balance", hosts={"include": ["east-4"]})]
    made.operator.site()
    assert hosts_of(made.box, "general")[3] == 1
    assert not made.operator.site()["changed"]


def test_images_are_imported_into_the_target_cluster_first(managed):
    made = managed(cloud(images={1: None}, marketapps=[{"name": "Ubuntu 24.04"}]))
    made.operator.site()
    (server,) = ours(made.box, "control_plane")
    assert server.template.vector("DISK")["DATASTORE_ID"] == "101"


@pytest.mark.slow
def test_scaling_and_a_vanished_group(managed):
    made = managed(workers=[workers(5, policy="balance"), workers(1, "batch")])
    made.operator.site()
    made.operator.site(workers=[workers(4, policy="balance")], control_plane={"flavour": "ha"})
    assert sorted(hosts_of(made.box, "general").values()) == [1, 1, 1, 1]
    assert (len(ours(made.box, "control_plane")), len(ours(made.box, "batch"))) == (3, 1)
    made.operator.site(workers=[workers(0)], control_plane={"flavour": "ha"}, remove_vanished=True)
    assert not ours(made.box, "general") + ours(made.box, "batch")


@pytest.mark.parametrize("stage", ["PROVISIONING_MGMT", "PROVISIONING_CP", "PIVOTING_CLUSTER"])
def test_a_failure_at_each_stage_is_named_and_can_be_destroyed(managed, stage):
    made = managed()
    before, made.provider.fails_in = made.box.objects(), stage
    with pytest.raises(Failed, match=rf"reports {stage}_FAILURE(.|\n)*could not pull its image"):
        made.operator.site()
    made.provider.fails_in = None
    if stage == "PROVISIONING_MGMT":
        assert len(made.operator.site()["report"]) == 4
    made.operator.destroy()
    assert made.box.objects() == before


@pytest.mark.slow
def test_a_seed_that_cannot_reach_onegate_is_given_up_on(managed):
    made = managed(kubernetes={"ready_timeout": 1})
    made.provider.is_silent = True
    with pytest.raises(Failed, match="reports nothing through OneGate"):
        made.operator.site()


def test_moving_and_replacing_are_refused(managed):
    made = managed(workers=[workers(1)])
    made.operator.site()
    for work in (
        made.operator.rebalance,
        made.operator.upgrade,
        lambda: made.operator.vm(group="general", state="absent"),
    ):
        with pytest.raises(Failed, match="Cluster API"):
            work()


@pytest.mark.parametrize(
    ("spec", "options", "said"),
    [
        (cloud(), {"workers": [workers(2, policy="spread", spread_by="RACK")]}, "cannot carry"),
        (cloud(), {"workers": [workers(4, policy="spread")]}, "the spare that a rolling update needs"),
        (cloud(), {"seed": {"enabled": False}}, "cannot work without the seed"),
        (cloud(), {"kubernetes": {"mirror": "http://mirror.example"}}, "does not support mirror"),
        (cloud(networks={1: {"owner": "tenant"}}), {}, "among user oneadmin's own"),
        (cloud(onegate=False), {}, "ONEGATE_ENDPOINT"),
        (cloud(templates=[{"name": "oneks-shop__router", "image": 2}]), {}, "would take over"),
    ],
)
def test_validation_refuses_what_the_provider_cannot_keep(serve_directly, spec, options, said):
    _box, operator = serve_directly(spec, provisioner="cluster_api", **options)
    (error,) = operator.validate()["errors"]
    assert said in error["message"]


def test_a_machine_with_an_anti_affinity_role_is_born_blocked_for_onedrs(managed):
    made = managed(router={"scheduling": {"policy": "spread"}}, workers=[workers(1, policy="spread"), workers(1, "b")])
    made.operator.site()
    templates = made.provider.manifest("ONECluster")["spec"]["templates"]
    blocked = {item["templateName"] for item in templates if 'ONEDRS_BLOCKED="YES"' in item["templateContent"]}
    assert blocked == {"oneks-shop__general", "oneks-shop__router"}
    assert ours(made.box, "general")[0].user_template["ONEDRS_BLOCKED"] == "YES"
