"""States, history records and recovery. The expected values are what a real 7.4.0 front end showed."""

import pytest

from sandbox import Refused
from tests.support.small_cloud import read, run, sandbox, submit

FAILURE, SUCCESS, RETRY, DELETE, RECREATE, DELETE_DB = range(6)
ON_FIRST_HOST = 'SCHED_REQUIREMENTS="ID = 0"'


@pytest.fixture
def box():
    with sandbox() as served:
        yield served


@pytest.fixture
def vm(box):
    return run(box, ON_FIRST_HOST, user="tenant")


def act(box, vm, *actions):
    for action in actions:
        box.call("vm.action", action, vm.id)
        box.settle()


def migrate(box, vm, live=False):
    box.call("vm.migrate", vm.id, 1, live, False, -1)
    box.settle()


def recover(box, vm, operation):
    box.call("vm.recover", vm.id, operation)
    box.settle()


def records(box, vm):
    """Of each history record: its host, its action, and the times that are set."""
    return [
        (
            int(record.findtext("HID")),
            int(record.findtext("ACTION")),
            " ".join(tag for tag in ("STIME", "ETIME", "RSTIME", "RETIME") if record.findtext(tag) != "0"),
        )
        for record in read(box, "vm.info", vm.id).iter("HISTORY")
    ]


def hosts_with(box, vm):
    hosts = read(box, "hostpool.info")
    return sorted(int(host.findtext("ID")) for host in hosts if host.find(f"VMS[ID='{vm.id}']") is not None)


OPEN, STOPPED, CLOSED = "STIME RSTIME", "STIME RSTIME RETIME", "STIME ETIME RSTIME RETIME"


def test_a_migration_is_answered_with_a_new_record_and_the_old_state(box, vm):
    box.silence("MIGRATE")
    box.call("vm.migrate", vm.id, 1, True, False, -1)
    assert (vm.state, records(box, vm), hosts_with(box, vm)) == ("RUNNING", [(0, 0, OPEN), (1, 0, "")], [0])
    box.settle()
    assert (vm.state, hosts_with(box, vm)) == ("MIGRATE", [0, 1])
    recover(box, vm, SUCCESS)
    assert (vm.state, records(box, vm), hosts_with(box, vm)) == ("RUNNING", [(0, 2, CLOSED), (1, 0, OPEN)], [1])


def test_a_pool_shows_the_last_record_and_a_short_one_no_times(box, vm):
    migrate(box, vm, live=True)
    for extended in (True, False):
        (record,) = read(box, "vmpool.infoset", str(vm.id), extended).iter("HISTORY")
        assert (record.findtext("SEQ"), record.find("RSTIME") is not None) == ("1", extended)


def test_a_failed_live_migration_leaves_the_vm_running_where_it_was(box, vm):
    box.break_migration()
    migrate(box, vm, live=True)
    assert (vm.state, hosts_with(box, vm)) == ("RUNNING", [0])
    assert records(box, vm) == [(0, 2, CLOSED), (1, 0, "STIME ETIME"), (0, 0, OPEN)]
    assert "MIGRATE" in vm.user_template["ERROR"]
    box.repair()
    migrate(box, vm, live=True)
    assert (vm.host_id, "ERROR" in vm.user_template) == (1, True)


@pytest.mark.parametrize(("operation", "host"), [(FAILURE, 0), (RETRY, 1), (SUCCESS, 1)])
@pytest.mark.parametrize(
    ("actions", "failure", "state"),
    [
        ([], "PROLOG_MIGRATE_FAILURE", "RUNNING"),
        (["poweroff"], "PROLOG_MIGRATE_POWEROFF_FAILURE", "POWEROFF"),
        (["suspend"], "PROLOG_MIGRATE_SUSPEND_FAILURE", "SUSPENDED"),
    ],
)
def test_a_failed_copy_waits_on_the_new_host_for_a_recovery(box, vm, actions, failure, state, operation, host):
    act(box, vm, *actions)
    box.break_copy()
    migrate(box, vm)
    left, reached = records(box, vm)
    assert (vm.state, left[2], reached, hosts_with(box, vm)) == (failure, CLOSED, (1, 1, "STIME"), [1])
    box.repair()
    recover(box, vm, operation)
    assert (vm.state, vm.host_id, hosts_with(box, vm)) == (state, host, [host])


