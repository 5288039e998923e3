"""Placement, quotas, states and hooks, on a small cloud of the tests' own."""

import base64
import threading

import pytest

from sandbox import GuestResult, Refused
from tests.support.small_cloud import datastore, host, read, run, sandbox, submit


def ids(box, method, *args, user="oneadmin"):
    return [int(node.findtext("ID")) for node in read(box, method, *args, user=user)]


def message(vm):
    return vm.user_template.text("SCHED_MESSAGE")


@pytest.mark.parametrize("step", [0, 0.001])
def test_the_clock_runs_a_vm_unaided(step):
    with sandbox(step) as box:
        running = threading.Event()
        box.on_running = lambda vm: running.set()
        vm = submit(box)
        assert running.wait(30)
        assert (vm.state, vm.cluster_id, vm.datastore_id) == ("RUNNING", 100, 100)


def test_a_vm_that_fits_nowhere_says_why_and_runs_once_there_is_room():
    with sandbox(hosts=[host(0)]) as box:
        first, second = run(box, cpu=3), run(box, cpu=3)
        assert message(second).endswith("[HOST] Not enough CPU on hosts: 0")
        box.call("vm.action", "terminate", first.id)
        box.settle()
        assert (second.state, message(second)) == ("RUNNING", "")


def test_the_dispatch_limit_leaves_a_message_that_passes():
    with sandbox(hosts=[host(0)]) as box:
        submit(box)
        second = submit(box)
        with box._clock.lock:  # Exactly one round.
            box._clock._steps.popleft()[1]()
        assert message(second).endswith("[HOST] Dispatch limit reached on hosts: 0")
        box.settle()
        assert (second.state, message(second)) == ("RUNNING", "")


def test_a_paused_scheduler_leaves_no_message():
    with sandbox() as box:
        box.pause_scheduler()
        vm = run(box)
        assert (vm.state, message(vm)) == ("PENDING", "")
        box.resume_scheduler()
        box.settle()
        assert vm.state == "RUNNING"


def test_a_failed_boot_gives_a_reason_and_terminating_frees_everything():
    with sandbox(hosts=[host(0)]) as box:
        box.break_boot(0)
        before = box.call("hostpool.info"), box.call("datastorepool.info"), box.call("imagepool.info", -2, -1, -1)
        vm = run(box)
        shown = read(box, "vm.info", vm.id)
        assert (vm.state, shown.findtext("LCM_STATE")) == ("BOOT_FAILURE", "36")
        assert "kvm0" in shown.findtext("USER_TEMPLATE/ERROR")
        assert read(box, "host.info", 0).findtext("HOST_SHARE/CPU_USAGE") == "100"
        box.call("vm.action", "terminate-hard", vm.id)
        after = box.call("hostpool.info"), box.call("datastorepool.info"), box.call("imagepool.info", -2, -1, -1)
        assert after == before
        assert read(box, "vn.info", 0).findtext("USED_LEASES") == "0"


def test_a_failed_host_loses_its_vms_until_it_recovers():
    with sandbox(hosts=[host(0)]) as box:
        vm = run(box)
        box.fail_host(0)
        assert (vm.state, read(box, "host.info", 0).findtext("STATE")) == ("UNKNOWN", "3")
        box.recover_host(0)
        assert (vm.state, read(box, "host.info", 0).findtext("STATE")) == ("RUNNING", "2")


def test_undeploying_frees_the_host_and_resuming_schedules_again():
    with sandbox(hosts=[host(0)]) as box:
        vm = run(box)
        box.call("vm.action", "undeploy", vm.id)
        box.settle()
        assert (vm.state, read(box, "host.info", 0).findtext("HOST_SHARE/CPU_USAGE")) == ("UNDEPLOYED", "0")
        box.call("vm.action", "resume", vm.id)
        box.settle()
        assert vm.state == "RUNNING"


