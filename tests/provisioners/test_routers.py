"""The router's balancers, and the turns in which its VMs are changed."""

import base64

import pytest
import yaml

from plugins.module_utils.kubernetes.api import Api
from sandbox import Fault
from tests.support.clouds import cloud, deployment, named, ours, terminate, workers
from tests.support.operator import Failed
from tests.support.plans import assert_the_plan_is_the_run, change_in

SERVER, ROUTER = "shop-control-plane-0", "shop-router-0"
PODS = "/api/v1/namespaces/default/pods"


def address(made, name):
    return named(made.box, name).template.vector("NIC")["IP"]


def back_ends(router):
    """For each port, as the router's scripts read its context."""
    context = router.template.vector("CONTEXT")
    prefixes = [key.removesuffix("_IP") for key, value in context.items() if value == "<ETH0_EP0>"]
    return {
        int(context[f"{prefix}_PORT"]): {
            value for key, value in context.items() if key.startswith(f"{prefix}_SERVER") and key.endswith("_HOST")
        }
        for prefix in prefixes
    }


def router_events(made):
    """Each change of a router's VM, each question whether it serves, and its end, in their order."""
    routers = {
        vm.id: vm.name[-1] for vm in (*made.box.vms().values(), *made.box.ended().values()) if "router" in vm.name
    }
    for call in made.box.calls:
        if call.method == "vm.updateconf":
            yield f"change {routers[call.args[0]]}"
        elif call.method == "vm.exec" and b"holds_the_address" in base64.b64decode(call.args[2]):
            yield f"ask {routers[call.args[0]]}"
        elif call.method == "vm.action" and call.args[0] == "terminate-hard" and call.args[1] in routers:
            yield f"end {routers[call.args[1]]}"


@pytest.mark.slow
def test_the_ingress_follows_the_workers(world):
    ingress = {"ports": "80, 443", "groups": "general"}
    made = world(workers=[workers(2), workers(1, "batch")], kubernetes={"ingress": ingress})
    made.operator.site()
    router, server = named(made.box, "shop-router-0"), {address(made, "shop-control-plane-0")}
    both = {address(made, f"shop-general-{number}") for number in (0, 1)}
    assert back_ends(router) == {6443: server, 9345: server, 80: both, 443: both}
    assert not made.operator.site()["changed"]

    made.operator.options["workers"][0]["count"] = 1
    at_its_end = []
    made.box.before = lambda call: at_its_end.append(back_ends(router)[80]) if call.method == "vm.action" else None
    made.operator.site()
    made.box.before = None
    assert at_its_end == [{address(made, "shop-general-0")}]

    made.operator.options["workers"][0]["memory"] = 5000
    made.operator.upgrade()
    assert back_ends(router)[443] == {address(made, "shop-general-1")}

    made.setting(ingress={"ports": [8080], "groups": ["batch"]})
    made.operator.site()
    assert back_ends(router) == {6443: server, 9345: server, 8080: {address(made, "shop-batch-0")}}
    made.operator.site(workers=[made.operator.options["workers"][0], workers(0, "batch")])
    assert back_ends(router).keys() == {6443, 9345}


def test_the_ingress_takes_ports_80_and_443_to_every_worker_and_leaves_other_balancers(built):
    own = {f"ONEAPP_VNF_HAPROXY_LB2_{key}": value for key, value in (("IP", "<ETH0_EP0>"), ("PORT", "25"))}
    box, _operator = built(
        workers=[workers(1), workers(1, "batch")],
        kubernetes={"ingress": {}},
        router={"context": {**own, "ONEAPP_VNF_HAPROXY_LB2_SERVER0_HOST": "192.0.2.25"}},
    )
    counts = {port: len(hosts) for port, hosts in back_ends(named(box, "shop-router-0")).items()}
    assert counts == {6443: 1, 9345: 1, 25: 1, 80: 2, 443: 2}


