"""The run for a timer: every cluster is kept placed and whole, with no variables."""

import pytest

from plugins.module_utils.errors import Locked
from plugins.module_utils.lifecycle.lock import RunLock
from plugins.module_utils.provisioners.upkeep import Upkeep
from tests.support.clouds import cloud, deployment, hosts_of, migrate, named, ours, terminate, workers, writes
from tests.support.operator import Operator, attempt
from tests.support.plans import keys_of
from tests.support.teams import add_team, change_record, holders, rewrite_variables

BARE = {"router": {"enabled": False}, "seed": {"enabled": False}}
SPREAD = {"policy": "spread"}
DEFAULT = {"control_plane": SPREAD, "workers": SPREAD}


def crowd(box, group="general"):
    first, *others = ours(box, group)
    for vm in others:
        if vm.host_id != first.host_id:
            migrate(box, vm, first.host_id)


def actions(result):
    return [f"{change['action']} {change['name']}" for change in result["changes"] if change["action"] != "update"]


def left(result):
    assert result["failed"]
    assert not result["complete"]
    return " ".join(line for cluster in result["clusters"] for line in cluster["left"])


def assert_idle(box, operator, **options):
    box.calls.clear()
    result = operator.maintain(**options)
    assert (result["complete"], result["changed"], writes(box)) == (True, False, []), result["msg"]


def test_it_migrates_what_breaks_a_policy_and_makes_a_missing_vm_again(built):
    box, admin = built(owner="tenant", workers=[workers(3, policy="spread")])
    assert_idle(box, admin)
    terminate(box, named(box, "shop-general-2"))
    crowd(box)
    shown, ended = admin.maintain(check=True), set(box.ended())
    assert len(hosts_of(box, "general")) == 1
    result = admin.maintain()
    assert [line.split()[0] for line in actions(result)] == ["migrate", "create"]
    assert actions(shown) == actions(result)
    assert (len(hosts_of(box, "general")), set(box.ended())) == (3, ended)
    assert admin.audit()["compliant"]
    assert_idle(box, admin)


@pytest.mark.slow
def test_a_missing_router_and_node_join_again(built_world):
    world = built_world(workers=[workers(1)])
    for name in ("shop-general-0", "shop-router-0"):
        terminate(world.box, named(world.box, name))
    result = world.operator.maintain()
    assert result["complete"], result["msg"]
    assert world.labels("shop-general-0")["oneks.cluster/vm-id"] == str(named(world.box, "shop-general-0").id)
    assert not world.operator.site()["changed"]
    assert_idle(world.box, world.operator)


def test_it_corrects_the_labels_of_a_vm_that_was_moved(built_world):
    world = built_world(workers=[workers(1)])
    vm = named(world.box, "shop-general-0")
    migrate(world.box, vm, (vm.host_id + 1) % 4)
    assert actions(world.operator.maintain()) == ["label oneadmin/shop-general-0"]
    assert_idle(world.box, world.operator)


def test_no_control_plane_is_built_where_etcd_is_lost(built_world):
    world = built_world(workers=[workers(1)])
    terminate(world.box, named(world.box, "shop-control-plane-0"))
    assert "oneks.cluster.restore" in left(world.operator.maintain())
    assert not ours(world.box, "control_plane")


def test_a_group_that_was_destroyed_stays_away_until_site_builds_it(built):
    box, admin = built(workers=[workers(2)])
    admin.destroy(group=["general"])
    assert_idle(box, admin)
    admin.site()
    terminate(box, named(box, "shop-general-1"))
    assert actions(admin.maintain()) == ["create oneadmin/shop-general-1"]


def test_a_lower_count_in_the_record_terminates_nothing(built):
    box, admin = built(owner="tenant", workers=[workers(2)])
    rewrite_variables(box, "tenant", lambda variables: variables["workers"][0].update(count=1))
    assert_idle(box, admin)


def test_the_default_holds_only_where_there_is_no_policy_and_follows_its_changes(serve_stock):
    stock = serve_stock()
    box, admin = stock.box, stock.operator()
    stock.create(general=2)
    own = Operator(box.url, "oneadmin", box.password, name="own", provisioner="none", **BARE)
    own.site(deployment=deployment(policy="together"), workers=[workers(2)])
    stock.crowd()
    assert_idle(box, admin)
    assert admin.maintain(default_policy=DEFAULT)["complete"]
    assert (len(stock.hosts("control_plane")), len(stock.hosts("general")), len(hosts_of(box, "general"))) == (3, 2, 1)
    assert "scheduling" not in str(admin.export()["variables"])
    assert_idle(box, admin, default_policy=DEFAULT)
    assert_idle(box, admin)

    stock.add_group(0, "batch", 2)
    admin.maintain()
    assert "VMGROUP" in stock.template("batch")
    assert len(stock.hosts("batch")) == 2
    admin.maintain(default_policy={"workers": {"policy": "together"}})
    assert len(stock.hosts("general")) == len(stock.hosts("batch")) == 1
    admin.maintain(default_policy={})
    assert "VMGROUP_ID" not in stock.template("batch")
    assert_idle(box, admin, default_policy={})