def test_anti_affined_vms_take_a_host_each():
    with sandbox() as box:
        box.call("vmgroup.allocate", "NAME=g ROLE=[NAME=a, POLICY=ANTI_AFFINED]")
        vms = [submit(box, "VMGROUP=[VMGROUP_ID=0, ROLE=a]") for _ in range(3)]
        box.settle()
        assert {vm.host_id for vm in vms} == {0, 1, None}
        assert "affinity" in message(vms[2])


def test_affined_vms_that_are_pending_together_are_sized_together():
    with sandbox(hosts=[host(0, cpu=8), host(1)]) as box:
        box.call("vmgroup.allocate", "NAME=g ROLE=[NAME=a, POLICY=AFFINED]")
        vms = [submit(box, "VMGROUP=[VMGROUP_ID=0, ROLE=a]", cpu=2) for _ in range(3)]
        box.settle()
        assert [vm.host_id for vm in vms] == [0, 0, 0]


def test_a_running_vm_cannot_join_a_role_whose_rule_it_breaks():
    with sandbox(hosts=[host(0)]) as box:
        box.call("vmgroup.allocate", "NAME=g ROLE=[NAME=a, POLICY=ANTI_AFFINED]")
        box.call("vm.vmgroupadd", run(box).id, 0, "a")
        with pytest.raises(Refused) as refusal:
            box.call("vm.vmgroupadd", run(box).id, 0, "a")
        assert refusal.value.code == 2048


def test_pci_devices_go_to_the_first_request_that_matches():
    with sandbox(hosts=[host(0, pci=["10de:20b5:0302", "10de:1eb8:0302"])]) as box:
        assert run(box, "PCI=[VENDOR=10de]").state == "RUNNING"
        assert "PCI" in message(run(box, "PCI=[DEVICE=20b5]"))


def test_pinned_vms_take_cores_and_pages_of_pinned_hosts():
    pinned = host(1, cpu=16, numa={"nodes": 2, "cores": 2, "hugepages": 512}, attributes={"PIN_POLICY": "PINNED"})
    with sandbox(hosts=[host(0), pinned]) as box:
        vms = [run(box, "VCPU=2 TOPOLOGY=[PIN_POLICY=CORE, HUGEPAGE_SIZE=2]") for _ in range(3)]
        assert [vm.host_id for vm in [*vms, run(box)]] == [1, 1, None, 0]
        assert "NUMA" in message(vms[2])
        assert [node.text for node in read(box, "host.info", 1).findall(".//HUGEPAGE/USAGE")] == ["512", "512"]


@pytest.mark.parametrize(
    "limits",
    [{"free": 1500}, {"attributes": {"LIMIT_MB": 101500}}, {"driver": "ssh"}],
    ids=["free", "limit", "on-the-host"],
)
def test_a_system_datastore_fills_up(limits):
    stores = [datastore(100, "system", **limits), datastore(101, "image")]
    with sandbox(hosts=[host(0, disk=1500)], datastores=stores) as box:
        assert run(box).state == "RUNNING"
        assert "[DS] Not enough capacity on datastores: 100" in message(run(box))


def test_an_image_datastore_limits_the_system_datastores():
    images = datastore(101, "image", attributes={"COMPATIBLE_SYS_DS": "100"})
    with sandbox(datastores=[datastore(100, "system", free=5000), images, datastore(102, "system")]) as box:
        assert run(box).datastore_id == 100
        assert "No system datastore meets" in message(run(box, 'SCHED_DS_REQUIREMENTS="ID = 102"'))


@pytest.mark.parametrize("kind", ["quota", "group_quota", "default_quota"])
@pytest.mark.parametrize("limit", [{"VM": {"RUNNING_MEMORY": 1024}}, {"NETWORK": {"ID": 0, "LEASES": 1}}])
def test_quotas_are_charged_on_hold_and_refunded(kind, limit):
    with sandbox(tenant={kind: limit}) as box:
        vm = submit(box, user="tenant", hold=True)
        with pytest.raises(Refused, match="limit of") as refusal:
            submit(box, user="tenant")
        assert refusal.value.code == 512
        assert read(box, "user.info", -1, user="tenant").findtext("VM_QUOTA/VM/MEMORY_USED") == "1024"
        box.call("vm.action", "terminate", vm.id)
        assert run(box, user="tenant").state == "RUNNING"