MOVES_OF_THE_INGRESS = {
    "to a group in place of the old one": ([workers(1)], {"workers": [workers(2, "new")], "remove_vanished": True}),
    "to a group beside the old one": (
        [workers(1)],
        {"workers": [workers(1), workers(2, "new")], "kubernetes": {"ingress": {"groups": ["new"]}}},
    ),
    "from the control plane to the first workers": ([], {"workers": [workers(2, "new")]}),
}


@pytest.mark.parametrize(("groups", "edit"), MOVES_OF_THE_INGRESS.values(), ids=MOVES_OF_THE_INGRESS)
class TestTheIngressMoves:
    @pytest.mark.slow
    def test_a_node_that_has_joined_gets_the_requests_all_the_time(self, world, groups, edit):
        made = world(workers=groups, kubernetes={"ingress": {}}, seed={"enabled": False})
        made.operator.site()
        made.operator.options |= edit
        router, is_served = named(made.box, "shop-router-0"), set()

        def note_who_serves(_call):
            joined = (vm for vm in made.box.vms().values() if vm.name in made.kubernetes.nodes())
            is_served.add(any(address(made, vm.name) in live_back_ends(made, router)[80] for vm in joined))

        plan = made.operator.plan()
        made.box.before = note_who_serves
        assert_the_plan_is_the_run(made.operator, plan)
        assert is_served == {True}
        assert back_ends(router)[80] == {address(made, f"shop-new-{number}") for number in (0, 1)}
        assert not made.operator.site()["changed"]

    def test_the_router_of_plain_vms_restarts_once_and_closes_no_port(self, built, groups, edit):
        _box, operator = built(workers=groups, kubernetes={"ingress": {}})
        operator.options |= edit
        plan = operator.plan()
        made = [change for change in operator.site(approved_plan=plan)["changes"] if "router" in change["name"]]
        assert [change["impact"] for change in made] == ["restart"]
        assert made[0]["after"]["back_ends"] == change_in(plan, "update vm shop-router-0")["after"]["back_ends"]


def test_check_mode_says_why_the_old_ingress_nodes_go_first(built):
    _box, operator = built(cloud([{"cpu": 14}]), workers=[workers(1, cpu=8)], kubernetes={"ingress": {}})
    result = operator.vm(all_workers=True, workers=[workers(1, "new", cpu=8)], remove_vanished=True, check=True)
    assert "the new workers need its room" in change_in(result, "remove vm shop-general-0")["detail"]


@pytest.mark.parametrize("count", [1, 2])
def test_the_ports_stay_open_while_the_only_plain_worker_is_made_again(built, count):
    box, operator = built(workers=[workers(1)], kubernetes={"ingress": {}})
    terminate(box, named(box, "shop-general-0"))
    operator.options["workers"] = [workers(count)]
    changes = operator.site(approved_plan=operator.plan())["changes"]
    assert {tuple(change["after"]["ingress"]) for change in changes if "router" in change["name"]} == {(80, 443)}


def live_back_ends(made, router):
    """For each port, what HAProxy has, which may not be what the context says."""
    ports = {}
    for line in (made.guests.root(router) / "haproxy").read_text().splitlines():
        backend, server = line.split()[0].split("/")
        ports.setdefault(int(backend.split("_")[1]), set()).add(server.split("_")[1])
    return ports


def master_first(made):
    return sorted(ours(made.box, "router"), key=lambda vm: not (made.guests.root(vm) / "ip").read_text())


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.slow
def test_no_router_restarts_while_nodes_come_and_go(world, count):
    made = world(router={"count": count}, workers=[workers(1)], kubernetes={"ingress": {"ports": [80]}})
    made.operator.site()
    results = [
        made.operator.site(workers=[workers(3)]),
        made.operator.site(workers=[workers(1)]),
        made.operator.upgrade(control_plane={"memory": 5000}, workers=[{**workers(1), "memory": 5000}]),
    ]
    for result in results:
        assert {item["impact"] for item in result["changes"] if "router" in item["name"]} == {"none"}
    routers, server = master_first(made), {address(made, "shop-control-plane-1")}
    wanted = {6443: server, 9345: server, 80: {address(made, "shop-general-1")}}
    assert live_back_ends(made, routers[0]) == wanted
    for router in routers:
        assert back_ends(router) == wanted  # For the next boot.
        made.guests(router, "true", b"")  # The guest looks at its context again.
        assert (made.guests.root(router) / "restarts").read_text() == "."


