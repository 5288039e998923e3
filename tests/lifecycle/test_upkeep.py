"""Audit, rebalance and upgrade."""

import pytest

from sandbox import Fault
from tests.support.clouds import (
    cloud,
    deployment,
    hosts_of,
    migrate,
    named,
    occupy,
    ours,
    set_host,
    stretched,
    terminate,
    workers,
    writes,
)
from tests.support.operator import Failed

HA = {"flavour": "ha"}
BARE = {"router": {"enabled": False}, "seed": {"enabled": False}}


def test_an_audit_lists_all_that_is_wrong_and_writes_nothing(serve):
    box, operator = serve(cloud([{}] * 6), workers=[workers(5, policy="spread")], **BARE)
    operator.site()
    vms = ours(box, "general")
    migrate(box, vms[0], vms[1].host_id)
    set_host(box, vms[2].host_id, "disabled")
    box.call("vm.action", "poweroff", vms[3].id)
    terminate(box, vms[4])
    box.calls.clear()
    result = operator.audit()
    assert result["failed"]
    for said in (
        "shop-general-0 and shop-general-1 share host",
        "shop-general-2 is on disabled",
        "POWEROFF",
        "shop-general-4 is missing",
    ):
        assert said in result["msg"]
    assert operator.validate()["valid"]
    assert not writes(box)


def test_an_audit_of_nothing_fails(serve):
    assert "has no deployment called shop" in serve()[1].audit()["msg"]


def test_what_if(serve):
    hosts = [{"attributes": {"RACK": rack}, "cpu": 4} for rack in "aab"]
    _box, operator = serve(
        cloud(hosts), control_plane={**HA, "scheduling": {"policy": "balance", "spread_by": "RACK"}}, **BARE
    )
    operator.site()
    answers = {(item["kind"], item["domain"]): (item["quorum"], item["room"]) for item in operator.audit()["what_if"]}
    assert answers["RACK", "a"] == (False, False)
    assert answers["RACK", "b"] == answers["host", "east-3"] == (True, True)


def test_rebalance_shows_its_moves_keeps_to_max_moves_and_then_rests(serve):
    box, operator = serve(workers=[workers(8, policy="balance")])
    operator.site()
    count = sum(vm.host_id == 0 for vm in ours(box))
    set_host(box, 0, "disabled")
    box.calls.clear()
    assert len(operator.rebalance(check=True)["moves"]) == count
    assert not writes(box)
    partly = operator.rebalance(max_moves=1)
    assert (len(partly["moves"]), len(partly["unresolved"])) == (1, count - 1)
    assert len(operator.rebalance()["moves"]) == count - 1
    assert all(call.args[2] for call in box.calls if call.method == "vm.migrate")
    assert sorted(hosts_of(box, "general").values()) == [2, 3, 3]
    assert not operator.rebalance()["changed"]


def test_a_host_that_cannot_be_emptied_fails_the_task(serve):
    box, operator = serve(workers=[workers(4, policy="spread")])
    operator.site()
    with pytest.raises(Failed, match=r"Host east-2 \(1\) cannot be emptied"):
        operator.rebalance(evacuate="east-2")
    assert len(hosts_of(box, "general")) == 4
    with pytest.raises(Failed, match="Did you mean east-"):
        operator.rebalance(evacuate="eastt-2")


def test_a_set_that_shares_a_host_moves_as_one(serve):
    box, operator = serve(deployment=deployment(policy="together"), workers=[workers(2)])
    operator.site()
    (home,) = hosts_of(box, None)
    set_host(box, home, "disabled")
    assert not operator.rebalance(max_moves=3)["moves"]
    assert len(operator.rebalance()["moves"]) == 4
    assert len(hosts_of(box, None)) == 1


def test_a_vm_makes_way_for_another(serve):
    _box, operator = serve(cloud([{"cpu": 2}, {"cpu": 2}, {"cpu": 2}]), **BARE)

    def pinned(first, second):
        return {
            "control_plane": {"scheduling": {"hosts": {"include": first}}},
            "workers": [workers(1, hosts={"include": second})],
        }

    operator.site(**pinned([0], [1]))
    assert not operator.rebalance(**pinned([1], [0]))["moves"]
    assert len(operator.rebalance(**pinned([1], [0, 2]))["moves"]) == 2
    assert operator.audit(**pinned([1], [0, 2]))["compliant"]


def test_without_kubernetes_a_vm_is_replaced_only_on_request(serve):
    box, operator = serve(workers=[workers(3, policy="spread")], **BARE)
    operator.site()
    lost = named(box, "shop-general-0")
    box.fail_host(lost.host_id)
    assert "oneks_allow_replace" in operator.rebalance()["unresolved"][0]
    assert [move["method"] for move in operator.rebalance(allow_replace=True)["moves"]] == ["replace"]
    assert lost.state == "DONE"
    assert operator.audit()["compliant"]


def test_a_migration_that_is_refused_is_reported_and_not_repeated_for_ever(serve):
    box, operator = serve(workers=[workers(1)], **BARE)
    operator.site()
    vm = named(box, "shop-general-0")

    def fill_the_target(call):
        if call.method == "vm.migrate":
            box.before = None
            occupy(box, call.args[1], 16)

    box.before = fill_the_target
    assert len(operator.rebalance(evacuate=[vm.host_id])["moves"]) == 1
    assert operator.audit()["compliant"]


