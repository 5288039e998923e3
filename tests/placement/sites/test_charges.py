"""Quotas and free space, as oned and its scheduler count them."""

import pytest

from tests.support.clouds import cloud, workers
from tests.support.sites import NO_SEED, NODES_ONLY, advice, builds, failure_if_forced, refusal, values, vms

VCPU_QUOTA = 'QUOTA_VM_ATTRIBUTE = "VCPU"'
FROM_AN_APP = {"images": {"node": {"marketapp": "Debian"}}, **NODES_ONLY}
APPS = [{"name": "Debian"}]


def drivers(images, system, free=4000000, **changes):
    return cloud(datastores={100: {"driver": system}, 101: {"driver": images, "free": free}}, **changes)


def quota(**limits):
    return {"quota": limits, "sees_hosts": True}


@pytest.mark.parametrize("metric", ["VCPU", "RUNNING_VCPU"])
def test_a_generic_quota(serve_directly, metric):
    spec = cloud(conf=VCPU_QUOTA, tenant=quota(VM={metric: 6}))
    _box, operator = serve_directly(spec, owner="tenant", workers=[workers(2)])
    assert f"The {metric} quota of user tenant is 6, of which 6 is free, and the deployment needs 7" in refusal(
        operator, "quota"
    )
    assert f"reached for {metric} quota" in failure_if_forced(operator)


def test_a_generic_quota_can_be_used_up_once_the_seed_has_gone(serve_directly):
    spec = cloud(conf=VCPU_QUOTA, tenant=quota(VM={"VCPU": 7}))
    builds(serve_directly(spec, owner="tenant", workers=[workers(2)])[1])


def test_a_generic_quota_counts_what_the_seeds_template_brings(serve_directly):
    conf, licensed = 'QUOTA_VM_ATTRIBUTE = "LICENCES"', {0: {"attributes": {"LICENCES": 1.5}}}
    _box, operator = serve_directly(cloud(conf=conf, templates=licensed, tenant=quota(VM={"LICENCES": 1})), "tenant")
    assert "the deployment needs 1.5" in refusal(operator, "quota")
    assert "reached for LICENCES quota" in failure_if_forced(operator)


def test_a_routers_vm_is_charged_a_lease_that_it_does_not_take(serve_directly):
    _box, operator = serve_directly(cloud(tenant=quota(NETWORK={"ID": 0, "LEASES": 1})), "tenant", **NO_SEED)
    assert "on network 0 is 1, of which 1 is free, and the deployment needs 2" in refusal(operator, "quota")
    assert "reached for LEASES quota" in failure_if_forced(operator)


def test_one_public_address_is_enough_for_a_router(serve_directly):
    builds(serve_directly(cloud(networks={0: {"size": 1}}), router={"count": 2}, **NO_SEED)[1])


@pytest.mark.parametrize("system", ["ceph", "ssh"])
def test_a_ceph_disk_is_charged_to_its_images_datastore_wherever_it_goes(serve_directly, system):
    spec = drivers("ceph", system, tenant=quota(DATASTORE={"ID": 101, "SIZE": 16383}))
    _box, operator = serve_directly(spec, "tenant", **NODES_ONLY)
    assert "SIZE quota of user tenant on datastore 101" in refusal(operator, "quota")
    assert "reached for SIZE quota" in failure_if_forced(operator)


@pytest.mark.parametrize("system", ["ceph", "ssh"])
def test_a_ceph_disk_is_not_charged_as_a_system_disk(serve_directly, system):
    builds(serve_directly(drivers("ceph", system, tenant=quota(VM={"SYSTEM_DISK_SIZE": 1})), "tenant", **NODES_ONLY)[1])


def test_the_seed_gives_its_share_of_a_ceph_quota_back(serve_directly):
    spec = drivers("ceph", "ceph", tenant=quota(DATASTORE={"ID": 101, "SIZE": 4096 + 2 * 16384}))
    builds(serve_directly(spec, "tenant", workers=[workers(1)])[1])