def test_the_standby_knows_the_back_ends_when_it_takes_over(world):
    made = world(router={"count": 2})
    made.operator.role("seed")
    exports = made.guests.root(master_first(made)[1]) / "run/one-context/one_env"
    exports.write_text('export A="1"\nexport ONEAPP_VNF_HAPROXY_LB0_SERVER7_HOST="192.0.2.7"\n')
    made.operator.role("control_plane")
    lines = exports.read_text().splitlines()
    assert lines[:2] == ['export A="1"', f'export ONEAPP_VNF_HAPROXY_LB0_SERVER0_HOST="{address(made, SERVER)}"']


def test_both_routers_retry_on_another_node_from_the_first_start_of_haproxy_and_keep_an_edit(world):
    made = world(router={"count": 2})
    made.operator.role("seed")
    files = [made.guests.root(vm) / "etc/haproxy/oneks.cfg" for vm in ours(made.box, "router")]
    assert ["option redispatch 1" in file.read_text().splitlines() for file in files] == [True, True]
    files[0].write_text("# Edited.\n")
    made.operator.role("control_plane")
    assert files[0].read_text() == "# Edited.\n"


def test_the_context_stays_if_haproxy_cannot_be_told(world):
    made = world()
    made.operator.role("seed")
    made.guests.fail("ruby")
    with pytest.raises(Failed, match=r"shop-router-0 .* could not change its back ends"):
        made.operator.role("control_plane")
    assert not any(event.startswith("change") for event in router_events(made))


@pytest.mark.slow
def test_a_node_gets_no_requests_while_it_is_changed_in_place(world):
    made = world(workers=[workers(2)], kubernetes={"ingress": {"ports": [80]}})
    made.operator.site()
    router, both = named(made.box, "shop-router-0"), [address(made, f"shop-general-{n}") for n in (0, 1)]
    while_off = []
    made.box.before = lambda call: (
        while_off.append(live_back_ends(made, router)[80]) if call.args[:1] == ("poweroff",) else None
    )
    made.operator.upgrade(workers=[{**workers(2), "memory": 5000}], in_place=True)
    assert sorted(map(sorted, while_off)) == [[item] for item in sorted(both)]
    assert live_back_ends(made, router)[80] == set(both)


def put_a_pod_on(made, node, name="web", owner="ReplicaSet", port=None):
    metadata = {"name": name, "namespace": "default", "ownerReferences": [{"kind": owner}]}
    containers = [{"ports": [{"hostPort": port} if port else {"containerPort": 80}]}]
    made.kubernetes.api.create(PODS, {"metadata": metadata, "spec": {"nodeName": node, "containers": containers}})


WITH_AN_INGRESS = {"workers": [workers(2)], "kubernetes": {"ingress": {"ports": [80]}}, "seed": {"enabled": False}}
DRAINS = {
    "scale down": lambda operator: operator.site(workers=[workers(1)], remove=["shop-general-1"]),
    "replace": lambda operator: operator.upgrade(replace=["shop-general-1"]),
    "in place": lambda operator: operator.upgrade(
        workers=[workers(2, memory=5000)], in_place=True, only=["shop-general-1"]
    ),
}


