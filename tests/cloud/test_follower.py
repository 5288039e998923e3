"""A follower of an HA zone passes writes to the leader, and answers reads late."""

import pytest

from tests.support.clouds import ours, workers, writes
from tests.support.operator import Failed


@pytest.mark.parametrize("user", ["oneadmin", "tenant"])
@pytest.mark.slow
def test_a_deployment_through_a_follower_makes_each_object_once(serve, user):
    box, operator = serve(user=user, workers=[workers(2)])
    box.become_a_follower()
    result = operator.site()
    assert not [line for line in result["report"] if "Planned again" in line]
    assert [vm.state for vm in ours(box)] == ["RUNNING"] * 4
    assert [vm.name for vm in box.ended().values()] == ["shop-seed-0"]
    objects = box.objects()
    assert (objects["documents"], len(objects["vrouters"])) == (["oneks-shop"], 1)
    operator.destroy()
    assert not box.objects()["vms"] + box.objects()["documents"]


def test_a_follower_that_stays_behind_stops_the_run_before_its_first_change(serve):
    box, operator = serve(api_timeout=0.2)
    box.become_a_follower().is_cut_off = True
    with pytest.raises(Failed, match=r"is behind the leader of its zone\. Set ONE_URL to the leader"):
        operator.site()
    assert box.objects()["documents"] == ["oneks-shop-lock"]
    assert {call.method for call in writes(box)} == {"document.allocate", "document.update"}


def test_a_ticket_that_was_withdrawn_is_not_taken_for_the_lock(serve):
    box, operator = serve()
    other_ticket = "NAME=other ONEKS_ANSIBLE=[FORMAT=1,DEPLOYMENT=shop,KIND=lock,RUN=other,BEAT=0]"
    others = []

    def contend(call):
        """Another run is first by a moment, and has gone just before ours withdraws."""
        if call.method == "document.allocate" and not others:
            others.append(box.call("document.allocate", other_ticket, 7420))
        elif call.method == "document.delete" and len(others) == 1:
            others.append(box.call("document.delete", others[0]))

    box.become_a_follower()
    box.before = contend
    operator.role("seed")
    assert len(others) == 2
    assert ours(box, "router")


def test_a_front_end_that_stands_alone_is_never_waited_for(serve_directly, monkeypatch):
    monkeypatch.delattr("plugins.module_utils.lifecycle.lock.RunLock._catch_up")
    box, operator = serve_directly()
    operator.site()
    assert ours(box)