@pytest.mark.parametrize("system", ["ceph", "ssh"])
def test_the_scheduler_wants_more_room_beside_the_image_than_the_disk_takes(serve_directly, system):
    _box, operator = serve_directly(drivers("ceph", system, free=16384), "tenant", **NODES_ONLY)
    assert "Datastore images (101) has 16 GB free" in refusal(operator, "datastore")
    assert "does not have enough capacity" in failure_if_forced(operator)


def test_a_limit_above_the_free_space_overcommits(serve_directly):
    spec = cloud(datastores={100: {"free": 20000, "attributes": {"LIMIT_MB": 1000000}}})
    assert "Its LIMIT_MB allows that" in advice(builds(serve_directly(spec, "tenant", workers=[workers(2)])[1]))


def test_a_limit_below_the_free_space_holds(serve_directly):
    spec = cloud(datastores={100: {"attributes": {"LIMIT_MB": 110000}}})
    _box, operator = serve_directly(spec, "tenant", **NODES_ONLY)
    assert "has 10,000 MB free" in refusal(operator, "datastore")
    assert "Not enough capacity" in failure_if_forced(operator)


def test_an_import_needs_room(serve_directly):
    _box, operator = serve_directly(cloud(datastores={101: {"free": 4095}}, marketapps=APPS), **FROM_AN_APP)
    assert "has 4,095 MB free" in refusal(operator, "datastore")
    assert "Not enough space" in failure_if_forced(operator)


@pytest.mark.parametrize(
    ("attributes", "conf"), [({"DATASTORE_CAPACITY_CHECK": "NO"}, ""), ({}, 'DATASTORE_CAPACITY_CHECK = "no"')]
)
def test_an_import_needs_no_room_where_the_check_is_off(serve_directly, attributes, conf):
    spec = cloud(datastores={101: {"free": 1, "attributes": attributes}}, marketapps=APPS, conf=conf)
    builds(serve_directly(spec, "tenant", **FROM_AN_APP)[1])


def test_an_administrators_import_is_not_charged_to_the_owner(serve_directly):
    spec = cloud(marketapps=APPS, tenant=quota(DATASTORE={"ID": 101, "IMAGES": 0}))
    builds(serve_directly(spec, owner="tenant", **FROM_AN_APP)[1])


def test_an_administrator_with_a_quota_pays_until_the_handover(serve_directly):
    box, operator = serve_directly(cloud(tenant=quota(VM={"MEMORY": 4095})), "tenant", owner="oneadmin", **NODES_ONLY)
    box.call("user.addgroup", 2, 0)
    assert "MEMORY quota of user tenant" in refusal(operator, "quota")
    assert "reached for MEMORY quota" in failure_if_forced(operator)


@pytest.mark.parametrize("sees_hosts", [False, True])
def test_the_scheduler_is_kept_from_a_system_datastore_that_cannot_take_the_images(serve_directly, sees_hosts):
    spec = drivers("local", "local", tenant={"sees_hosts": sees_hosts})
    spec["datastores"].append({"id": 103, "name": "east-nfs", "type": "system", "clusters": [100]})
    box, operator = serve_directly(spec, "tenant")
    builds(operator)
    assert values(vms(box), "HISTORY_RECORDS/HISTORY/DS_ID") == {"100"}
    assert values(vms(box), "USER_TEMPLATE/SCHED_DS_REQUIREMENTS") == {"ID != 103"}


@pytest.mark.parametrize(("images", "system"), [("shared", "local"), ("ceph", "shared"), ("local", "ssh")])
def test_a_pair_of_drivers_that_do_not_work_together(serve_directly, images, system):
    _box, operator = serve_directly(drivers(images, system), **NODES_ONLY)
    assert "cannot run on system datastore east-system (100)" in refusal(operator, "datastore")
    assert "does not support transfer mode" in failure_if_forced(operator)
