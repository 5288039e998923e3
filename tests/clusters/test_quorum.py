"""Who counts in a control plane, and what may be done to each of them."""

from dataclasses import replace

import pytest

from plugins.module_utils.cloud.tags import Key
from plugins.module_utils.clusters.control_plane import ControlPlane, etcd_members, is_unreachable
from plugins.module_utils.clusters.opening import open_clusters
from plugins.module_utils.lifecycle.run import Run
from plugins.module_utils.spec.traits import PROVISIONERS
from tests.support.clouds import workers
from tests.support.sites import NO_ROUTER, NO_SEED


@pytest.fixture
def opened(built):
    def start(**options):
        _box, operator = built(control_plane={"flavour": "ha"}, workers=[workers(1)], **NO_SEED, **options)
        snapshot = Run(operator.connection).look()
        (cluster,) = open_clusters(snapshot)
        return snapshot, cluster.found, cluster.deployment

    return start


@pytest.fixture
def three(opened):
    return ControlPlane.of(*opened())


def marked(vm, key):
    return replace(vm, tag=vm.tag.changed({key: "YES"}))


def with_members(control_plane, *members):
    return replace(control_plane, members=members)


def off(vm):
    return replace(vm, state="POWEROFF")


def test_a_vm_in_state_unknown_is_unreachable_though_its_host_is_hidden(three):
    on_a_hidden_host = replace(three.members[0], host_id=999)
    assert not is_unreachable(three.snapshot, on_a_hidden_host)
    assert is_unreachable(three.snapshot, replace(on_a_hidden_host, state="UNKNOWN"))


def test_only_a_vm_that_has_booted_and_is_not_leaving_is_a_member(three):
    first, second, third = three.members
    assert etcd_members([first, replace(second, has_run=False), marked(third, Key.LEAVING)], None) == [first]


def test_where_rke2_is_installed_a_member_must_have_joined(opened):
    snapshot, cluster, deployment = opened()
    assert not ControlPlane.of(snapshot, cluster, replace(deployment, provisioner=PROVISIONERS["direct"])).members


@pytest.mark.parametrize(("options", "lacks"), [({}, ["router"]), (NO_ROUTER, [])])
def test_a_router_is_missed_only_where_the_variables_have_one(opened, options, lacks):
    snapshot, cluster, deployment = opened(**options)
    nodes = replace(cluster, vms=[vm for vm in cluster.vms if vm.group != "router"])
    assert ControlPlane.of(snapshot, nodes, deployment).lacks() == lacks


def test_a_router_that_is_being_terminated_is_not_counted(opened):
    snapshot, cluster, deployment = opened()
    vms = [replace(vm, state="EPILOG") if vm.group == "router" else vm for vm in cluster.vms]
    assert ControlPlane.of(snapshot, replace(cluster, vms=vms), deployment).routers == []


def test_a_vm_that_is_no_member_risks_no_quorum(opened):
    snapshot, cluster, deployment = opened()
    three = ControlPlane.of(snapshot, cluster, deployment)
    first, second, third = three.members
    broken = with_members(three, off(first), off(second), third)
    lost_worker = replace(next(vm for vm in cluster.vms if vm.group == "general"), state="UNKNOWN")
    assert not broken.why_not_replace(lost_worker)
    assert not broken.why_not_remove(lost_worker)
    assert not broken.must_leave_first(lost_worker)


def test_a_member_is_spared_only_if_the_others_are_a_majority(three):
    first, second, third = three.members
    assert three.can_spare(first)
    assert not with_members(three, first, second, off(third)).can_spare(first)


def test_a_member_of_five_is_disturbed_while_another_is_off(three):
    first, second, third = three.members
    five = with_members(three, first, second, third, replace(second, id=98), replace(off(third), id=99))
    assert not five.why_not_disturb(first, "Migrating")


def test_a_member_that_may_still_run_is_disturbed_only_once_it_is_presumed_dead(three):
    lost = replace(three.members[0], state="UNKNOWN")
    in_doubt = with_members(three, lost, *three.members[1:])
    assert "oneks_presume_dead" in in_doubt.why_not_disturb(lost, "Restarting")
    assert not replace(in_doubt, presumed_dead=[lost.name]).why_not_disturb(lost, "Restarting")


def test_an_only_member_that_is_off_is_told_to_run_first(three):
    only = off(three.members[0])
    assert f"Get {only.name} running" in with_members(three, only).why_not_replace(only)


def test_a_lost_member_still_counts_when_a_node_is_to_join(three):
    first, second, _third = three.members
    assert with_members(three, first, second).why_not_join("control_plane", 3) == ""
    assert "no quorum" in with_members(three, first).why_not_join("general", 3)
    assert with_members(three, first).why_not_join("general", 1) == ""


def test_only_a_new_member_of_etcd_needs_all_the_others(three):
    first, *others = three.members
    one_off = with_members(three, off(first), *others)
    assert one_off.why_not_join("general", 3) == ""
    assert "running first" in one_off.why_not_join("control_plane", 3)
