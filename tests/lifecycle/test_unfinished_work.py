"""Work that is not done is never called a success, and there is always a way on."""

import pytest

from sandbox import Fault
from tests.support.clouds import cloud, named, ours, set_host, workers
from tests.support.operator import Failed, attempt

BARE = {"router": {"enabled": False}, "seed": {"enabled": False}}


@pytest.fixture
def shop(built):
    box, operator = built(workers=[workers(2, policy="spread")], **BARE)
    apart = (vm for vm in ours(box, "general") if vm.host_id != named(box, "shop-control-plane-0").host_id)
    return box, operator, next(apart)


def act(box, action, vm):
    box.call("vm.action", action, vm.id)
    box.settle()


def test_a_failed_copy_fails_the_evacuation_and_the_next_one_too(shop):
    box, operator, vm = shop
    source = vm.host_id
    act(box, "poweroff", vm)
    box.break_copy()
    for _run in range(2):
        with pytest.raises(
            Failed, match=rf"cannot be emptied(.|\n)*POWEROFF_FAILURE.*recover --retry {vm.id}"
        ) as failure:
            operator.rebalance(evacuate=[source], allow_replace=False)
        assert (failure.value.result["complete"], failure.value.result["moves"]) == (False, [])
    box.repair()
    box.call("vm.recover", vm.id, 2)
    box.settle()
    assert operator.rebalance(evacuate=[source])["complete"]


def test_a_failed_live_migration_is_named_and_tried_once_for_each_host(shop):
    box, operator, vm = shop
    source = vm.host_id
    box.break_migration()
    with pytest.raises(Failed, match=f"{vm.name} could not be migrated.*It stays on host"):
        operator.rebalance(evacuate=[source])
    tried = [record.host.id for record in vm.history if record.host.id != source]
    assert len(tried) == len(set(tried)) == 2
    set_host(box, source, "disabled")
    result = operator.rebalance()
    assert not result["complete"]
    assert "could not be migrated" in result["warnings"][0]
    assert not [change for change in result["changes"] if change["action"] == "migrate"]
    assert vm.host_id == source


@pytest.mark.slow
def test_a_failed_migration_is_no_reason_to_replace_a_node(world):
    made = world(workers=[workers(6)], seed={"enabled": False})
    made.operator.site()
    made.box.break_migration()
    with pytest.raises(Failed, match="cannot be emptied"):
        made.operator.rebalance(evacuate=["east-1", "east-2"])
    assert not made.box.ended()


def test_a_host_is_not_empty_while_a_vanished_group_runs_on_it(shop):
    _box, operator, vm = shop
    with pytest.raises(Failed, match=f"Cannot move {vm.name} off host .*: its group general is no longer"):
        operator.rebalance(evacuate=[vm.host_id], workers=[])


def test_a_rebalance_that_is_cut_short_is_not_complete(built):
    _box, operator = built(workers=[workers(4, policy="together")], **BARE)
    operator.options["workers"] = [workers(4, policy="balance")]
    assert not operator.rebalance(max_moves=1, check=True)["complete"]
    assert "oneks_max_moves" in operator.rebalance(max_moves=1)["warnings"][0]
    assert operator.rebalance(max_moves=2)["complete"]


def test_a_user_who_cannot_see_hosts_hears_that_nothing_was_checked(built):
    _box, operator = built(user="tenant", **BARE)
    result = operator.rebalance()
    assert not result["complete"]
    assert result["report"][0] == "The placement of shop was not checked."


@pytest.mark.parametrize(("action", "state"), [("resume", "BOOT_POWEROFF"), ("poweroff", "SHUTDOWN_POWEROFF")])
def test_an_audit_fails_for_a_vm_that_hangs(shop, action, state):
    box, operator, vm = shop
    if action == "resume":
        act(box, "poweroff", vm)
    box.silence(state)
    act(box, action, vm)
    (error,) = operator.audit()["errors"]
    assert error["message"] == f"{vm.name} is in state {state}."
    assert f"onevm recover --retry {vm.id}" in error["hint"]


