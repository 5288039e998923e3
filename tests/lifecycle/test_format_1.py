"""Takes over what release 1.0.0 stored. format_1.json holds the writes that it made, less its guest commands."""

import json
from pathlib import Path

import pytest

from tests.support.clouds import cloud, named, ours, terminate
from tests.support.operator import Failed

RELEASED = json.loads(Path(__file__).with_name("format_1.json").read_text())


@pytest.fixture(params=RELEASED)
def released(request, serve_directly):
    options, writes = RELEASED[request.param]["options"], RELEASED[request.param]["writes"]
    box, operator = serve_directly(cloud(networks={0: {"first_ip": options["router"]["public_address"]}}), **options)
    for method, *arguments in writes:
        box.call(method, *arguments)
        box.settle()
    return box, operator


def test_it_opens_whole_with_no_drift_and_no_vm_replaced(released):
    box, operator = released
    vms = ours(box)
    assert len(vms) == 7
    assert operator.info()["protected"]
    for _before_and_after in range(2):
        verdict, audit = operator.validate(), operator.audit()
        assert (verdict["advice"], verdict["plan"]["removals"]) == ([], [])
        assert (audit["errors"], audit["advice"]) == ([], [])
        assert not [change for change in operator.vm()["changes"] if change["kind"] != "record"]
    assert operator.upgrade(check=True)["replaced"] == []
    assert ours(box) == vms
    operator.destroy(protected=False)
    assert box.objects()["vms"] == box.objects()["documents"] == []


@pytest.mark.parametrize("change", [("vm.update", "NOTE=edited", 0), ("vm.chown", 1, 0)], ids=["untagged", "chowned"])
def test_a_vm_that_has_strayed_is_known_by_its_name(released, change):
    box, operator = released
    vm = named(box, "shop-batch-jobs-0")
    box.call(change[0], vm.id, *change[1:])
    with pytest.raises(Failed, match="must not be built a second time"):
        operator.vm()
    terminate(box, vm)
    assert operator.vm()["changed"]
