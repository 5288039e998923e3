"""An administrator empties hosts of every owner's clusters."""

import gc
import threading
from collections import Counter

import pytest

from plugins.module_utils.cloud.snapshot import Snapshot
from plugins.module_utils.lifecycle.mover import Mover
from plugins.module_utils.operations.evacuate import EVACUATE, HOST
from sandbox import Fault
from tests.support.clouds import cloud, deployment, hosts_of, migrate, named, occupy, ours, set_host, workers, writes
from tests.support.cuts import Cut
from tests.support.oneke import create_service

BARE = {"router": {"enabled": False}, "seed": {"enabled": False}}
HA = {"flavour": "ha"}
GPU = "10de:2236:0302"


def racks(names):
    return cloud([{"attributes": {"RACK": name}} for name in names])


def places(box):
    return {vm.id: vm.host_id for vm in box.vms().values()}


def evacuate(admin, *hosts, **options):
    return admin.outcome(EVACUATE, evacuate=list(hosts), **options)


def reasons(result):
    assert result["failed"]
    assert not result["complete"]
    return {item["vm"]: item["reason"] for item in result["left"] if item["blocked"]}


def test_every_makers_cluster_leaves_and_another_vm_is_only_listed(serve_stock):
    stock = serve_stock()
    box = stock.box
    stock.create("store", general=2)
    admin = stock.operator(provisioner="none", deployment=deployment(policy="spread"), control_plane=HA, **BARE)
    for owner in ("tenant", "oneadmin"):
        admin.vm(owner=owner)
    create_service(box, vnf=[0], master=[0, 1, 2], worker=[0])
    if 0 not in stock.hosts("general"):
        migrate(box, stock.vms("general")[0], 0)
    occupy(box, 0, 1)
    box.settle()
    before, objects, most = places(box), box.objects(), max(stock.hosts("control_plane").values())
    shown = evacuate(admin, "east-1", check=True)
    assert places(box) == before
    result = evacuate(admin, "east-1")
    assert (result["complete"], result["moves"], result["left"]) == (True, shown["moves"], [])
    assert {(move["made_by"], move["owner"]) for move in result["moves"]} == {
        ("collection", "oneadmin"),
        ("collection", "tenant"),
        ("oneks", "oneadmin"),
        ("oneke", "oneadmin"),
    }
    assert [vm.name for vm in box.vms().values() if vm.host_id == 0] == ["other"] == [i["vm"] for i in result["others"]]
    assert {vm_id: host for vm_id, host in before.items() if host}.items() <= places(box).items()
    assert max(stock.hosts("control_plane").values()) <= most
    assert admin.audit()["compliant"]
    assert admin.audit(owner="tenant")["compliant"]
    assert box.objects() == objects
    box.calls.clear()
    assert not evacuate(admin, "east-1")["changed"]
    assert not writes(box)


def test_two_owners_that_each_fit_alone_are_refused_together(serve_directly):
    box, admin = serve_directly(cloud([{}, {"memory": 12288}]), control_plane={"memory": 8192}, **BARE)
    for owner in ("oneadmin", "tenant"):
        admin.vm(owner=owner)
    for vm in (vm for vm in ours(box) if vm.host_id):
        migrate(box, vm, 0)
    box.calls.clear()
    result = evacuate(admin, "east-1")
    assert list(reasons(result).values()) == ["Of the other hosts, 1 lacks memory (8 GB needed, 4 GB free)."]
    assert sorted(item["blocked"] for item in result["left"]) == [False, True]
    assert not writes(box)
    assert not result["changed"]


def test_a_vm_of_ours_steps_aside_and_another_tools_does_not(serve_directly):
    box, admin = serve_directly(cloud([{}, {"memory": 4096}, {"memory": 3072}]), control_plane={"memory": 2048}, **BARE)
    _service, vms = create_service(box, vnf=[1], master=[2])
    admin.vm()
    admin.vm(name="large", control_plane={"memory": 3072})
    migrate(box, named(box, "shop-control-plane-0"), 1)
    result = evacuate(admin, "east-1")
    assert [(move["cluster"], move["to_host_id"]) for move in result["moves"]] == [("shop", 2), ("large", 1)]
    migrate(box, named(box, "large-control-plane-0"), 0)
    admin.destroy()
    admin.vm(name="large", control_plane={"memory": 3072})
    occupy(box, 1, 1, 512)
    box.settle()
    assert "lack memory" in reasons(evacuate(admin, "east-1"))["large-control-plane-0"]
    assert box.vms()[vms["vnf"][0]].host_id == 1


