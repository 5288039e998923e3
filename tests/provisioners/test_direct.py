"""The provisioner `direct`, from nothing to destroy."""

import base64
import json
from dataclasses import replace

import pytest
import yaml

from tests.support.clouds import cloud, deployment, migrate, named, ours, terminate, workers, writes
from tests.support.operator import Failed

HA = {"flavour": "ha"}


def add_pod(made, node, name="web", **metadata):
    pod = {"metadata": {"name": name, "namespace": "default", **metadata}, "spec": {"nodeName": node}}
    made.kubernetes.api.create("/api/v1/namespaces/default/pods", pod)


@pytest.mark.parametrize("user", ["oneadmin", "tenant"])
def test_check_create_repeat_destroy(world, world_over_http, user):
    made = (world if user == "tenant" else world_over_http)(user=user, control_plane=HA, workers=[workers(2)])
    box, operator, before = made.box, made.operator, made.box.objects()
    assert operator.site(check=True)["changed"]
    assert not writes(box)

    result = operator.site()
    assert sorted(made.kubernetes.nodes()) == sorted(vm.name for vm in ours(box) if "router" not in vm.name)
    assert len(made.kubernetes.nodes()) == 5
    assert not ours(box, "seed")
    assert result["endpoint"] == f"https://{made.kubernetes.address}:6443"
    assert yaml.safe_load(made.kubeconfig.read_text())["clusters"][0]["cluster"]["server"] == result["endpoint"]
    assert made.kubeconfig.stat().st_mode & 0o777 == 0o600

    box.calls.clear()
    assert not operator.site()["changed"]
    assert not operator.site(check=True)["changed"]
    assert operator.audit()["compliant"]
    assert not writes(box)
    operator.destroy()
    assert box.objects() == before


def test_no_secret_is_left_in_a_result_or_a_command(world):
    made = world(control_plane=HA, workers=[workers(1)])
    shown = json.dumps([made.operator.role(name) for name in ("seed", "control_plane", "workers")])
    for vm in ours(made.box):
        command = vm.template.vector("QEMU_GA_EXEC")
        shown += "".join(base64.b64decode(command.get(key, "")).decode() for key in ("STDIN", "STDOUT", "STDERR"))
    # OpenNebula keeps the input of every command in its accounting records.
    shown += "".join(base64.b64decode(call.args[2]).decode() for call in made.box.calls if call.method == "vm.exec")
    for secret in made.guests.secrets:
        assert secret not in shown
        assert base64.b64encode(secret.encode()).decode()[:24] not in shown
    assert not (made.guests.root(named(made.box, "shop-general-0")) / "etc/rancher/rke2/agent-token").exists()


@pytest.mark.slow
def test_the_options_reach_rke2(world):
    settings = {
        "cni": "Cilium",
        "api_names": "k8s.example.org",
        "rke2_config": {"tls-san": "more.example.org", "etcd-snapshot-name": 'it\'s $(id) `id` "x" é'},
        "proxy": "http://user:pass@proxy.example:3128",
        "mirror": "http://mirror.example/rke2/",
        "dns_servers": "198.51.100.2, 198.51.100.3",
        "ssh_keys": ["ssh-ed25519 AAAA me@example.org\n"],
    }
    gpu = workers(
        1, labels={"tier": "gpu", "node-role.kubernetes.io/gpu": ""}, taints=[{"key": "gpu", "effect": "NoSchedule"}]
    )
    made = world(kubernetes=settings, workers=[gpu], kubernetes_version="1.33.7")
    made.operator.site()
    server, worker, router = (named(made.box, f"shop-{name}-0") for name in ("control-plane", "general", "router"))
    config = made.guests.joined[server.id]
    assert (config["cni"], config["version"]) == ("cilium", "v1.33.7+rke2r1")
    assert config["tls-san"] == [made.kubernetes.address, "k8s.example.org", "more.example.org"]
    assert config["etcd-snapshot-name"] == settings["rke2_config"]["etcd-snapshot-name"]
    assert made.guests.joined[worker.id]["server"] == f"https://{made.kubernetes.address}:9345"
    assert made.labels(worker.name)["node-role.kubernetes.io/gpu"] == ""
    assert made.kubernetes.nodes()[worker.name]["spec"]["taints"] == [{"key": "gpu", "effect": "NoSchedule"}]
    assert "HTTPS_PROXY=http://user:pass@proxy" in (made.guests.root(worker) / "etc/default/rke2-agent").read_text()
    assert any("mirror.example/rke2/v1.33.7%2Brke2r1/rke2.linux" in line for line in made.guests.commands(worker))
    assert worker.template.vector("CONTEXT")["SSH_PUBLIC_KEY"].startswith("ssh-ed25519 AAAA me@example.org")
    assert router.template.vector("CONTEXT")["ONEAPP_VNF_DNS_NAMESERVERS"] == "198.51.100.2,198.51.100.3"