def test_a_clusters_share_moves_away_and_back(world):
    made = world(
        stretched(), workers=[workers(3, clusters=[{"id": 100, "weight": 2}, {"id": 101}])], seed={"enabled": False}
    )
    box, operator = made.box, made.operator
    operator.site()
    for host_id in (4, 5):
        box.fail_host(host_id)
    operator.rebalance()
    assert [vm.cluster_id for vm in ours(box, "general")] == [100] * 3
    for host_id in (4, 5):
        box.recover_host(host_id)
    assert len(operator.rebalance()["moves"]) == 1
    assert sorted(made.labels(vm.name)["topology.kubernetes.io/zone"] for vm in ours(box, "general")) == [
        "east",
        "east",
        "west",
    ]
    assert len(made.kubernetes.nodes()) == 4
    assert not operator.rebalance()["changed"]


def test_a_server_on_an_unreachable_host_is_replaced_only_on_request(world):
    made = world(
        control_plane={**HA, "scheduling": {"hosts": {"exclude": [0]}}},
        router={"scheduling": {"hosts": {"include": [0]}}},
    )
    box, operator = made.box, made.operator
    operator.site()
    lost, other, _third = ours(box, "control_plane")
    box.fail_host(lost.host_id)
    set_host(box, other.host_id, "disabled")
    result = operator.rebalance()
    assert not result["moves"]
    assert "oneks_presume_dead" in result["unresolved"][0]
    assert "quorum" in result["unresolved"][1]
    assert [move["method"] for move in operator.rebalance(presume_dead=lost.name)["moves"]] == ["replace", "migrate"]
    assert made.guests.etcd_removals == [lost.name]
    assert operator.audit()["compliant"]


def watch_order(made):
    """The groups of the VMs as they are created, and the fewest and most servers that there ever were."""
    created, servers = [], set()

    def watch(call):
        servers.add(len(ours(made.box, "control_plane")))
        if call.method == "vm.allocate":
            created.append(call.args[0].split('"')[1].split("-")[1])

    made.box.before = watch
    return created, servers


@pytest.mark.parametrize(
    ("hosts", "count", "servers"),
    [(4, 3, {3, 4}), (3, 3, {2, 3}), (1, 1, {1, 2})],
    ids=["spare-host", "no-spare-host", "one-host"],
)
def test_an_upgrade_goes_control_plane_first_after_a_snapshot(world, hosts, count, servers):
    made = world(
        cloud([{}] * hosts),
        deployment=deployment(policy="spread"),
        control_plane={"count": count},
        workers=[workers(1)],
        kubernetes_version="v1.33.7",
        seed={"enabled": False},
    )
    box, operator = made.box, made.operator
    operator.site()
    old = ours(box, "control_plane")
    operator.options["kubernetes_version"] = "v1.34.2"
    assert "Run oneks.cluster.upgrade" in operator.validate()["msg"]
    assert len(operator.upgrade(check=True)["replaced"]) == count + 1

    created, seen = watch_order(made)
    operator.upgrade()
    assert (created, seen) == (["control"] * count + ["general"], servers)
    assert all("rke2 etcd-snapshot save --name oneks-upgrade" in made.guests.commands(vm) for vm in old)
    assert {made.guests.joined[vm.id]["version"] for vm in ours(box) if vm.id in made.guests.joined} == {
        "v1.34.2+rke2r1"
    }
    assert len(made.kubernetes.nodes()) == count + 1
    assert operator.audit()["compliant"]
    assert not operator.upgrade()["changed"]
    assert not operator.site()["changed"]


def test_an_upgrade_refuses_what_cannot_work_before_it_replaces_anything(world):
    made = world(workers=[workers(1)], seed={"enabled": False})
    made.operator.site()
    before = made.box.objects()
    made.guests.fail("rke2")
    refusals = {
        "one minor version at a time": {"kubernetes_version": "v1.36.0"},
        "not from v1.34.2 to v1.33.7": {"kubernetes_version": "v1.33.7"},
        "would not fit": {"workers": [workers(1, cpu=64)]},
        "could not save a snapshot": {"workers": [workers(1, cpu=4)]},
    }
    for said, options in refusals.items():
        with pytest.raises(Failed, match=said):
            made.operator.upgrade(**options)
    assert made.box.objects() == before


def test_an_upgrade_whose_new_node_fails_keeps_the_old_one_and_resumes(world):
    made = world(workers=[workers(1)], seed={"enabled": False}, kubernetes={"ready_timeout": 2})
    made.operator.site()
    made.operator.options["workers"] = [workers(1, memory="8G")]
    made.guests.never_starting.add("shop-general-1")
    with pytest.raises(Failed, match="did not become Ready"):
        made.operator.upgrade()
    assert "shop-general-0" in made.kubernetes.nodes()
    made.guests.mend()
    made.operator.upgrade()
    assert [vm.memory for vm in ours(made.box, "general")] == [8192]


def test_without_kubernetes_an_upgrade_needs_consent_and_takes_a_new_image_and_router(serve):
    box, operator = serve(workers=[workers(1)])
    operator.site()
    operator.options |= {"images": {"node": "https://images.example/next.qcow2"}, "router": {"memory": 1024}}
    box.before = lambda call: Fault.RESET if call.writes else None
    with pytest.raises(Failed, match="oneks_allow_replace"):
        operator.upgrade()
    box.before = None
    assert len(operator.upgrade(allow_replace=True)["replaced"]) == 3
    assert not operator.validate()["advice"]