@pytest.mark.parametrize(
    ("layout", "servers", "emptied", "outcome"),
    [
        ("abca", [0, 1, 2], "east-1", [1, 2, 3]),
        ("abcb", [0, 1, 2], "east-1", "less spread by RACK"),
        ("aaa", [0, 1, 2], "east-1", "less spread by host"),
        ("aabcd", [0, 1, 2], "RACK=a", [2, 3, 4]),
        ("aaaa", [0, 0, 1, 2, 3], "east-2", "less spread by host"),
        ("aaaaa", [0, 0, 1, 2, 3], "east-1", [1, 2, 3, 4, 4]),
    ],
)
def test_a_control_plane_with_no_policy_ends_no_less_spread(serve_directly, layout, servers, emptied, outcome):
    box, admin = serve_directly(racks(layout))
    _service, vms = create_service(box, context="ONEAPP_K8S_X=1", master=servers)
    box.settle()
    result = evacuate(admin, emptied)
    if isinstance(outcome, str):
        assert all(outcome in reason for reason in reasons(result).values())
    else:
        assert sorted(box.vms()[vm_id].host_id for vm_id in vms["master"]) == outcome


def test_a_vm_that_is_tied_to_its_rack_goes_where_the_policy_allows(serve_directly):
    box, admin = serve_directly(racks("abcd"), deployment=deployment(policy="spread", spread_by="RACK"), **BARE)
    admin.vm(control_plane=HA)
    (spare,) = set(range(4)) - hosts_of(box, "control_plane").keys()
    assert [move["to_host_id"] for move in evacuate(admin, "rack = a")["moves"]] == [spare]
    assert not admin.vm(control_plane=HA)["changed"]
    set_host(box, 0, "disabled")
    (reason,) = reasons(evacuate(admin, "RACK=b")).values()
    assert reason == "Of the other hosts, 2 are in a RACK that is at the limit of policy spread, 1 is disabled."


def test_requirements_that_someone_has_changed_bind_and_stay(serve_directly):
    box, admin = serve_directly(racks("abcd"), **BARE)
    admin.vm()
    (vm,) = ours(box)
    box.call("vm.update", vm.id, f'SCHED_REQUIREMENTS="ID = {vm.host_id} | ID = 2"', 1)
    rules = vm.user_template.text("SCHED_REQUIREMENTS")
    assert [move["to_host_id"] for move in evacuate(admin, vm.host_id)["moves"]] == [2]
    assert vm.user_template.text("SCHED_REQUIREMENTS") == rules
    box.call("vm.update", vm.id, 'SCHED_REQUIREMENTS="ID = 2"', 1)
    assert "3 do not meet its SCHED_REQUIREMENTS `ID = 2`" in reasons(evacuate(admin, 2))[vm.name]
    box.call("vm.update", vm.id, 'SCHED_REQUIREMENTS="(ID = 2"', 1)
    assert "cannot be read" in reasons(evacuate(admin, 2))[vm.name]


@pytest.mark.parametrize(
    ("rules", "strangers_host", "outcome"),
    [
        ('ROLE=[NAME=a,POLICY=ANTI_AFFINED] ROLE=[NAME=b] ANTI_AFFINED="a,b"', 1, [2, 3]),
        ('ROLE=[NAME=a,HOST_AFFINED="0,3"] ROLE=[NAME=b]', 1, [3, 3]),
        ('ROLE=[NAME=a,POLICY=AFFINED,HOST_ANTI_AFFINED="1"] ROLE=[NAME=b,POLICY=AFFINED]', 1, "one host"),
        ('ROLE=[NAME=a] ROLE=[NAME=b] AFFINED="a,b"', 0, "must share a host"),
    ],
)
def test_a_vm_group_of_anyones_binds(serve_directly, rules, strangers_host, outcome):
    box, admin = serve_directly(racks("abcde"))
    group = box.call("vmgroup.allocate", f"NAME=theirs {rules}")
    create_service(box, vnf=[4], master=[4])

    def start(role, host_id, marks=""):
        vm_id = box.call("vm.allocate", f"CPU=1 MEMORY=1024 VMGROUP=[VMGROUP_ID={group},ROLE={role}] {marks}", True)
        box.call("vm.deploy", vm_id, host_id, False, -1)
        return vm_id

    nodes = [start("a", 0, "SERVICE_ID=0 ROLE_NAME=worker") for _ in range(2)]
    start("b", strangers_host)
    box.settle()
    set_host(box, 4, "disabled")
    result = evacuate(admin, "east-1")
    hosts = sorted(box.vms()[vm_id].host_id for vm_id in nodes)
    if outcome == "one host":
        assert hosts in ([2, 2], [3, 3])
    elif isinstance(outcome, str):
        assert [outcome in reason for reason in reasons(result).values()] == [True, True]
    else:
        assert hosts == outcome