def test_a_cluster_quota_is_charged_at_deploy():
    with sandbox(tenant={"quota": {"VM": {"CLUSTER_IDS": "100", "VMS": 1}}}) as box:
        first, second = run(box, user="tenant"), run(box, user="tenant")
        assert (first.state, second.state, message(second)) == ("RUNNING", "PENDING", "")
        with pytest.raises(Refused, match="VMS quota"):
            box.call("vm.deploy", second.id, 0, True, -1, "")


def test_chown_moves_a_vm_between_owner_filters_and_quotas():
    with sandbox(tenant={"quota": {"VM": {"VMS": 1}}}) as box:
        given, kept = submit(box), submit(box)
        box.call("vm.chown", given.id, 2, 1)
        with pytest.raises(Refused, match="VMS quota"):
            box.call("vm.chown", kept.id, 2, 1)
        assert ids(box, "vmpool.infoextended", -3, -1, -1, -1) == [kept.id]
        assert ids(box, "vmpool.infoextended", 2, -1, -1, -1) == [given.id]
        assert ids(box, "vmpool.infoextended", -2, -1, -1, -1, user="tenant") == [given.id]


def test_restricted_attributes_may_come_from_an_administrators_template():
    pinned = {"id": 0, "name": "pinned", "image": 0, "attributes": {"TOPOLOGY": {"PIN_POLICY": "CORE"}}}
    with sandbox(templates=[pinned]) as box:
        vm_id = box.call("template.instantiate", 0, "mine", True, "MEMORY=512", False, user="tenant")
        assert box.vms()[vm_id].pinned
        with pytest.raises(Refused, match="restricted"):
            box.call("template.instantiate", 0, "", True, "TOPOLOGY=[PIN_POLICY=THREAD]", False, user="tenant")


def test_a_router_takes_a_fixed_address_unless_it_is_held():
    request = "NAME=r NIC=[NETWORK_ID=0, FLOATING_IP=YES, IP=10.0.0.5]"
    with sandbox() as box:
        box.call("vn.hold", 0, "LEASES=[IP=10.0.0.5]")
        with pytest.raises(Refused, match="Cannot get IP/MAC lease"):
            box.call("vrouter.allocate", request)
        box.call("vn.release", 0, "LEASES=[IP=10.0.0.5]")
        router = box.call("vrouter.allocate", request)
        assert read(box, "vrouter.info", router).findtext("TEMPLATE/NIC/VROUTER_IP") == "10.0.0.5"
        assert box.objects()["vrouters"] == ["r"]


def test_a_reservation_takes_addresses_from_its_parent_until_it_is_deleted():
    with sandbox() as box:
        reservation = box.call("vn.reserve", 0, "NAME=part SIZE=8")
        with pytest.raises(Refused, match="Cannot get IP/MAC lease"):
            submit(box)
        box.call("vn.delete", reservation)
        assert submit(box).state == "PENDING"


def test_an_import_is_locked_and_then_ready_or_failed():
    with sandbox(marketapps=[{"name": "Alpine", "size": 256}]) as box:
        box.break_download("gone")
        images = [box.call("image.allocate", text, 101) for text in ("NAME=a FROM_APP=0", "NAME=b PATH=/gone.img")]
        assert [read(box, "image.info", image).findtext("STATE") for image in images] == ["4", "4"]
        box.settle()
        good, bad = (read(box, "image.info", image) for image in images)
        assert (good.findtext("STATE"), good.findtext("SIZE"), bad.findtext("STATE")) == ("1", "256", "5")
        assert "download failed" in bad.findtext("TEMPLATE/ERROR")