@pytest.mark.parametrize("work", DRAINS.values(), ids=DRAINS)
class TestADrain:
    def test_the_router_drops_the_node_while_its_pods_leave(self, built_world, work):
        made = built_world(**WITH_AN_INGRESS)
        router, leaving = named(made.box, "shop-router-0"), address(made, "shop-general-1")
        put_a_pod_on(made, "shop-general-1")
        was_served = []

        def note_at_the_eviction(_method, path):
            if path.endswith("/eviction"):
                was_served.append(leaving in live_back_ends(made, router)[80])
                return 429 if was_served[-1] else None
            return None

        made.kubernetes.refuse = note_at_the_eviction
        work(made.operator)
        assert was_served[-1] is False

    @pytest.mark.parametrize("owner", ["DaemonSet", "ReplicaSet"])
    def test_the_ingress_stops_after_the_router_has_dropped_the_node_and_before_the_vm(self, built_world, work, owner):
        made = built_world(**WITH_AN_INGRESS)
        router, vm = named(made.box, "shop-router-0"), named(made.box, "shop-general-1")
        leaving, delays, seen = address(made, vm.name), iter(range(4)), []
        put_a_pod_on(made, vm.name, "ingress", owner, port=80)
        put_a_pod_on(made, vm.name, "exporter", "DaemonSet", port=9100)
        put_a_pod_on(made, "shop-general-0", "ingress-elsewhere", owner, port=80)

        def note_each_end(method, path):
            if method in ("DELETE", "POST") and path.startswith(PODS):
                seen.append((path.split("/")[6], leaving in live_back_ends(made, router)[80]))

        def note_the_stop_and_delay_the_router(call):
            if call.method == "vm.action" and call.args[0] in ("terminate-hard", "poweroff"):
                seen.append("the VM stops")
            is_to_the_router = call.method == "vm.exec" and call.args[0] == router.id
            return Fault.RESET if is_to_the_router and next(delays, None) is not None else None

        made.kubernetes.refuse, made.box.before = note_each_end, note_the_stop_and_delay_the_router
        work(made.operator)
        assert seen == [("ingress", False), "the VM stops"]

    @pytest.mark.slow
    def test_a_node_that_cannot_be_drained_gets_requests_again(self, built_world, work):
        made = built_world(**WITH_AN_INGRESS)
        made.setting(drain_timeout=1)
        router, staying = named(made.box, "shop-router-0"), address(made, "shop-general-1")
        put_a_pod_on(made, "shop-general-1")
        made.kubernetes.refuse = lambda _method, path: 429 if path.endswith("/eviction") else None
        with pytest.raises(Failed, match="cannot be drained"):
            work(made.operator)
        assert staying in live_back_ends(made, router)[80]
        assert staying in back_ends(router)[80]


@pytest.mark.slow
def test_an_ingress_that_does_not_stop_in_time_is_a_warning(built_world):
    made = built_world(**WITH_AN_INGRESS)
    made.setting(drain_timeout=1)
    put_a_pod_on(made, "shop-general-1", "ingress", "DaemonSet", port=80)
    pod = made.kubernetes.objects[f"{PODS}/ingress"]

    def keep_it(_method, _path):
        made.kubernetes.objects[f"{PODS}/ingress"] = pod

    made.kubernetes.refuse = keep_it
    assert DRAINS["replace"](made.operator)["warnings"] == [
        "Connections to shop-general-1 may be cut. "
        "Nothing has progressed for 1 seconds: pod default/ingress is closing its connections."
    ]


def test_the_ingress_of_a_vm_that_has_just_gone_off_is_not_awaited(built_world):
    made = built_world(**WITH_AN_INGRESS)
    put_a_pod_on(made, "shop-general-1", "ingress", "DaemonSet", port=80)
    made.box.call("vm.action", "poweroff", named(made.box, "shop-general-1").id)
    made.box.settle()
    made.kubernetes.set_ready("shop-general-1", True)
    DRAINS["scale down"](made.operator)
    assert f"{PODS}/ingress" in made.kubernetes.objects


@pytest.mark.slow
def test_an_administrators_evacuation_stops_the_ingress_of_a_tenants_node(world):
    gpu = {"vendor": "10de", "device": "20b5", "class": "0302"}
    options = {**WITH_AN_INGRESS, "workers": [workers(1, pci=[gpu])]}
    made = world(cloud([{"pci": [":".join(gpu.values())]}] * 2), owner="tenant", **options)
    made.operator.site()
    put_a_pod_on(made, "shop-general-0", "ingress", "DaemonSet", port=80)
    assert made.operator.evacuate(named(made.box, "shop-general-0").host_id, allow_replace=True)["complete"]
    assert f"{PODS}/ingress" not in made.kubernetes.objects