def test_a_server_stays_while_another_is_down_and_a_cluster_that_is_off_moves(serve_directly):
    box, admin = serve_directly(control_plane=HA, **BARE)
    admin.vm()
    first, *others = ours(box)
    box.call("vm.action", "poweroff", others[0].id)
    box.settle()
    assert f"quorum. Get {others[0].name} running" in reasons(evacuate(admin, first.host_id))[first.name]
    for vm in (first, others[1]):
        box.call("vm.action", "poweroff", vm.id)
    box.settle()
    assert len(evacuate(admin, first.host_id)["moves"]) == 1
    assert first.state == "POWEROFF"


def test_a_soft_policy_yields_and_returns_with_the_host(serve_directly):
    box, admin = serve_directly(racks("abc"), control_plane=HA, workers=[workers(3, policy="pack")], **BARE)
    admin.vm()
    assert admin.succeed(HOST, host="east-2", state="disabled")["changed"]
    assert not admin.succeed(HOST, host="RACK=b", state="disabled")["changed"]
    assert evacuate(admin, "east-2")["complete"]
    assert sorted(hosts_of(box, "control_plane").values()) == [1, 2]
    assert admin.succeed(EVACUATE, refill="east-2")["warnings"] == ["Host east-2 (1) is not refilled: it is disabled."]
    admin.succeed(HOST, host="east-2", state="enabled")
    assert [move["group"] for move in admin.succeed(EVACUATE, refill="east-2")["moves"]] == ["control_plane"]
    assert hosts_of(box, "control_plane") == Counter([0, 1, 2])


def test_a_refill_copes_with_a_vm_outside_the_clusters_of_its_group(serve_directly):
    everywhere = {"clusters": [100, 101, 102]}
    three_clusters = cloud(
        [{}, {"cluster": 101}, {"cluster": 102}],
        clusters=[{"id": 102, "name": "north"}],
        datastores={100: everywhere, 101: everywhere, 102: None},
        networks={0: everywhere, 1: everywhere},
    )
    box, admin = serve_directly(three_clusters, workers=[workers(2, clusters=[{"id": 100}, {"id": 101}])], **BARE)
    admin.vm()
    migrate(box, ours(box, "general")[0], 2)
    assert admin.succeed(EVACUATE, refill=[0])["complete"]


def with_a_gpu(**keys):
    return {"workers": [workers(1, "gpu", pci=[{"vendor": "10de"}], **keys)], **BARE}


def test_a_vm_is_replaced_only_if_that_is_allowed_and_no_migration_will_do(serve_directly):
    box, admin = serve_directly(cloud([{"pci": [GPU]}, {"pci": [GPU]}]), owner="tenant", **with_a_gpu())
    admin.vm()
    server, old = ours(box)
    if server.host_id != old.host_id:
        migrate(box, server, old.host_id)
    assert "set oneks_allow_replace to true" in reasons(evacuate(admin, old.host_id))[old.name]
    result = evacuate(admin, old.host_id, allow_replace=True)
    assert {move["vm"]: move["method"] for move in result["moves"]} == {server.name: "migrate", old.name: "replace"}
    assert list(box.ended()) == [old.id]
    assert not admin.vm()["changed"]