@pytest.mark.slow
def test_labels_follow_a_migration_and_the_variables(world):
    made = world(workers=[workers(1, spread_by="RACK", policy="balance", labels={"old": "1"}, taints="a:NoSchedule")])
    made.operator.site()
    vm = named(made.box, "shop-general-0")
    made.kubernetes.api.patch(f"/api/v1/nodes/{vm.name}", {"metadata": {"labels": {"theirs": "1"}}})
    migrate(made.box, vm, 3 if vm.host_id != 3 else 2)
    assert "stale" in made.operator.audit()["msg"]
    assert "stale" in made.operator.audit(kubernetes={"kubeconfig": "none"})["msg"]

    made.operator.options["workers"] = [workers(1, spread_by="RACK", policy="balance")]
    assert [change["action"] for change in made.operator.site()["changes"]] == ["label"]
    assert made.labels(vm.name) == {
        "topology.opennebula.io/system-ds": "100",
        "topology.kubernetes.io/region": "OpenNebula",
        "topology.kubernetes.io/zone": "east",
        "oneks.cluster/cluster": "east",
        "oneks.cluster/host": f"east-{vm.host_id + 1}",
        "oneks.cluster/datastore": "east-system",
        "oneks.cluster/group": "general",
        "oneks.cluster/vm-id": str(vm.id),
        "attribute.oneks.cluster/rack": {2: "b", 3: "c"}[vm.host_id],
        "theirs": "1",
    }
    assert made.kubernetes.nodes()[vm.name]["spec"]["taints"] == []
    assert made.operator.audit()["compliant"]


@pytest.mark.parametrize(
    ("program", "when", "said"),
    [
        ("curl", "5030", "reach OneGate"),
        ("nslookup", "", "resolve get.rke2.io"),
        ("curl", "sha256sum", "download RKE2"),
        ("ping", "", "on the private network"),
    ],
)
def test_the_seed_names_a_failure_before_any_node_exists(world, program, when, said):
    made = world(kubernetes={"ready_timeout": 5})
    made.guests.fail(program, when)
    with pytest.raises(Failed, match=said) as failure:
        made.operator.site()
    assert str(failure.value).count("It cannot") == 1
    assert not ours(made.box, "control_plane")
    made.guests.repair()
    made.operator.site()
    assert list(made.kubernetes.nodes()) == ["shop-control-plane-0"]


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (lambda guests: guests.without_agent.add("shop-control-plane-0"), "has no guest agent"),
        (lambda guests: guests.fail("curl", "shop-control-plane-0"), "Cannot download install.sh"),
        (lambda guests: guests.never_starting.add("shop-control-plane-0"), r"is starting RKE2(.|\n)*was refused"),
        (lambda guests: guests.never_starting.add("shop-control-plane-1"), r"has not registered(.|\n)*was refused"),
        (lambda guests: guests.fail("curl", ":6443"), "reach the API"),
        (lambda guests: guests.never_starting.add("shop-general-1"), r"shop-general-1 .* did not become Ready"),
        (lambda guests: guests.never_ready.add("shop-general-0"), "shop-general-0 is not Ready"),
    ],
)
@pytest.mark.slow
def test_a_failure_at_each_stage_is_named_and_the_next_run_resumes(world, fault, said):
    made = world(control_plane={"count": 2}, workers=[workers(2)], kubernetes={"ready_timeout": 2})
    fault(made.guests)
    with pytest.raises(Failed, match=said) as failure:
        made.operator.site()
    assert not any(secret in str(failure.value) for secret in made.guests.secrets)
    made.guests.repair()
    made.setting(ready_timeout=20)
    made.operator.site()
    assert len(made.guests.joined) == len(made.kubernetes.nodes()) == 4
    assert made.operator.audit()["compliant"]


def test_a_run_with_no_kubeconfig_at_hand_reads_it_from_a_server(built_world):
    made = built_world()
    text = made.kubeconfig.read_text()
    made.kubeconfig.unlink()
    assert [change["kind"] for change in made.operator.site()["changes"]] == ["kubeconfig"]
    assert made.kubeconfig.read_text() == text


@pytest.mark.slow
def test_an_audit_with_no_kubeconfig_reads_one_into_memory(built_world):
    made = built_world()
    made.kubeconfig.unlink()
    made.guests.never_ready.add("shop-control-plane-0")
    assert "shop-control-plane-0 is not a Ready node" in made.operator.audit()["msg"]
    assert not made.kubeconfig.exists()
    last = named(made.box, "shop-control-plane-0").template.vector("QEMU_GA_EXEC")
    assert b"kubeconfig" not in base64.b64decode(last.get("STDOUT", ""))

    made.box.calls.clear()
    assert "Its Nodes were not checked" in made.operator.audit(check=True)["report"][0]
    assert not writes(made.box)

    made.guests.without_agent.add("shop-control-plane-0")
    made.setting(ready_timeout=1)
    report = made.operator.audit()["report"]
    assert report[0] == "Deployment shop has no policy, and no problem. Its Nodes were not checked."
    assert any("has no guest agent that answers" in line for line in report)


