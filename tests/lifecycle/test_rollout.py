"""The order of a change, and the operator's control of it."""

import re

import pytest

from tests.support.clouds import cloud, deployment, migrate, named, ours, workers, writes
from tests.support.operator import Failed
from tests.support.plans import assert_the_plan_is_the_run, change_in, keys_of

BARE = {"seed": {"enabled": False}, "router": {"enabled": False}}
DISK = [{"size": "1G"}]


def options_in(hint):
    """What a paste of the hint's first `-e` options would give."""
    pairs = dict(re.findall(r"-e oneks_(\w+)=([^\s`]+)", re.search(r"`[^`]*-e [^`]*`", hint)[0]))
    return {name: value == "true" if value in ("true", "false") else value.split(",") for name, value in pairs.items()}


class TestANewGroupInPlaceOfAnOldOne:
    @pytest.mark.slow
    def test_the_new_nodes_are_ready_before_an_old_one_is_drained(self, built_world):
        made = built_world(workers=[workers(2)], seed={"enabled": False})
        made.operator.options |= {"workers": [workers(2, "new")], "remove_vanished": True}
        plan, seen = made.operator.plan(), []

        def note_the_nodes(call):
            if call.method == "vm.action" and "terminate" in call.args[0]:
                seen.append({"shop-new-0", "shop-new-1"} <= made.kubernetes.nodes().keys())

        made.box.before = note_the_nodes
        changes = keys_of(made.operator.site()["changes"])
        assert seen == [True, True]
        assert changes == keys_of(plan["changes"])
        assert {change["impact"] for change in plan["changes"]} == {"none", "restart"}

    @pytest.mark.slow
    def test_where_the_room_is_needed_the_plan_says_outage(self, built_world):
        made = built_world(cloud([{"cpu": 14}]), workers=[workers(2, cpu=4)], seed={"enabled": False})
        made.operator.options |= {"workers": [workers(2, "new", cpu=4)], "remove_vanished": True}
        plan = made.operator.plan()
        removal = change_in(plan, "remove vm shop-general-0")
        assert (removal["impact"], "the new workers need its room" in removal["detail"]) == ("outage", True)
        assert_the_plan_is_the_run(made.operator, plan)


class TestUpdate:
    @pytest.fixture
    def larger(self, built):
        box, operator = built(workers=[workers(1, name, disks=DISK) for name in ("a", "b", "c")], **BARE)

        def with_updates(**updates):
            groups = [workers(1, name, disks=DISK, memory="6G", update=how) for name, how in updates.items()]
            operator.options["workers"] = groups
            return box, operator

        return with_updates

    def test_each_group_is_treated_as_it_says(self, larger):
        box, operator = larger(a="replace", b="in_place", c="never")
        assert_the_plan_is_the_run(operator, operator.plan())
        assert [vm.name for vm in box.ended().values()] == ["shop-a-0"]
        assert [ours(box, name)[0].memory for name in "abc"] == [6144, 6144, 4096]
        assert "its group has `update: never`: shop-c-0" in operator.plan()["msg"]

    def test_a_refusal_for_this_run_wins_over_the_group(self, larger):
        box, operator = larger(a="replace", b="never", c="never")
        with pytest.raises(Failed, match="Cannot replace shop-a-0"):
            operator.upgrade(allow_replace=False)
        assert writes(box) == []

    def test_only_leaves_the_others_alone(self, larger):
        box, operator = larger(a="replace", b="replace", c="in_place")
        operator.upgrade(only=["a", "shop-c-0"])
        assert [ours(box, name)[0].memory for name in "abc"] == [6144, 4096, 6144]

    def test_a_misspelt_name_in_only_changes_nothing(self, larger):
        box, operator = larger(a="replace", b="replace", c="replace")
        with pytest.raises(Failed, match=r"oneks_only.*shop-c0"):
            operator.upgrade(only=["a", "shop-c0"])
        assert writes(box) == []


def test_a_rebalance_moves_only_what_it_may(built):
    box, operator = built(deployment=deployment(policy="spread"), workers=[workers(2, "a"), workers(2, "b")], **BARE)
    for name in "ab":
        migrate(box, named(box, f"shop-{name}-1"), named(box, f"shop-{name}-0").host_id)
    (move,) = operator.rebalance(only=["b"])["moves"]
    assert move["group"] == "b"


def test_no_worker_gets_ahead_of_a_control_plane_that_is_held_back(built_world):
    made = built_world(workers=[workers(2)], seed={"enabled": False})
    with pytest.raises(Failed, match="would get a newer Kubernetes than the control plane"):
        made.operator.upgrade(kubernetes_version="v1.35.0", only=["general"])
    assert writes(made.box) == []


class TestHints:
    def test_the_hint_for_a_sick_node_replaces_that_node_alone(self, built_world):
        made = built_world(workers=[workers(2)], seed={"enabled": False})
        made.operator.options["workers"] = [workers(2, memory="3G")]
        made.kubernetes.set_ready("shop-general-1", False)
        (hint,) = [line for line in made.operator.audit()["report"] if "oneks_replace" in line]
        made.operator.upgrade(**options_in(hint))
        assert [vm.name for vm in made.box.ended().values()] == ["shop-general-1"]

    def test_a_named_vm_is_offered_alone_before_any_wider_consent(self, built):
        box, operator = built(workers=[workers(3, disks=DISK)], **BARE)
        operator.options |= {"workers": [workers(3, disks=DISK, memory="3G")], "replace": ["shop-general-1"]}
        for _hint in range(2):
            with pytest.raises(Failed) as refusal:
                operator.upgrade()
            operator.options |= options_in(str(refusal.value))
            if operator.options.get("allow_replace"):
                break
        operator.upgrade()
        assert [vm.name for vm in box.ended().values()] == ["shop-general-1"]

    def test_a_new_version_is_offered_in_place_first(self, built_world):
        made = built_world(workers=[workers(1, disks=DISK)], seed={"enabled": False})
        with pytest.raises(Failed, match=r"set `update: in_place` for group general.*oneks_only=general"):
            made.operator.upgrade(kubernetes_version="v1.35.0")