def test_a_vm_is_not_replaced_by_one_that_would_lack_its_secret(serve_directly):
    box, admin = serve_directly(cloud([{"pci": [GPU]}, {"pci": [GPU]}]), **with_a_gpu(start_script="echo secret"))
    admin.vm()
    (vm,) = ours(box, "gpu")
    assert "start_script" in reasons(evacuate(admin, vm.host_id, allow_replace=True))[vm.name]
    assert not box.ended()


def test_a_vm_is_not_replaced_by_one_that_would_differ(serve_directly):
    box, admin = serve_directly(cloud([{"pci": [GPU]}, {"pci": [GPU]}]), **with_a_gpu())
    admin.vm()
    admin.vm(**with_a_gpu(memory="8G"))
    (vm,) = ours(box, "gpu")
    assert "memory" in reasons(evacuate(admin, vm.host_id, allow_replace=True))[vm.name]
    assert not box.ended()


@pytest.mark.parametrize("other", [{"arch": "aarch64"}, {"hypervisor": "qemu"}], ids=str)
def test_a_vm_is_not_migrated_to_another_kind_of_host(serve_directly, other):
    box, admin = serve_directly(cloud([{}, other]))
    create_service(box, vnf=[0], master=[0])
    box.settle()
    assert all(next(iter(other)).upper() in reason for reason in reasons(evacuate(admin, 0)).values())
    assert set(places(box).values()) == {0}


def test_another_tools_vm_that_is_locked_stays(serve_directly):
    box, admin = serve_directly()
    _service, vms = create_service(box, vnf=[1], master=[0])
    box.settle()
    box.call("vm.lock", *vms["master"], 1, False)
    (reason,) = reasons(evacuate(admin, 0, check=True)).values()
    assert "onevm unlock" in reason


@pytest.mark.slow
def test_a_node_is_drained_and_its_owners_kubeconfig_is_not_written(world):
    here = world(cloud([{"pci": [GPU]}, {"pci": [GPU]}]), workers=with_a_gpu()["workers"])
    here.operator.site()
    here.kubeconfig.unlink()
    (old,) = ours(here.box, "gpu")
    assert evacuate(here.operator, old.host_id, allow_replace=True)["complete"]
    assert sorted(here.kubernetes.nodes()) == ["shop-control-plane-0", "shop-gpu-1"]
    assert not here.kubeconfig.exists()


def test_a_migration_that_fails_stops_the_run_and_replaces_no_other_tools_vm(serve_directly):
    box, admin = serve_directly()
    create_service(box, vnf=[0], master=[0])
    box.settle()
    box.break_migration()
    (reason,) = reasons(evacuate(admin, "east-1", allow_replace=True)).values()
    assert "could not be migrated" in reason
    assert "never replaced" in reason
    assert set(places(box).values()) == {0}


def test_a_damaged_record_hides_no_vm(serve_directly):
    box, admin = serve_directly(deployment=deployment(policy="spread"), control_plane=HA, **BARE)
    admin.vm()
    tag = 'ONEKS_ANSIBLE=[FORMAT=2,DEPLOYMENT=shop,KIND=record,VARIABLES="rubbish"]'
    box.call("document.update", int(box.call("documentpool.info", -2, -1, -1, 7420).split("ID>")[1][:-2]), tag, 1)
    result = evacuate(admin, ours(box)[0].host_id)
    assert "The policy of shop of user oneadmin cannot be used" in result["warnings"][0]
    assert (len(result["moves"]), len(hosts_of(box, "control_plane"))) == (1, 3)


@pytest.mark.parametrize(
    ("user", "options", "words"),
    [
        ("tenant", {"evacuate": "east-1"}, "no administrator"),
        ("oneadmin", {}, "Set either oneks_evacuate"),
        ("oneadmin", {"evacuate": "east-1", "refill": "east-2"}, "Set either oneks_evacuate"),
        ("oneadmin", {"evacuate": "east-1,eats-2"}, "no host eats-2 to evacuate. Did you mean east-2?"),
        ("oneadmin", {"evacuate": "RACK=z"}, "The values of RACK are a, b, c, d and e."),
        ("oneadmin", {"evacuate": "RAK=a"}, "No host has the attribute RAK."),
        ("oneadmin", {"evacuate": "east-1", "domains": "RAK"}, "RAK"),
    ],
)
def test_bad_input_is_named(serve_directly, user, options, words):
    _box, operator = serve_directly(user=user)
    result = operator.outcome(EVACUATE, **options)
    assert words in result["msg"]
    assert (result["complete"], result["moves"]) == (False, [])


