"""The reference cases: against what a real front end replied, and deployed on the sandbox."""

import json
import xml.etree.ElementTree as ET

import pytest

from plugins.module_utils.cloud.hosts import Cluster, Host
from plugins.module_utils.placement.expressions.rank import parse_rank
from plugins.module_utils.placement.expressions.requirement import parse_requirement
from plugins.module_utils.placement.expressions.tokens import ExpressionError
from sandbox import Sandbox
from tests.support.operator import Operator, as_options
from tests.support.shared import CASES, SHARED, load, needs_shared, replay_module

pytestmark = needs_shared
each_case = pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)


def assert_expected(result, expect):
    assert result["valid"] == expect["valid"], result["msg"]
    assert not result["undecided"]
    checks = {error["check"] for error in result["errors"]}
    for wanted in expect.get("checks", []):
        assert checks & set(wanted.split("|")), result["msg"]
    text = " ".join(f"{error['message']} {error['hint']} {error['path']}" for error in result["errors"]).lower()
    for mention in expect.get("mentions", []):
        assert str(mention).lower() in text
    assert result["not_checked"] or not expect.get("skips_checks")


@each_case
def test_the_verdict_on_recorded_replies(path):
    case, replay = load(path), replay_module()
    with replay.Replay(replay.load(path.parent / "replies" / f"{path.stem}.json.gz")) as server:
        result = Operator(server.url, case["user"], "any", **as_options(case["variables"])).validate(explain=True)
    assert_expected(result, case["expect"])
    assert len(server.calls) <= 20


@each_case
@pytest.mark.slow
def test_a_valid_case_deploys_as_planned_and_no_other_creates_anything(path):
    case = load(path)
    with Sandbox(case["cloud"], step=0.0005) as box:
        operator = Operator(box.url, case["user"], box.password, **as_options(case["variables"]), provisioner="none")
        before, verdict = box.objects(), operator.validate()
        assert_expected(verdict, case["expect"])
        if verdict["valid"]:
            operator.site()
            placed = {vm.name: vm for vm in box.vms().values()}
            for planned in (vm for vm in verdict["plan"]["vms"] if vm["group"] != "seed"):
                assert placed[planned["name"]].state == "RUNNING"
                assert planned["host_id"] in (None, placed[planned["name"]].host_id)
            assert not operator.site()["changed"]
            operator.destroy()
        assert {**box.objects(), "images": None} == {**before, "images": None}


def recorded_hosts():
    pools = json.loads((SHARED / "recordings/expressions-pools.json").read_text())
    clusters = {cluster.id: cluster for cluster in map(Cluster.read, ET.fromstring(pools["clusterpool.info"]))}
    hosts = (Host.read(element, clusters, dict) for element in ET.fromstring(pools["hostpool.info"]))
    return sorted((host for host in hosts if host.cluster_id == 100), key=lambda host: host.id)


def test_requirements_accept_the_hosts_that_the_real_scheduler_did():
    hosts = recorded_hosts()
    for item in load(SHARED / "recordings/expressions.yml")["requirements"]:
        if "error" in item:
            with pytest.raises(ExpressionError):
                parse_requirement(item["expression"])
        else:
            matches = parse_requirement(item["expression"]).matches
            assert [host.id for host in hosts if matches(host)] == item["hosts"], item


def test_ranks_put_first_the_host_that_the_real_scheduler_did():
    hosts = recorded_hosts()
    for item in load(SHARED / "recordings/expressions.yml")["ranks"]:
        values = {host.id: parse_rank(item["expression"])(host) for host in hosts}
        assert values[item["first"]] == max(values.values()), item