def test_two_owners_clusters_of_one_name_do_not_share_a_kubeconfig(built_world, tmp_path):
    made = built_world()
    theirs = replace(made.kubernetes.kubeconfig, server="https://192.0.2.77:6443", owner="alice").text("shop")
    made.kubeconfig.write_text(theirs)
    assert "user alice's shop, so it will not be overwritten" in made.operator.validate()["msg"]
    with pytest.raises(Failed, match="user alice's shop"):
        made.operator.kubeconfig()

    usual = tmp_path / ".kube/oneks/shop.yaml"
    usual.parent.mkdir(parents=True)
    usual.write_text(theirs)
    assert made.operator.site(kubernetes={})["kubeconfig"] == str(usual.with_name("shop@oneadmin.yaml"))
    assert usual.read_text() == made.kubeconfig.read_text() == theirs

    # After a transfer the owner is another, and the address is the same.
    made.kubeconfig.write_text(replace(made.kubernetes.kubeconfig, owner="alice").text("shop"))
    made.operator.kubeconfig()
    assert "owner: oneadmin" in made.kubeconfig.read_text()


def test_a_kubeconfig_with_other_clusters_is_not_overwritten(world):
    made = world()
    made.kubeconfig.write_text(made.kubernetes.kubeconfig.text("production"))
    assert "will not be overwritten" in made.operator.validate()["msg"]
    with pytest.raises(Failed, match="will not be overwritten"):
        made.operator.site()
    assert "production" in made.kubeconfig.read_text()


@pytest.mark.slow
def test_scaling_down_drains_first_and_stops_at_a_disruption_budget(world):
    made = world(workers=[workers(2)], kubernetes={"drain_timeout": 1})
    made.operator.site()
    add_pod(made, "shop-general-1")
    add_pod(made, "shop-general-1", "daemon", ownerReferences=[{"kind": "DaemonSet"}])
    made.kubernetes.refuse = lambda _method, path: 429 if path.endswith("/eviction") else None
    with pytest.raises(Failed, match=r"Pod default/web cannot be evicted.*disruption budget"):
        made.operator.site(workers=[workers(1)])
    assert len(ours(made.box, "general")) == 2
    assert "unschedulable" not in made.kubernetes.nodes()["shop-general-1"]["spec"]

    made.kubernetes.refuse = lambda *_: None
    made.operator.site(workers=[workers(1)])
    assert sorted(made.kubernetes.nodes()) == ["shop-control-plane-0", "shop-general-0"]
    assert [pod["metadata"]["name"] for pod in made.kubernetes.api.items("/api/v1/pods")] == ["daemon"]


@pytest.mark.slow
def test_removing_one_group_drains_it(world):
    made = world(workers=[workers(1), workers(1, "batch")])
    made.operator.site()
    made.operator.vm(group="batch", state="absent")
    assert sorted(made.kubernetes.nodes()) == ["shop-control-plane-0", "shop-general-0"]


@pytest.mark.slow
def test_a_control_plane_grows_heals_and_shrinks(built_world):
    made = built_world()
    made.operator.options["control_plane"] = HA
    made.operator.site(kubernetes_version="v1.35.0")
    assert {config["version"] for config in made.guests.joined.values()} == {"v1.34.2+rke2r1"}

    terminate(made.box, named(made.box, "shop-control-plane-0"))
    made.operator.site()
    assert made.guests.etcd_removals == ["shop-control-plane-0"]
    assert "server" in made.guests.joined[named(made.box, "shop-control-plane-0").id]

    made.operator.site(control_plane={"count": 1})
    (server,) = ours(made.box, "control_plane")
    assert list(made.kubernetes.nodes()) == [server.name]
    assert len(made.guests.etcd_removals) == 3
    context = named(made.box, "shop-router-0").template.vector("CONTEXT")
    assert {value for key, value in context.items() if key.endswith("_HOST")} == {server.template.vector("NIC")["IP"]}


def test_a_lost_control_plane_is_not_replaced_by_an_empty_one(built_world):
    made = built_world(workers=[workers(1)], seed={"enabled": False})
    terminate(made.box, named(made.box, "shop-control-plane-0"))
    with pytest.raises(Failed, match="Every control-plane node of shop is lost"):
        made.operator.site()


def test_with_no_router_the_endpoint_is_a_server(world):
    spec = cloud()
    made = world(
        spec,
        router={"enabled": False},
        seed={"enabled": False},
        deployment={**deployment(), "networks": {"public": 1, "private": 0}},
        workers=[workers(1)],
    )
    assert made.operator.site()["endpoint"] == f"https://{made.kubernetes.address}:6443"
    assert len(made.kubernetes.nodes()) == 2
