"""Clusters that are created, scaled, upgraded and deleted through the server."""

import json

import pytest

from sandbox import Fault
from tests.support.clouds import NETWORKS, occupy, writes
from tests.support.direct_client import short_circuit
from tests.support.operator import Failed
from tests.support.sites import read
from tests.support.stock import start_stock, tenant_cloud

GENERAL = {"name": "general", "count": 2}
TOGETHER = {"scheduling": {"policy": "together"}}


def said(result):
    return " ".join(f"{item['message']} {item['hint']}" for item in result["errors"])


def without_images(box):
    return {kind: names for kind, names in box.objects().items() if kind != "images"}


@pytest.mark.parametrize(("user", "is_eager"), [("oneadmin", False), ("oneadmin", True), ("tenant", False)])
def test_a_cluster_is_created_repeated_scaled_and_destroyed(stock, user, is_eager):
    stock.server.is_eager, before = is_eager, without_images(stock.box)
    operator = stock.creator(user, deployment=TOGETHER, control_plane={"flavour": "ha"}, workers=[GENERAL])
    if user == "tenant":  # Who may not migrate, and so depends on the time that Cluster API takes.
        stock.server.is_slow = lambda group: any(
            "VMGROUP" not in stock.box.call("template.info", n) for n in group.templates.values()
        )
    assert operator.site(check=True)["changed"]
    assert (stock.orders, writes(stock.box)) == ([], [])
    operator.site()
    assert (len(stock.box.vms()), len({vm.host_id for vm in stock.box.vms().values()})) == (6, 1)
    assert operator.audit()["compliant"]
    assert "(ID =" not in stock.template("general")
    stock.box.calls.clear()
    assert not operator.site()["changed"]
    assert writes(stock.box) == []
    operator.site(workers=[{**GENERAL, "count": 3}])
    assert list(stock.hosts("general").values()) == [3]
    assert len(operator.validate(workers=[{**GENERAL, "count": 1}])["plan"]["removals"]) == 2
    operator.site(workers=[{**GENERAL, "count": 1}])
    assert len(stock.vms("general")) == 1
    operator.destroy()
    assert without_images(stock.box) == before
    assert not operator.destroy()["changed"]


def test_a_set_is_steered_to_the_one_host_that_fits_it_all(stock):
    stock.server.is_eager = True
    for host_id in (0, 1, 3):
        occupy(stock.box, host_id, 6)
    for _more in range(3):
        occupy(stock.box, 2, 0.1)  # It has the most VMs, so the scheduler likes it least.
    stock.creator(deployment=TOGETHER, control_plane={"flavour": "ha"}, workers=[{**GENERAL, "count": 4}]).site()
    assert stock.hosts("control_plane") + stock.hosts("general") == {2: 7}