@pytest.mark.usefixtures("short_lease")
@pytest.mark.parametrize("kills", [False, True], ids=["reply-lost", "killed"])
@pytest.mark.slow
def test_a_run_that_is_cut_at_any_write_is_finished_by_the_next(serve_directly, kills):
    rules = {"policy": "spread", "spread_by": "RACK"}
    box, admin = serve_directly(racks("abc"), workers=[workers(2, **rules)], **BARE)
    owners = ("tenant", "oneadmin")
    for owner in owners:
        admin.vm(owner=owner)
    objects, start = box.objects(), places(box)
    rules = {vm.id: vm.user_template.text("SCHED_REQUIREMENTS").replace('"', '\\"') for vm in ours(box)}
    ((emptied, _count),) = hosts_of(box, "general").most_common(1)
    for at in range(100):
        box.before = cut = Cut(at, kills)
        evacuate(admin, emptied)
        box.before = None
        assert evacuate(admin, emptied)["complete"], f"after a cut at write {at}"
        assert emptied not in places(box).values()
        assert box.objects() == objects, f"after a cut at write {at}"
        for vm in ours(box, "general"):
            assert f'RACK = "{"abc"[vm.host_id]}"' in vm.user_template.text("SCHED_REQUIREMENTS")
        if cut.left >= 0:
            break
        for vm in (vm for vm in ours(box) if vm.host_id != start[vm.id]):
            migrate(box, vm, start[vm.id])
            box.call("vm.update", vm.id, f'SCHED_REQUIREMENTS="{rules[vm.id]}"', 1)
    assert 8 < at < 99


@pytest.mark.usefixtures("short_lease")
def test_the_run_after_a_killed_one_knows_how_spread_the_servers_were(serve_directly):
    box, admin = serve_directly(racks("aaa"))
    create_service(box, vnf=[1], master=[0, 0, 1])
    occupy(box, 1, 14)
    box.settle()
    box.before = lambda _call: Fault.HTML_PAGE if 2 in places(box).values() else None
    assert evacuate(admin, "east-1")["failed"]
    box.before = None
    assert len(evacuate(admin, "east-1")["moves"]) == 1


def test_each_move_is_made_under_its_lock_and_two_evacuations_take_turns(serve_directly):
    box, admin = serve_directly(racks("abcd"), workers=[workers(4, policy="balance")], **BARE)
    for name in ("shop", "team"):
        admin.vm(name=name)
    unlocked, results = [], []

    def watch(call):
        if call.method == "vm.migrate":
            name, documents = box.vms()[call.args[0]].name, box.objects()["documents"]
            unlocked.extend([] if f"oneks-{name.partition('-')[0]}-lock" in documents else [name])

    box.before = watch
    threads = [threading.Thread(target=lambda n=n: results.append(evacuate(admin, n))) for n in (0, 1)]
    for host_id in (0, 1):
        set_host(box, host_id, "disabled")
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [result["complete"] for result in results] == [True, True]
    assert (set(places(box).values()), unlocked) == ({2, 3}, [])


def surviving(serve_directly, spec):
    box, admin = serve_directly(spec, deployment={**deployment(), "survive": "RACK"}, **BARE)
    admin.options["control_plane"] = {**HA, "memory": 8192}
    admin.vm()
    return box, admin


def test_survive_keeps_two_servers_out_of_one_rack_even_for_a_host_that_is_out(serve_directly):
    box, admin = surviving(serve_directly, racks("abcb"))
    set_host(box, 0, "disabled")
    (reason,) = reasons(evacuate(admin, "east-1")).values()
    assert "3 would break deployment.survive, since the loss of one RACK would take etcd's quorum" in reason


def test_the_spare_room_of_survive_is_only_for_a_host_that_is_out(serve_directly):
    sizes = dict(zip("abcde", [8192] * 4 + [2048], strict=True))
    box, admin = surviving(serve_directly, cloud([{"attributes": {"RACK": r}, "memory": n} for r, n in sizes.items()]))
    create_service(box, vnf=[4], master=[4])
    box.settle()
    assert all("leave shop the spare room" in reason for reason in reasons(evacuate(admin, "RACK=e")).values())
    set_host(box, 4, "disabled")
    result = evacuate(admin, "RACK=e")
    assert result["complete"]
    assert "Deployment shop of user oneadmin has no room" in result["warnings"][0]