def test_a_new_version_in_place_leaves_the_ingress_running(built_world):
    made = built_world(**WITH_AN_INGRESS)
    put_a_pod_on(made, "shop-general-1", "ingress", "DaemonSet", port=80)
    assert made.operator.upgrade(kubernetes_version="v1.34.9", in_place=True)["changed"]
    assert f"{PODS}/ingress" in made.kubernetes.objects


def test_a_new_worker_begins_its_join_before_the_router_has_answered(built_world):
    made = built_world(**WITH_AN_INGRESS)
    made.operator.options["workers"] = [workers(3)]
    made.operator.vm(all_workers=True)
    plan = made.operator.plan()
    made.box.calls.clear()
    assert_the_plan_is_the_run(made.operator, plan)
    new, router = named(made.box, "shop-general-2"), named(made.box, "shop-router-0")
    calls = [(call.method, call.args[0]) for call in made.box.calls if call.args]
    assert calls.index(("vm.exec", new.id)) < calls.index(("vm.updateconf", router.id))
    assert address(made, new.name) in live_back_ends(made, router)[80]


@pytest.mark.parametrize(
    ("change", "asked_last"),
    [({"control_plane": {"flavour": "ha", "memory": 5000}}, SERVER), ({"kubernetes_version": "v1.34.9"}, ROUTER)],
    ids=["memory", "version"],
)
@pytest.mark.slow
def test_a_server_gets_requests_again_only_when_its_api_will_not_restart(built_world, change, asked_last):
    made = built_world(control_plane={"flavour": "ha"}, seed={"enabled": False})
    made.operator.upgrade(in_place=True, max_moves=1, **change)
    asked = [call.args[0] for call in made.box.calls if call.method == "vm.exec"]
    assert asked[-1] == named(made.box, asked_last).id
    assert address(made, SERVER) in live_back_ends(made, named(made.box, ROUTER))[6443]


@pytest.mark.parametrize(
    ("change", "script"),
    [
        ({"control_plane": {"flavour": "ha", "memory": 5000}}, b"KEEPS_ETCD"),
        ({"kubernetes_version": "v1.34.9"}, b"PLUGINS"),
    ],
    ids=["memory", "version"],
)
@pytest.mark.slow
def test_a_server_stops_only_once_a_slow_router_has_let_go_of_it(built_world, change, script):
    made = built_world(control_plane={"flavour": "ha"}, seed={"enabled": False})
    router, delays, was_served = named(made.box, ROUTER), iter(range(12)), []

    def delay_the_router(call):
        if call.method != "vm.exec":
            return None
        if script in base64.b64decode(call.args[2]):
            was_served.append(address(made, SERVER) in live_back_ends(made, router)[6443])
        return Fault.RESET if call.args[0] == router.id and next(delays, None) is not None else None

    made.box.before = delay_the_router
    made.operator.upgrade(in_place=True, max_moves=1, **change)
    assert was_served == [False]


def test_for_a_new_port_a_pair_takes_turns_and_the_standby_goes_first(world):
    made = world(router={"count": 2})
    made.operator.site()
    master, standby = (vm.name[-1] for vm in master_first(made))
    made.box.calls.clear()
    made.setting(ingress={})
    assert {item["impact"] for item in made.operator.site()["changes"]} == {"restart"}
    asked = ["ask 0", "ask 1"]
    assert list(router_events(made)) == [*asked, f"change {standby}", *asked, f"change {master}", *asked]