def test_the_owners_site_keeps_to_the_default_until_it_states_a_policy(built):
    box, admin = built(workers=[workers(2)])
    crowd(box)
    admin.maintain(default_policy=DEFAULT)
    assert len(hosts_of(box, "general")) == 2
    assert not admin.site()["changed"]
    admin.site(workers=[workers(2, policy="together")])
    admin.maintain(default_policy=DEFAULT)
    assert len(hosts_of(box, "general")) == 1


def test_a_faulty_default_is_refused(built):
    _box, admin = built()
    assert "oneks_default_policy.workers.policy" in admin.maintain(default_policy={"workers": {"policy": "x"}})["msg"]


def test_an_empty_text_is_refused_and_does_not_remove_the_default(built):
    _box, admin = built()
    assert admin.maintain(default_policy="")["msg"] == "oneks_default_policy is empty. Fill it in, or leave it out."


def test_it_clears_what_a_deleted_cluster_has_left(serve_stock):
    stock = serve_stock()
    stock.create()
    admin = stock.operator()
    admin.maintain(default_policy=DEFAULT)
    stock.server.call("DELETE", "/clusters/0")
    stock.server.settle()
    stock.box.settle()
    assert [change["kind"] for change in admin.maintain()["changes"]] == ["vmgroup", "record"]
    assert_idle(stock.box, admin)


def test_a_dead_hosts_vms_are_restarted_only_once_it_is_fenced(serve_stock):
    stock = serve_stock()
    box = stock.box
    stock.create("store", general=1)
    admin = stock.operator(provisioner="none", deployment=deployment(), workers=[workers(2)], **BARE)
    admin.site(owner="tenant")
    stock.crowd()
    admin.maintain(fenced=["east-1"])
    assert {vm.host_id for vm in box.vms().values()} == {0}
    box.fail_host(0)
    box.calls.clear()
    assert "oneks.cluster.maintain -e oneks_fenced=east-1" in left(admin.maintain())
    assert not writes(box)
    ended = set(box.ended())
    assert admin.maintain(fenced=["east-1"])["complete"]
    assert {(vm.state, vm.host_id == 0) for vm in box.vms().values()} == {("RUNNING", False)}
    assert set(box.ended()) == ended
    assert_idle(box, admin, fenced=["east-1"])


@pytest.mark.parametrize("playbook", ["maintain", "evacuate"])
def test_a_vm_that_cannot_be_restarted_holds_up_no_other(built, playbook):
    box, admin = built(workers=[workers(2, policy="together")], control_plane={"scheduling": {"policy": "any"}})
    server = named(box, "shop-control-plane-0")
    dead = named(box, "shop-general-0").host_id
    if server.host_id != dead:
        migrate(box, server, dead)
    box.call("vm.lock", named(box, "shop-general-0").id, 1)
    box.fail_host(dead)
    result = attempt(getattr(admin, playbook), fenced=[str(dead)])
    assert "onevm unlock" in result["msg"]
    assert (server.state, server.host_id != dead) == ("RUNNING", True)


def test_one_clusters_fault_or_lock_stops_no_other(serve_directly, monkeypatch):
    box, admin = serve_directly(workers=[workers(2, policy="spread")], **BARE)
    admin.site(name="damaged", owner="tenant", workers=[])
    change_record(box, "tenant", VARIABLES="junk")
    for name in ("busy", "shop"):
        admin.site(name=name)
    crowd(box)
    acquire = RunLock.acquire

    def refuse_one(lock, *arguments):
        if lock._owned.name == "busy":
            raise Locked
        acquire(lock, *arguments)

    monkeypatch.setattr(RunLock, "acquire", refuse_one)
    result = admin.maintain()
    said = {item["name"]: [bool(item[key]) for key in ("changes", "left", "notes")] for item in result["clusters"]}
    assert said == {"damaged": [False, True, False], "busy": [False, False, True], "shop": [True, False, False]}
    assert "oneks.cluster.audit -e oneks_name=damaged -e oneks_owner=tenant" in result["msg"]


