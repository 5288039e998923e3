"""With its owner's consent, a node that stays not Ready is rebooted once, and then replaced."""

import time

import pytest

from plugins.module_utils.kubernetes.api import Api
from tests.support.clouds import named, workers, writes

NODE = "shop-general-0"


@pytest.fixture
def later(monkeypatch):
    """Lets more than the default of `heal.after` go by."""

    def skip():
        now = time.time
        monkeypatch.setattr(time, "time", lambda: now() + 302)

    return skip


@pytest.fixture
def sick(built_world):
    def start(heal=None, **keys):
        world = built_world(workers=[workers(2, **keys)], kubernetes={"heal": {"at_most": 1}} if heal is None else {})
        world.kubernetes.set_ready(NODE, False)
        world.box.calls.clear()
        return world

    return start


def treatments(world):
    changes = world.operator.maintain()["changes"]
    return [change["action"] for change in changes if change["action"] in ("reboot", "replace")]


@pytest.mark.slow
def test_it_waits_reboots_waits_and_replaces(sick, later):
    world = sick()
    old = named(world.box, NODE)
    assert "It is rebooted if that lasts" in world.operator.maintain()["msg"]
    assert not writes(world.box)
    later()
    assert (treatments(world), treatments(world)) == (["reboot"], [])
    later()
    assert treatments(world) == ["replace"]
    assert old.state == "DONE"
    assert world.operator.audit()["compliant"]


def test_a_node_that_the_reboot_has_cured_is_not_replaced_when_it_falls_sick_again(sick, later):
    world = sick()
    later()
    assert treatments(world) == ["reboot"]
    world.kubernetes.set_ready(NODE, True)
    assert treatments(world) == []
    world.kubernetes.set_ready(NODE, False)
    later()
    assert treatments(world) == ["reboot"]


@pytest.mark.slow
def test_nothing_is_healed_without_consent(sick, later):
    world = sick(heal=False)
    later()
    assert treatments(world) == []


def test_the_consent_ends_once_site_runs_without_it(sick, later):
    world = sick()
    del world.operator.options["kubernetes"]["heal"]
    world.operator.site()
    later()
    assert treatments(world) == []


def test_nothing_is_healed_while_too_many_are_sick(sick, later):
    world = sick()
    world.kubernetes.set_ready("shop-general-1", False)
    later()
    assert "more than the 1 of oneks_kubernetes.heal.at_most" in world.operator.maintain()["msg"]
    assert not writes(world.box)


def test_nothing_is_healed_while_the_api_is_silent(sick, later, monkeypatch):
    world = sick()
    later()
    monkeypatch.setattr(Api, "accepts_us", lambda _api: False)
    result = world.operator.maintain()
    assert (result["failed"], result["changes"]) == (True, [])
    assert "Kubernetes does not answer, so no node is healed" in result["msg"]


@pytest.mark.slow
def test_a_data_disk_is_never_given_up(sick, later):
    world = sick(disks=[{"size": 1024}])
    later()
    assert treatments(world) == ["reboot"]
    later()
    result = world.operator.maintain()
    assert (result["failed"], named(world.box, NODE).state) == (True, "RUNNING")
    assert "it has a data disk" in result["msg"]