def test_only_the_deploy_id_and_earlier_records_tell_a_first_boot_failure_from_a_later_one(box, vm):
    box.fail_host(0)
    box.break_boot(1)
    migrate(box, vm)
    fresh = run(box)
    assert (vm.state, fresh.state) == ("BOOT_FAILURE", "BOOT_FAILURE")
    assert (records(box, vm), records(box, fresh)) == ([(0, 1, CLOSED), (1, 1, STOPPED)], [(1, 0, STOPPED)])
    assert [read(box, "vm.info", one.id).findtext("DEPLOY_ID") for one in (vm, fresh)] == [f"one-{vm.id}", ""]
    act(box, vm, "terminate")
    act(box, fresh, "terminate")
    assert [one.has_run for one in box.ended().values()] == [True, False]


@pytest.mark.parametrize(("action", "state", "code"), [("poweroff", "POWEROFF", 19), ("suspend", "SUSPENDED", 10)])
def test_a_resume_begins_a_record(box, vm, action, state, code):
    act(box, vm, action)
    assert (vm.state, records(box, vm)) == (state, [(0, code, STOPPED)])
    act(box, vm, "resume", "reboot")
    assert (vm.state, records(box, vm)) == ("RUNNING", [(0, code, CLOSED), (0, 0, OPEN)])


def test_a_stopped_vm_frees_its_host(box, vm):
    act(box, vm, "stop")
    assert (vm.state, records(box, vm), hosts_with(box, vm)) == ("STOPPED", [(0, 9, CLOSED)], [])
    box.break_boot(0)
    act(box, vm, "resume")
    assert vm.state == "BOOT_STOPPED_FAILURE"


def test_a_command_begins_a_record(box, vm):
    box.call("vm.exec", vm.id, "true", "")
    assert records(box, vm) == [(0, 61, CLOSED), (0, 0, OPEN)]


def stuck_in(box, state):
    box.silence(state)
    vm = run(box, ON_FIRST_HOST, user="tenant")
    if state == "MIGRATE":
        migrate(box, vm, live=True)
    elif state == "HOTPLUG":
        box.call("vm.exec", vm.id, "true", "")
    elif vm.state == "RUNNING":
        act(box, vm, *(["poweroff", "resume"] if state == "BOOT_POWEROFF" else ["terminate"]))
    box.silence()
    box.settle()
    assert vm.state == state
    return vm


# What failure, success and retry lead to.
RECOVERIES = {
    "PROLOG": ("PROLOG_FAILURE", "RUNNING", "RUNNING"),
    "BOOT": ("BOOT_FAILURE", "RUNNING", "RUNNING"),
    "BOOT_POWEROFF": ("POWEROFF", "RUNNING", "RUNNING"),
    "MIGRATE": ("RUNNING", "RUNNING", "RUNNING"),
    "SHUTDOWN": ("RUNNING", "DONE", "DONE"),
    "EPILOG": ("EPILOG_FAILURE", "DONE", "DONE"),
    "HOTPLUG": ("RUNNING", "RUNNING", "HOTPLUG"),
}


@pytest.mark.parametrize("operation", [FAILURE, SUCCESS, RETRY, DELETE, DELETE_DB])
@pytest.mark.parametrize("state", RECOVERIES)
def test_only_an_administrators_recovery_ends_a_silence(box, state, operation):
    vm = stuck_in(box, state)
    with pytest.raises(Refused, match=f"Could not terminate VM {vm.id}, wrong state {state}"):
        box.call("vm.action", "terminate", vm.id)
    with pytest.raises(Refused, match="Not authorized to perform ADMIN VM"):
        box.call("vm.recover", vm.id, operation, user="tenant")
    recover(box, vm, operation)
    assert vm.state == (RECOVERIES[state][operation] if operation <= RETRY else "DONE")
    assert hosts_with(box, vm) == ([] if vm.state == "DONE" else [vm.host_id])


def test_a_boot_that_is_only_assumed_leaves_no_deploy_id(box):
    vm = stuck_in(box, "BOOT")
    recover(box, vm, SUCCESS)
    assert (vm.has_run, read(box, "vm.info", vm.id).findtext("DEPLOY_ID")) == (True, "")


def test_a_hard_terminate_overrides_a_shutdown_and_nothing_else(box):
    shutting_down, booting = stuck_in(box, "SHUTDOWN"), stuck_in(box, "BOOT")
    act(box, shutting_down, "terminate-hard")
    with pytest.raises(Refused, match="wrong state BOOT"):
        act(box, booting, "terminate-hard")
    assert list(box.ended()) == [shutting_down.id]


def test_a_vm_that_is_not_active_can_be_deleted_but_not_retried(box):
    held = submit(box, hold=True)
    with pytest.raises(Refused, match="wrong state HOLD"):
        recover(box, held, RETRY)
    recover(box, held, DELETE)
    assert held.state == "DONE"


def test_only_a_passing_state_can_be_silenced(box):
    with pytest.raises(ValueError, match="Not a passing state: RUNNING"):
        box.silence("RUNNING")