@pytest.mark.slow
def test_the_second_of_a_pair_is_left_alone_while_the_first_has_not_taken_its_context(world):
    made = world(router={"count": 2})
    made.operator.site()
    for vm in ours(made.box, "router"):
        (made.guests.root(vm) / "run/one-context/context.sh.network").write_text("An earlier context.")
    made.setting(ready_timeout=1, ingress={})
    made.box.calls.clear()
    with pytest.raises(Failed, match=r"has not confirmed that it serves.*shop-router-\d is taking its context"):
        made.operator.site()
    assert sum(event.startswith("change") for event in router_events(made)) == 1


@pytest.mark.slow
def test_nothing_is_built_behind_a_router_that_does_not_serve(world):
    made = world(kubernetes={"ready_timeout": 1})
    made.guests.never_ready.add("shop-router-0")
    with pytest.raises(Failed, match="shop-router-0 is starting HAProxy and DNS"):
        made.operator.site()
    assert not ours(made.box, "control_plane")


@pytest.mark.slow
def test_an_old_router_stays_until_its_successor_is_up(built_world):
    made = built_world()
    made.operator.options["router"]["memory"] = 1000
    made.setting(ready_timeout=1)
    made.guests.without_agent.add("shop-router-1")
    with pytest.raises(Failed, match=r"shop-router-1 has no guest agent.*its image starts the QEMU guest agent"):
        made.operator.upgrade()
    with pytest.raises(Failed, match="shop-router-1 has no guest agent"):
        made.operator.upgrade()
    assert len(ours(made.box, "router")) == 2

    made.guests.repair()
    made.setting(ready_timeout=20)
    made.box.calls.clear()
    made.operator.upgrade()
    assert list(router_events(made))[-3:] == ["ask 1", "end 0", "ask 1"]


def test_a_server_is_out_of_the_router_before_it_leaves_etcd(built_world):
    made = built_world()
    router, old, balanced = named(made.box, "shop-router-0"), address(made, "shop-control-plane-0"), []

    def watch(method, path):
        node = made.kubernetes.objects.get("/api/v1/nodes/shop-control-plane-0", {"metadata": {}})
        if "etcd.rke2.cattle.io/remove" in node["metadata"].get("annotations", {}):
            balanced.append(back_ends(router)[6443])

    made.kubernetes.refuse = watch
    made.box.calls.clear()
    made.operator.upgrade(control_plane={"memory": 5000})
    assert balanced
    assert not any(old in hosts for hosts in balanced)
    assert sum(event.startswith("change") for event in router_events(made)) == 1


def test_without_a_router_an_upgrade_points_the_kubeconfig_at_the_new_server(world, monkeypatch):
    made = world(
        cloud(),
        router={"enabled": False},
        seed={"enabled": False},
        deployment={**deployment(), "networks": {"public": 1, "private": 0}},
    )
    made.operator.site()
    # The imitated API has one address, so it answers for any.
    monkeypatch.setattr(Api, "_attempt", lambda _self, *request: made.kubernetes.api._attempt(*request))
    made.operator.upgrade(control_plane={"memory": 5000})
    (cluster,) = yaml.safe_load(made.kubeconfig.read_text())["clusters"]
    assert cluster["cluster"]["server"] == f"https://{address(made, 'shop-control-plane-1')}:6443"


@pytest.mark.slow
def test_a_router_takes_other_ssh_keys_with_no_restart(world):
    first, second = "ssh-ed25519 AAAA Ann's A='key", "ssh-ed25519 BBBB bob"
    made = world(kubernetes={"ssh_keys": [first, second]})
    made.operator.site()
    router = named(made.box, "shop-router-0")
    for keys in ([second], [second, first]):
        made.setting(ssh_keys=keys)
        assert made.operator.site()["changed"]
        assert (made.guests.root(router) / "restarts").read_text() == "."


def test_a_removal_succeeds_only_once_the_router_has_its_context(built_world):
    made = built_world(**WITH_AN_INGRESS)
    made.box.before = lambda call: made.box.silence("HOTPLUG") if call.method == "vm.updateconf" else None
    with pytest.raises(Failed, match="shop-router-0 is taking its new context"):
        made.operator.site(workers=[workers(1)], wait_timeout=0.5)
    assert len(ours(made.box, "general")) == 1
