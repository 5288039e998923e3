"""Jobs in guests whose agents and hosts behave as real ones do."""

import threading
import time
from collections import Counter

import pytest

from plugins.module_utils.cloud.client import Client
from plugins.module_utils.cloud.connection import Connection
from plugins.module_utils.cloud.lookups import read_vms
from plugins.module_utils.errors import Stalled
from plugins.module_utils.kubernetes.guest import Guests, Job
from plugins.module_utils.waiter import Waiter
from tests.support.clouds import cloud
from tests.support.operator import GUEST_SCRIPTS

CONNECTION = {"validate_certs": True, "ca_path": None, "api_timeout": 5}
SCRIPTS = {
    **GUEST_SCRIPTS,
    "greet": "main() { echo hello; }",
    "grow": """main() {
        mkdir -p "$ONEKS_STATE_DIR/download"
        echo began >>"$ONEKS_ROOT/beginnings"
        for _step in $(seq "$ONEKS_STEPS"); do
            head -c "$ONEKS_BYTES" /dev/urandom >>"$ONEKS_STATE_DIR/download/file"
            sleep 0.1
        done
    }""",
}


class Bench:
    """Bare VMs on the first host."""

    def __init__(self, made, count):
        self.box, self.played, self.progress = made.box, made.guests, []
        client = Client(Connection.from_options({**made.operator.connection, **CONNECTION}))
        ids = [self.box.call("vm.allocate", f"NAME=vm-{n} CPU=0.1 MEMORY=128", True) for n in range(count)]
        for vm_id in ids:
            self.box.call("vm.deploy", vm_id, 0, False, -1)
        self.box.settle()
        self.vms = [vm for _id, vm in sorted(read_vms(client, ids).items())]
        self.guests = Guests(client, Waiter(5, self.progress.append), SCRIPTS)

    def greet(self, seconds=5):
        return self.guests.run([Job(self.vms[0], "is greeting", "greet")], seconds)[0].text

    def lose_results(self, stack):
        """Of each command from now on, until the event is set."""
        repaired = threading.Event()
        stack.callback(repaired.set)

        def guest(*arguments):
            repaired.wait()
            return self.played(*arguments)

        self.box.guest = guest
        return repaired


@pytest.fixture
def bench(world):
    return lambda count=1, spec=None, **options: Bench(world(spec, **options), count)


@pytest.mark.slow
def test_long_work_is_awaited_while_it_grows_and_is_started_once(bench, monkeypatch):
    made = bench()
    monkeypatch.setattr("plugins.module_utils.kubernetes.guest.USUAL_SECONDS", 0.5)
    job = Job(made.vms[0], "is growing", "grow", {"STEPS": 15, "BYTES": 9000}, is_long=True)
    assert made.guests.run([job], 0.8)[0].succeeded
    assert (made.played.root(job.vm) / "beginnings").read_text() == "began\n"


def test_long_work_that_does_not_grow_stalls(bench):
    made = bench()
    job = Job(made.vms[0], "is growing", "grow", {"STEPS": 15, "BYTES": 0}, is_long=True)
    with pytest.raises(Stalled, match="kB so far"):
        made.guests.run([job], 0.4)


def test_the_outputs_of_one_host_stay_under_its_limit(bench):
    made = bench(6)
    sizes, lock = Counter(), threading.Lock()

    def guest(*arguments):
        result = made.played(*arguments)
        with lock:
            sizes["pending"] += len(result.stdout)
            sizes["most"] = max(sizes["most"], sizes["pending"])
        time.sleep(0.05)
        with lock:
            sizes["pending"] -= len(result.stdout)
        return result

    made.box.guest = guest
    jobs = [Job(vm, "is greeting", "greet", {"TEXT": "x" * 10_000}, has_secret_values=True) for vm in made.vms]
    assert [output.text for output in made.guests.run(jobs, 5)] == ["hello\n"] * 6
    assert 13_000 < sizes["most"] < 40_000


def test_the_error_of_an_early_command_is_cleared_and_no_other(bench):
    made = bench()
    (record,) = made.box.vms().values()
    answers = iter([False, False])
    made.box.guest = lambda *arguments: made.played(*arguments) if next(answers, True) else None
    assert made.greet() == "hello\n"
    assert record.user_template["ERROR"] == ""
    record.user_template["ERROR"] = "Fri Dec 25 10:00:00 2026: MIGRATE: it failed"
    made.greet()
    assert "MIGRATE" in record.user_template["ERROR"]


@pytest.mark.slow
def test_a_stall_on_a_qemu_host_names_the_missing_probe(bench, stack):
    made = bench(spec=cloud([{"attributes": {"IM_MAD": "qemu"}}]))
    made.lose_results(stack)
    with pytest.raises(Stalled, match=r"east-1 has not returned.*monitor driver is qemu.*qemu-probes\.d"):
        made.greet(0.3)


def test_a_command_that_is_pending_in_another_vm_is_named(bench, stack, monkeypatch):
    made = bench(2)
    monkeypatch.setattr("plugins.module_utils.kubernetes.guest.USUAL_SECONDS", 0.1)
    made.lose_results(stack)
    made.box.call("vm.exec", made.vms[1].id, "/bin/true", "")
    with pytest.raises(Stalled, match=r"pending in vm-1 \(1\).*`onevm exec-cancel 1`") as stall:
        made.greet(0.5)
    assert "qemu" not in str(stall.value)
    assert len([line for line in made.progress if "exec-cancel" in line]) == 1