def test_the_guest_hook_answers_commands():
    with sandbox() as box:
        vm = run(box)

        def execute(command):
            box.call("vm.exec", vm.id, command, base64.b64encode(b"input").decode())
            box.settle()
            return {node.tag: node.text for node in read(box, "vm.info", vm.id).find("TEMPLATE/QEMU_GA_EXEC")}

        assert execute("true")["RETURN_CODE"] == "0"
        box.guest = lambda _vm, command, stdin: GuestResult(3, stdin.upper(), b"") if command == "cat" else None
        result = execute("cat")
        assert (result["STATUS"], result["RETURN_CODE"], base64.b64decode(result["STDOUT"])) == ("DONE", "3", b"INPUT")
        assert execute("early")["STATUS"] == "ERROR"


def test_a_hook_may_call_the_sandbox_and_its_exception_reaches_the_test():
    def hook(vm):
        box.call("vm.update", vm.id, "READY=YES", 1)
        raise LookupError("from the hook")

    with pytest.raises(LookupError, match="from the hook"), sandbox() as box:
        box.on_running = hook
        vm = run(box)
    assert vm.user_template["READY"] == "YES"


@pytest.mark.parametrize(("version", "method"), [("7.0.1", "vm.exec"), ("7.2.0", "vm.vmgroupdel")])
def test_an_older_release_lacks_newer_calls(version, method):
    with sandbox(version=version) as box, pytest.raises(Refused) as refusal:
        box.call(method, 0)
    assert refusal.value.code == -506


def test_a_token_needs_onegate():
    with sandbox(onegate=False) as box, pytest.raises(Refused, match="OneGate"):
        submit(box, "CONTEXT=[TOKEN=YES]")


def test_an_image_has_its_owners_user_and_group():
    image = {"id": 0, "name": "linux", "datastore": 101, "path": "/linux.qcow2", "owner": "tenant"}
    with sandbox(images=[image]) as box:
        shown = read(box, "imagepool.info", -2, -1, -1).find("IMAGE")
        assert [shown.findtext(tag) for tag in ("UID", "UNAME", "GID", "GNAME")] == ["2", "tenant", "1", "users"]


def test_a_vm_is_renamed_and_its_user_template_merged_or_replaced():
    with sandbox() as box:
        vm = run(box, "TAG=ours")
        box.call("vm.rename", vm.id, "other")
        box.call("vm.update", vm.id, "NOTE=a", 1)
        assert (read(box, "vm.info", vm.id).findtext("NAME"), vm.user_template) == (
            "other",
            {"TAG": "ours", "NOTE": "a"},
        )
        box.call("vm.update", vm.id, "NOTE=b", 0)
        assert [node.tag for node in read(box, "vm.info", vm.id).find("USER_TEMPLATE")] == ["NOTE"]


@pytest.mark.parametrize(("level", "shown"), [(1, "1"), (2, "2"), (4, "1")])
def test_a_lock_stops_the_owner_and_the_administrator(level, shown):
    with sandbox() as box:
        vm = run(box, user="tenant")
        box.call("vm.lock", vm.id, level, False)
        assert read(box, "vm.info", vm.id, user="tenant").findtext("LOCK/LOCKED") == shown
        assert read(box, "vmpool.info", -2, -1, -1, -1).findtext("VM/LOCK/LOCKED") == shown
        for user, reason in {"tenant": "Not authorized to perform MANAGE VM", "oneadmin": "VM is locked"}.items():
            with pytest.raises(Refused, match=reason):
                box.call("vm.action", "terminate", vm.id, user=user)
        with pytest.raises(Refused, match="owned by another user"):
            box.call("vm.unlock", vm.id, user="tenant")
        with pytest.raises(Refused, match="Error trying to lock"):
            box.call("vm.lock", vm.id, 3, False, user="tenant")
        box.call("vm.unlock", vm.id)
        box.call("vm.action", "terminate", vm.id, user="tenant")


def test_a_lock_of_level_admin_stops_only_what_needs_that_right():
    with sandbox() as box:
        vm = run(box)
        box.call("vm.lock", vm.id, 3, False)
        assert read(box, "vm.info", vm.id).findtext("LOCK/LOCKED") == "3"
        with pytest.raises(Refused, match="VM is locked"):
            box.call("vm.recover", vm.id, 3)
        box.call("vm.action", "poweroff", vm.id)
