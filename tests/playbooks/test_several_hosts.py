"""A play in which each host stands for a deployment."""

import json

import pytest

from tests.support.ansible import Project
from tests.support.clouds import cloud, deployment, ours, workers

pytestmark = pytest.mark.slow

# Each deployment takes 8 CPUs and 3 private addresses.
VARIABLES = {
    "deployment": deployment(policy="pack"),
    "oneks_name": "{{ inventory_hostname }}",
    "oneks_provisioner": "none",
    "oneks_seed": {"enabled": False},
    "oneks_router": {"enabled": False},
    "oneks_control_plane": {"cpu": 2},
    "oneks_workers": [workers(2, cpu=3)],
}


def run(box, tmp_path, playbook, *, user="oneadmin", status=0):
    project = Project(tmp_path, box, user)
    project.environment["ANSIBLE_SHOW_CUSTOM_STATS"] = "true"
    inventory = project.write("hosts.yml", {"fleet": {"hosts": {"a": None, "b": None}, "vars": VARIABLES}})
    said = project.playbook(playbook, {"oneks_hosts": "fleet"}, "-i", inventory, status=status)
    return json.JSONDecoder().raw_decode(said.partition("RUN: ")[2])[0]


@pytest.mark.parametrize(
    ("spec", "user", "check"),
    [
        (cloud([{"cpu": 12}]), "oneadmin", "hosts"),
        (cloud(networks={1: {"size": 5}}), "oneadmin", "network"),
        (cloud(tenant={"quota": {"VM": {"VMS": 5}}}), "tenant", "quota"),
    ],
)
def test_two_that_fit_only_alone_leave_nothing_half_built(serve, tmp_path, spec, user, check):
    box, _operator = serve(spec)
    stats = run(box, tmp_path, "site", user=user, status=2)
    assert {host: verdict["valid"] for host, verdict in stats["oneks_verdicts"].items()} == {"a": True, "b": False}
    (error,) = stats["oneks_verdicts"]["b"]["errors"]
    assert error["check"] == check
    assert error["message"].startswith("It fits alone, but not beside a of the same play")
    assert sorted(vm.name for vm in ours(box)) == ["a-control-plane-0", "a-general-0", "a-general-1"]
    assert stats.keys() >= {"oneks_verdict", "oneks_plan", "oneks_plans"}


def test_two_that_just_fit_together_are_built_where_they_were_proved(serve, tmp_path):
    """Left to themselves, both would pack their server onto the first host, and a worker would find no room."""
    box, _operator = serve(cloud([{"cpu": 8}, {"cpu": 8}]))
    plans = run(box, tmp_path, "site")["oneks_plans"]
    planned = {vm["name"]: vm["host_id"] for plan in plans.values() for vm in plan["vms"]}
    assert len(planned) == 6
    assert {vm.name: vm.host_id for vm in ours(box)} == planned