def test_a_spread_by_rack_holds_from_the_start(stock):
    stock.server.is_eager = True
    operator = stock.creator(
        workers=[{"name": "general", "count": 3, "scheduling": {"policy": "spread", "spread_by": "RACK"}}]
    )
    operator.site()
    assert operator.audit()["compliant"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"workers": [{"name": "general", "count": 40}]}, "does not fit"),
        ({"workers": [{"name": "general", "flavour": "small", "cpu": 4}]}, "would ignore 4. Use flavour medium."),
        ({"workers": [{"name": "general", "flavour": "smal"}]}, "Did you mean small?"),
        ({"workers": [{"name": "my_group"}]}, "Use my-group."),
        ({"control_plane": {"count": 5}}, "fixes count at"),
        ({"kubernetes_version": "v1.35.0"}, "Use v1.33.7 or v1.34.2."),
        ({"workers": [{"name": "general", "pci": [{"vendor": "10de"}]}]}, "oneks_workers[0].pci means nothing"),
        ({"router": {"count": 2}}, "oneks_router.count means nothing"),
        ({"kubernetes": {"cni": "cilium"}}, "oneks_kubernetes.cni means nothing"),
        ({"images": {"node": 1}}, "oneks_images means nothing"),
        ({"owner": "tenant"}, "Run as user tenant."),
        ({"server_url": None}, "Set oneks_server_url"),
        ({"server_url": "ftp://one"}, "must look like"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_doomed_cluster_is_refused_with_nothing_created(stock, options, words):
    operator = stock.creator()
    assert words in said(operator.validate(**options))
    with pytest.raises(Failed):
        operator.site(**options)
    assert (stock.orders, writes(stock.box)) == ([], [])


def test_what_the_user_does_not_own_is_refused(stock):
    stock.box.call("template.delete", 1, False)
    stock.box.call("image.allocate", 'NAME="oneks-general-node" PATH="https://images.example/node"', 101)
    errors = said(stock.creator("tenant", deployment={"networks": NETWORKS}).validate())
    assert "public (0) is not one" in errors
    assert "to belong to user tenant or one of their groups" in errors


def test_anothers_image_of_the_servers_name_is_refused(stock):
    stock.create("team", user="tenant")
    assert "oneimage clone" in said(stock.creator().validate())


def test_the_flavour_follows_from_the_sizes_and_may_be_the_servers_own(stock, monkeypatch):
    monkeypatch.setenv("ONEKS_URL", stock.server.url + "/api/v1/")
    operator = stock.creator(control_plane={"count": 3}, workers=[{"name": "a", "flavour": "minimal", "count": 2}])
    operator.site(server_url=None)
    assert (stock.group("control_plane").body["flavour"], [vm.memory for vm in stock.vms("a")]) == ("ha", [2048] * 2)


def test_a_flavour_that_allows_it_gets_the_sizes_within_its_bounds(stock):
    stock.server.api.families["NodeGroup"]["flavours"][0]["override_defaults"] = True
    assert "at least 2048" in said(stock.creator(workers=[{**GENERAL, "memory": 1024}]).validate())
    stock.creator(workers=[{**GENERAL, "memory": "6G"}]).site()
    assert [vm.memory for vm in stock.vms("general")] == [6144] * 2


@pytest.mark.slow
def test_a_group_with_a_count_of_0_is_created_once_it_has_nodes(stock):
    operator = stock.creator(workers=[{**GENERAL, "count": 0}])
    operator.site()
    assert len(stock.cluster.groups) == 1
    operator.site(workers=[GENERAL])
    operator.site()
    assert stock.vms("general") == []
    operator.site(workers=[GENERAL])
    stock.add_group(stock.cluster.id, "empty", 0)
    assert "oneks delete group" in said(operator.validate(workers=[{"name": "empty", "count": 1}]))


@pytest.mark.parametrize(
    "fault",
    [Fault.LOST_REPLY, *(pytest.param(fault, marks=pytest.mark.slow) for fault in (Fault.RESET, Fault.HTTP_502))],
)
@pytest.mark.parametrize("ending", ["/clusters", "/nodegroups", "/scale"])
def test_a_lost_reply_makes_no_twin(stock, ending, fault):
    faults = [fault]
    stock.server.before = lambda request: (
        faults.pop() if faults and request.method == "POST" and request.path.endswith(ending) else None
    )
    operator = stock.creator(workers=[GENERAL], api_timeout=0.5)
    if fault is not Fault.LOST_REPLY:
        with pytest.raises(Failed, match="it was not repeated"):
            operator.site()
    operator.site()
    assert (len(stock.server.api.clusters), len(stock.cluster.groups), len(stock.vms("general"))) == (1, 2, 2)


def test_a_failure_ends_the_wait_with_the_servers_log_line(stock):
    stock.server.failures["PROVISIONING"] = "The seed found no OneGate"
    operator, before = stock.creator(), without_images(stock.box)
    for _run in range(2):
        with pytest.raises(Failed, match=r"PROVISIONING_FAILURE\. Its log says: .*The seed found no OneGate"):
            operator.site()
    assert "_FAILURE" in said(operator.audit())
    assert not operator.validate()["valid"]
    stock.server.failures = {"DEPROVISIONING": "A VM is stuck"}
    with pytest.raises(Failed, match="A VM is stuck"):
        operator.destroy()
    stock.server.failures = {}
    operator.destroy()
    assert without_images(stock.box) == before


def test_a_server_that_is_down_or_is_none_gets_a_clear_error(crowded):
    operator = crowded.operator(server_url=crowded.server.url)
    crowded.server.before = lambda _request: Fault.RESET
    assert f"{crowded.server.url} does not answer." in said(operator.validate(worker_count=3))
    assert "listens only on 127.0.0.1" in said(operator.validate(worker_count=3))
    assert operator.site()["changed"]  # The policy needs no server.
    assert "as a OneKS server does" in said(operator.validate(worker_count=3, server_url=crowded.box.url))


def test_ending_vms_passes_the_gate(crowded):
    operator = crowded.operator(server_url=crowded.server.url, kubernetes_version="v1.34.2")
    slip = {"slips": ["The variable oneks_nme is not used."]}
    for attempt in (lambda **more: operator.site(worker_count=1, **more), operator.destroy):
        with pytest.raises(Failed, match="oneks_nme"):
            attempt(**slip)
        for vm in crowded.vms("general"):  # Whichever we would pick, Cluster API may pick the other.
            crowded.box.call("vm.lock", vm.id, 1, False)
            with pytest.raises(Failed, match="is locked"):
                attempt()
            crowded.box.call("vm.unlock", vm.id)
    operator.site(protected=True)
    with pytest.raises(Failed, match="is protected"):
        operator.destroy()
    with pytest.raises(Failed, match="Lower the group's count"):
        operator.destroy(group=["general"], protected=False)
    with pytest.raises(Failed, match="oneks_server_url"):
        operator.destroy(server_url=None, protected=False)
    assert crowded.orders == []


def test_anothers_cluster_shrinks_or_ends_only_where_its_owner_is_named(stock):
    stock.create(user="tenant", general=2)
    operator = stock.operator(server_url=stock.server.url)
    assert "Set oneks_owner to tenant" in said(operator.validate(worker_count=1))
    with pytest.raises(Failed, match="Set oneks_owner to tenant"):
        operator.destroy()
    operator.site(owner="tenant", worker_count=1)
    operator.destroy(owner="tenant")
    assert (stock.box.objects()["documents"], stock.box.vms()) == ([], {})


@pytest.mark.parametrize("claim", ["VM", "seed", "router", "node group"])
def test_a_tenants_documents_do_not_make_an_administrator_delete_what_is_anothers(stock, claim):
    stock.create("team", user="tenant", general=1)
    stock.create("theirs", general=1)
    box, (own, theirs) = stock.box, stock.server.api.clusters.values()
    vm_id, their_dependencies = theirs.groups[1].body["vms"][0], theirs.groups[0].body["dependencies"]
    document, key, change = {
        "VM": (own.groups[1], "GROUP_BODY", {"vms": [str(vm_id)]}),
        "seed": (own.groups[0], "GROUP_BODY", {"dependencies": [{"name": "SeedVM", "id": vm_id}]}),
        "router": (own.groups[0], "GROUP_BODY", {"dependencies": their_dependencies}),
        "node group": (own, "CLUSTER_BODY", {"node_groups": [{"id": theirs.groups[1].id}]}),
    }[claim]
    body = json.loads(read(box, "document.info", document.id).findtext(f"TEMPLATE/{key}")) | change
    text = json.dumps(body).replace("\\n", "").replace('"', '\\"')
    box.call("document.update", document.id, f'{key}="{text}"', 1, user="tenant")
    with pytest.raises(Failed, match=f"name {claim.replace('seed', 'VM')} .* of user oneadmin, which the server would"):
        stock.operator(server_url=stock.server.url).destroy(name="team", owner="tenant")
    assert stock.orders == []


def test_what_we_added_goes_even_after_the_cluster_was_deleted_elsewhere(crowded):
    crowded.operator(deployment=TOGETHER).site()
    crowded.server.call("DELETE", "/clusters/0")
    crowded.server.settle()
    assert {change["kind"] for change in crowded.operator().destroy()["changes"]} == {"record", "vmgroup"}


@pytest.fixture
def repaired(stack, monkeypatch):
    """A release whose server can upgrade a control plane."""
    stock = start_stock(stack, tenant_cloud(version="7.4.1"))
    short_circuit(monkeypatch, stock.box)
    return stock


def test_upgrade_is_refused_where_the_server_always_fails_it(stock):
    stock.create(version="v1.33.7", general=1)
    operator = stock.operator(server_url=stock.server.url, kubernetes_version="v1.34.2")
    for check in (True, False):
        with pytest.raises(Failed, match=r"OpenNebula 7\.4\.0 fails every upgrade of a control plane"):
            operator.upgrade(check=check)
    assert (stock.orders, stock.cluster.body["kubernetes_version"]) == ([], "v1.33.7")
    hints = [item["hint"] for item in operator.validate()["advice"] if item["path"] == "oneks_kubernetes_version"]
    assert ["fails every upgrade" in hint for hint in hints] == [True]


def test_a_cluster_that_is_stuck_in_that_upgrade_is_not_told_to_recover_now(stock):
    stock.create(version="v1.33.7", general=1)
    stock.server.call("POST", "/clusters/0/upgrade", {"kubernetes_version": "v1.34.2"})
    stock.server.settle()
    with pytest.raises(Failed, match=r"(?s)MachineDeployment resource not found.* fails in the same way"):
        stock.operator(server_url=stock.server.url).upgrade()


@pytest.mark.slow
def test_upgrade_waits_for_a_group_that_the_server_has_not_begun_with(repaired):
    repaired.create(version="v1.33.10", general=1)
    repaired.server.is_slow = lambda group: group.is_to_upgrade
    operator = repaired.operator(server_url=repaired.server.url, kubernetes_version="v1.34.2")
    with pytest.raises(Failed, match=r"has yet to upgrade group control_plane and .* group general"):
        operator.upgrade(kubernetes={"ready_timeout": 1})


def test_a_cluster_from_7_2_stays_where_it_runs_though_its_document_says_cluster_0(stock):
    stock.create(general=1)
    stock.cluster.update(deployment={**stock.cluster.body["deployment"], "cluster": {"id": 0}})
    assert stock.operator().audit()["errors"] == []
    operator = stock.creator(workers=[{"name": "general", "count": 2}, {"name": "more", "count": 1}])
    operator.site()
    assert [vm.state for vm in stock.box.vms().values()] == ["RUNNING"] * 7
    assert not operator.site()["changed"]
    assert not operator.rebalance(check=True)["moves"]
    assert "is east (100) for shop" in said(stock.creator(deployment={"cluster": 0}).validate())


def test_the_server_is_not_asked_for_the_unsafe_step_to_etcd_3_6(repaired):
    stock = repaired
    stock.create(version="v1.33.7")
    with pytest.raises(Failed, match=r"Upgrade to v1\.33\.10 first\. The server must offer that"):
        stock.operator(server_url=stock.server.url, kubernetes_version="v1.34.2").upgrade()
    assert stock.orders == []


def test_upgrade_raises_the_version_and_site_does_not(repaired):
    stock = repaired
    stock.create(version="v1.33.10", general=1)
    stock.server.api.families["ControlPlane"]["supported_k8s_versions"] += ["v1.32.1", "v1.35.0"]
    operator = stock.operator(server_url=stock.server.url, kubernetes_version="v1.34.2")
    operator.site()
    cramped = {"scheduling": {"policy": "spread", "hosts": {"include": sorted(stock.hosts("control_plane"))}}}
    for options, words in [
        ({"kubernetes_version": "v1.32.1"}, "one minor version"),
        ({"kubernetes_version": "v1.35.0"}, "one minor version"),
        ({"kubernetes_version": "v1.34.9"}, "does not support"),
        ({"allow_replace": False}, "oneks_allow_replace"),
        ({"control_plane": cramped}, "no host can take one of control_plane"),
    ]:
        with pytest.raises(Failed, match=words):
            operator.upgrade(**options)
    assert operator.upgrade(check=True)["changed"]
    assert stock.orders == []
    result = operator.upgrade()
    assert (result["changed"], result["complete"]) == (True, False)  # Its Nodes are out of reach.
    assert (stock.cluster.body["kubernetes_version"], stock.cluster.body["state"]) == ("v1.34.2", "RUNNING")
    assert not operator.upgrade()["changed"]
