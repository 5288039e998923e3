"""What only the action plugin and the playbooks do for a cluster with guests."""

import json
import subprocess
import threading

import pytest

from sandbox import Fault
from tests.support.ansible import Project
from tests.support.clouds import deployment, named, terminate

pytestmark = pytest.mark.slow


def variables_of(options):
    return {name if name == "deployment" else f"oneks_{name}": value for name, value in options.items()}


def test_backup_and_restore_with_a_manifest_beside_the_inventory(world, tmp_path):
    made = world(kubernetes={"backup_store": {"endpoint": "http://s3.example", "bucket": "backups"}})
    made.operator.site()
    project = Project(tmp_path / "project", made.box)
    project.write("inventory/files/hello.yml", {"apiVersion": "v1", "kind": "ConfigMap"})
    inventory = project.write("inventory/hosts.yml", {"all": {}})
    made.setting(manifests=["files/hello.yml"])
    variables = {**variables_of(made.operator.options), "oneks_backup_file": "~/shop.json"}

    shown = project.playbook("backup", variables, "-i", inventory, "-v")
    terminate(made.box, named(made.box, "shop-control-plane-0"))
    shown += project.playbook("restore", variables, "-i", inventory, "-v")
    assert "Restored the control plane of shop" in shown
    assert json.loads((tmp_path / "shop.json").read_text())["server_token"] not in shown
    assert list(made.guests.root(named(made.box, "shop-control-plane-0")).rglob("manifests/oneks/oneks-hello.yaml"))


def test_progress_reaches_a_pipe_while_the_task_runs(serve, tmp_path):
    box, _operator = serve()
    project, is_read, in_time = Project(tmp_path / "project", box), threading.Event(), []

    def fail_once_and_hold_the_next(call):
        if call.method != "vm.allocate":
            return None
        in_time.append(is_read.wait(20) if in_time else True)
        return Fault.RESET if len(in_time) == 1 else None

    box.before = fail_once_and_hold_the_next
    options = {"provisioner": "none", "deployment": deployment(), "group": "control_plane"}
    project.write(
        "play.yml", [{"hosts": "localhost", "gather_facts": False, "tasks": [{"oneks.cluster.oneks_vm": options}]}]
    )
    project.environment.pop("PYTHONUNBUFFERED", None)
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(
        ["ansible-playbook", "play.yml"], cwd=project.folder, env=project.environment, **pipes
    ) as run:
        for line in run.stdout:
            if b"Planning again" in line:
                is_read.set()
    assert (run.returncode, in_time) == (0, [True, True])