@pytest.mark.slow
def test_a_server_that_is_not_ready_does_not_count_towards_quorum(built_world):
    made = built_world(control_plane={"count": 3}, seed={"enabled": False})
    made.kubernetes.set_ready("shop-control-plane-0", False)
    losses = made.operator.audit()["what_if"]
    of_hosts = [loss for loss in losses if loss["kind"] == "host"]
    assert [loss["quorum"] for loss in of_hosts if "shop-control-plane-1" in loss["vms"]] == [False]


def test_an_upgrade_keeps_to_max_moves(shop):
    box, operator, _vm = shop
    operator.options |= {"workers": [workers(2, policy="spread", memory="8G")], "allow_replace": True, "max_moves": 1}
    for check in (True, False):
        result = operator.upgrade(check=check)
        assert (result["replaced"], result["complete"]) == (["shop-general-0"], False)
    assert operator.upgrade()["complete"]
    assert len(box.ended()) == 2


@pytest.mark.parametrize("state", ["PROLOG", "BOOT", "SHUTDOWN", "EPILOG"])
def test_destroy_gets_past_a_silent_driver(serve_directly, state):
    box, operator = serve_directly(wait_timeout=0.2, **BARE)
    box.silence(state)
    if state in ("PROLOG", "BOOT"):
        with pytest.raises(Failed, match=f"is in state {state}.*onevm recover"):
            operator.site()
    else:
        operator.site()
    operator.destroy()
    assert not box.vms()


def test_an_ordinary_user_is_told_the_command_for_a_vm_that_hangs(built):
    box, operator = built(cloud(), "tenant", **BARE)
    box.silence("EPILOG")
    with pytest.raises(Failed, match="Ask an administrator for `onevm recover --delete 0`"):
        operator.destroy(wait_timeout=0.2)


@pytest.mark.parametrize("work", ["site", "upgrade"])
def test_the_second_run_gets_past_a_new_vm_that_hangs(shop, work):
    box, operator, _vm = shop
    wanted = workers(3, policy="spread") if work == "site" else workers(2, policy="spread", memory="8G")
    operator.options |= {"workers": [wanted], "allow_replace": True, "wait_timeout": 0.3}
    box.silence("BOOT")
    with pytest.raises(Failed, match="is in state BOOT"):
        getattr(operator, work)()
    box.silence()
    getattr(operator, work)()
    assert operator.audit()["compliant"]
    assert not operator.audit()["advice"]


def test_the_vm_of_a_dead_host_is_restarted_once_it_is_presumed_dead(shop):
    box, operator, vm = shop
    box.fail_host(vm.host_id)
    assert "oneks_presume_dead" in operator.rebalance()["unresolved"][0]
    with pytest.raises(Failed, match="Did you mean shop-general-"):
        operator.rebalance(presume_dead="shop-genral-0")
    result = operator.rebalance(presume_dead=vm.name)
    assert ([move["method"] for move in result["moves"]], result["complete"]) == (["migrate"], True)
    assert vm.state == "RUNNING"


def test_a_restart_that_fails_keeps_the_vm(shop):
    box, operator, vm = shop
    box.fail_host(vm.host_id)
    for host_id in range(4):
        box.break_boot(host_id)
    for _run in range(2):
        assert not attempt(operator.rebalance, presume_dead=vm.name)["complete"]
    assert not box.ended()


@pytest.mark.parametrize("fault", [Fault.NO_LEADER, Fault.ELECTION, Fault.REPLICATING])
def test_each_reply_of_an_election_is_waited_out(serve, fault):
    box, operator = serve(**BARE)
    box.before = lambda _call: fault if len(box.calls) % 2 else None
    operator.site()
    assert len(box.vms()) == 1
    assert not operator.progress