def test_it_stops_moving_a_vm_that_another_keeps_moving_back(built):
    box, admin = built(workers=[workers(2, policy="spread")])
    for _turn in range(8):
        for vm in ours(box, "general"):
            if vm.host_id != 0:
                migrate(box, vm, 0)
        if (result := admin.maintain())["failed"]:
            break
    assert "keeps moving it back to host east-1" in left(result)


def test_a_user_maintains_only_their_own(serve_directly):
    box, admin = serve_directly(cloud(tenant={"sees_hosts": True}), workers=[workers(2)], **BARE)
    tenant = Operator(box.url, "tenant", box.password, **admin.options)
    tenant.site()
    admin.site(name="other")
    for name in ("shop-general-1", "other-general-1"):
        terminate(box, named(box, name))
    assert actions(tenant.maintain()) == ["create tenant/shop-general-1"]
    assert "is no administrator" in tenant.maintain(fenced=["east-1"])["msg"]


def test_an_administrators_run_builds_with_the_owners_login_and_leaves_no_token(built):
    box, admin = built(owner="tenant", workers=[workers(1)])
    for name in ("shop-general-0", "shop-router-0"):
        terminate(box, named(box, name))
    box.calls.clear()
    assert admin.maintain()["complete"]
    creations = [call for call in box.calls if call.method in ("vm.allocate", "vrouter.instantiate")]
    assert [call.user for call in creations] == ["tenant"] * 2
    assert "<TOKEN>" not in box.call("user.info", -1, user="tenant")


@pytest.mark.parametrize("obstacle", ["quota", "restricted", "VDC"])
def test_nothing_is_built_that_the_owner_could_not_build(serve_directly, obstacle):
    tenant = {"withheld_clusters": [100]} if obstacle == "VDC" else {}
    keys = {"vm_attributes": {"CPU_COST": "0"}} if obstacle == "restricted" else {}
    spec = cloud(tenant=tenant, networks={0: {"public": True}, 1: {"public": True}})
    box, admin = serve_directly(spec, owner="tenant", workers=[workers(1, **keys)], **BARE)
    admin.site()
    terminate(box, named(box, "shop-general-0"))
    if obstacle == "quota":
        box.call("user.quota", 2, "VM=[VMS=1]")
    rewrite_variables(box, "tenant", lambda variables: variables["workers"][0].update(keys))
    assert "Group general lacks 1 VM" in left(admin.maintain())
    assert not ours(box, "general")


@pytest.mark.parametrize("who", ["oneadmin", "bob"])
def test_a_teams_missing_vm_is_made_again_for_the_team(serve_directly, who):
    box, admin = serve_directly(cloud(tenant={"sees_hosts": True}), workers=[workers(1)], **BARE)
    alice, bob, carol = add_team(box, admin, owner_group="platform")
    alice.site()
    terminate(box, named(box, "shop-general-0"))
    assert carol.maintain()["clusters"] == []
    result = (bob if who == "bob" else admin).maintain()
    assert (result["complete"], actions(result)) == (True, ["create alice/shop-general-0"])
    assert {holder[1:] for holder in holders(box)} == {("platform", True)}
    assert not alice.site()["changed"]


def test_an_answer_that_no_code_expects_stops_no_other_cluster(built, monkeypatch):
    box, admin = built(workers=[workers(2, policy="spread")])
    admin.site(name="odd", workers=[], **BARE)
    crowd(box)
    work = Upkeep.work
    monkeypatch.setattr(Upkeep, "work", lambda upkeep, item: {}[0] if item.found.name == "odd" else work(upkeep, item))
    assert "does not expect: KeyError" in left(admin.maintain())
    assert len(hosts_of(box, "general")) == 2


def test_an_owners_timeout_cannot_hold_the_run_for_a_day(built, monkeypatch):
    _box, admin = built(owner="tenant", kubernetes={"ready_timeout": 86_400})
    seen = []
    monkeypatch.setattr(Upkeep, "_steps", lambda _upkeep, _moves, context: seen.append(context.deployment) or [])
    admin.maintain()
    assert [deployment.kubernetes.ready_timeout for deployment in seen] == [900]


def test_check_mode_lists_what_a_first_default_changes(serve_stock):
    stock = serve_stock()
    stock.create(general=2)
    stock.crowd()
    shown, made = (stock.operator().maintain(default_policy=DEFAULT, check=check) for check in (True, False))
    assert set(keys_of(shown["changes"])) == set(keys_of(made["changes"])) != set()
