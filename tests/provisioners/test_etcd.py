"""A server that leaves etcd stays out of it, and a run without a quorum says so."""

import pytest

from tests.support.clouds import named, ours
from tests.support.operator import Failed

OLD = "shop-control-plane-0"


def when_it_is_asked_to_leave(made, look):
    """Returns a list that gets what `look` sees at the first request after the annotation."""
    seen = []

    def watch(_method, _path):
        node = made.kubernetes.objects.get(f"/api/v1/nodes/{OLD}", {"metadata": {}})
        if not seen and "etcd.rke2.cattle.io/remove" in node["metadata"].get("annotations", {}):
            seen.append(look())

    made.kubernetes.refuse = watch
    return seen


def test_rke2_is_disabled_before_its_server_leaves_etcd(built_world):
    made = built_world()
    old = named(made.box, OLD)
    seen = when_it_is_asked_to_leave(made, lambda: (old.state, made.guests.commands(old)))
    result = made.operator.upgrade(control_plane={"memory": 5000})
    ((state, commands),) = seen
    assert state == "RUNNING"  # Of two members, the one that leaves is needed for the quorum.
    assert "systemctl disable --now rke2-server.service" in commands
    assert not any(line.startswith("pkill") and "etcd" in line for line in commands)
    assert not result["warnings"]


@pytest.mark.slow
def test_a_server_that_etcd_can_spare_hands_its_leadership_over(built_world):
    made = built_world(control_plane={"flavour": "ha"})
    old = named(made.box, OLD)
    made.operator.upgrade(replace=[OLD])
    assert any(line.startswith("pkill -TERM") and line.endswith("|etcd") for line in made.guests.commands(old))


def test_a_server_is_stopped_and_stays_enabled_before_its_vm_is_switched_off(built_world):
    made = built_world()
    server, seen = named(made.box, OLD), []
    made.box.before = lambda call: seen.extend(made.guests.commands(server)) if "poweroff" in call.args else None
    made.operator.upgrade(control_plane={"memory": 5000}, in_place=True)
    assert "systemctl stop rke2-server.service" in seen
    assert not any("systemctl disable" in line for line in seen)


@pytest.mark.slow
def test_a_server_that_cannot_be_stopped_ends_before_it_leaves_etcd(built_world):
    made = built_world(control_plane={"flavour": "ha"})
    old = named(made.box, OLD)
    made.guests.fail("systemctl", "disable")
    seen = when_it_is_asked_to_leave(made, lambda: old.state)
    made.operator.upgrade(replace=[OLD])
    assert seen == ["DONE"]
    assert len(made.guests.etcd_members) == 3


def test_it_stays_if_etcd_needs_it_for_that(built_world):
    made = built_world()
    made.guests.fail("systemctl", "disable")
    with pytest.raises(Failed, match="cannot stop RKE2, and etcd has no quorum without it"):
        made.operator.upgrade(control_plane={"memory": 5000})
    assert (len(ours(made.box, "control_plane")), made.guests.etcd_removals) == (2, [])
    made.guests.repair()
    made.operator.upgrade(control_plane={"memory": 5000})
    assert list(made.guests.etcd_members) == ["shop-control-plane-1"]


def test_a_member_that_is_no_node_is_named(built_world):
    made = built_world()
    made.guests.etcd_members["stray"] = "192.0.2.99"
    (warning,) = made.operator.upgrade(control_plane={"memory": 5000})["warnings"]
    assert "member stray at https://192.0.2.99:2380" in warning
    assert "`etcdctl member remove a`" in warning


@pytest.mark.parametrize("work", ["rebalance", "site"])
def test_a_run_whose_api_is_silent_names_the_quorum_and_restore(built_world, work):
    made = built_world(control_plane={"flavour": "ha"})
    made.kubernetes.refuse = lambda _method, _path: 500
    with pytest.raises(Failed, match=r"etcd has lost its quorum.*oneks\.cluster\.restore") as failure:
        getattr(made.operator, work)(api_timeout=0.3)
    assert "Run again" not in str(failure.value)


def test_a_rebalance_that_knows_the_quorum_to_be_lost_says_so(built_world):
    made = built_world(control_plane={"flavour": "ha"})
    for vm in ours(made.box, "control_plane")[:2]:
        made.box.call("vm.action", "poweroff", vm.id)
    made.box.settle()
    result = made.operator.rebalance()
    assert not result["complete"]
    assert any("no quorum" in line and "oneks.cluster.restore" in line for line in result["report"])