def plain_vm(box, host_id, extra=""):
    vm_id = box.call("vm.allocate", f"NAME=mail CPU=1 MEMORY=1024 DISK=[IMAGE_ID=1] {extra}", True)
    box.call("vm.deploy", vm_id, host_id, False, -1)
    box.settle()
    return box.vms()[vm_id]


def test_other_vms_move_in_the_same_plan_within_their_own_rules(serve_directly):
    box, admin = serve_directly(racks("abc"), **BARE)
    admin.vm()
    host_id = ours(box)[0].host_id
    free, off = plain_vm(box, host_id), plain_vm(box, host_id)
    tied = plain_vm(box, host_id, f'SCHED_REQUIREMENTS="ID = {host_id}"')
    box.call("vm.action", "poweroff-hard", off.id)
    box.settle()
    before, refusal = places(box), evacuate(admin, host_id, include_others=True)
    assert f"Cannot move mail ({tied.id}) of user oneadmin off" in refusal["msg"]
    assert places(box) == before
    box.call("vm.update", tied.id, f'SCHED_REQUIREMENTS="ID = {(host_id + 1) % 3}"', 1)
    result = evacuate(admin, host_id, include_others=True)
    assert sorted(move["made_by"] for move in result["moves"]) == ["collection", "other", "other"]
    assert (tied.host_id, free.host_id != host_id) == ((host_id + 1) % 3, True)
    assert [item["vm_id"] for item in result["others"]] == [off.id]

    refill = admin.succeed(EVACUATE, refill=[host_id])
    assert places(box) == {**before, tied.id: tied.host_id}
    assert refill["warnings"][0].startswith(f"mail ({tied.id}) does not return")
    migrate(box, free, tied.host_id)
    assert not admin.succeed(EVACUATE, refill=[host_id])["changed"]


@pytest.mark.slow
def test_after_every_host_has_had_its_turn_each_vm_is_where_it_was(serve_stock):
    stock = serve_stock(racks("abcd"))
    box = stock.box
    stock.create("store", general=2)
    admin = stock.operator(provisioner="none", deployment=deployment(), control_plane=HA, workers=[workers(2)])
    admin.site()
    plain_vm(box, 1)
    for host_id in range(4):
        admin.succeed(EVACUATE, refill=[host_id])  # Now each is as its policy likes it.
    before = places(box)
    for host_id in range(4):
        set_host(box, host_id, "disabled")
        admin.evacuate(host_id, include_others=True)
        assert host_id not in places(box).values()
        set_host(box, host_id, "enabled")
        admin.succeed(EVACUATE, refill=[host_id])
    assert places(box) == before


def test_an_evacuation_prefers_a_host_that_is_done(serve_directly):
    box, admin = serve_directly(cloud([{}, {}, {"memory": 2**18}]))
    first, second = plain_vm(box, 0), plain_vm(box, 1)
    admin.evacuate(0, include_others=True)
    assert first.host_id == 2
    admin.evacuate(1, include_others=True)
    assert second.host_id == 0


@pytest.mark.parametrize("roomy", [range(1, 80), [70]], ids=["on-the-shortlist", "elsewhere"])
def test_on_a_large_cloud_a_vm_finds_its_host_and_no_look_is_kept(serve_directly, monkeypatch, roomy):
    # The hosts that are too small are the emptiest, and so make up the shortlist.
    hosts = [{"cpu": 16 if n in (0, *roomy) else 0.5} for n in range(80)]
    box, admin = serve_directly(cloud(hosts))
    occupy(box, 70, 1)
    vms = [plain_vm(box, 0) for _vm in range(4)]
    alive, make = [], Mover.make

    def counting(mover, *arguments):
        alive.append(sum("every_vm" in vars(item) for item in gc.get_objects() if isinstance(item, Snapshot)))
        make(mover, *arguments)

    monkeypatch.setattr(Mover, "make", counting)
    admin.evacuate(0, include_others=True)
    assert {vm.host_id for vm in vms} <= set(roomy)
    assert alive == [1] * 4
