"""Changing a VM that exists, and sharing one with a group."""

import pytest

from sandbox.errors import Refused
from tests.support.small_cloud import read, run, sandbox


def test_a_resize_is_held_to_the_hosts_capacity():
    with sandbox() as box:
        vm = run(box)
        with pytest.raises(Refused, match="Not enough memory"):
            box.call("vm.resize", vm.id, "MEMORY=9000", True)
        box.call("vm.resize", vm.id, "MEMORY=8192", True)
        assert read(box, "host.info", vm.host_id).findtext("HOST_SHARE/MEM_USAGE") == str(8192 * 1024)


def test_an_attached_disk_is_numbered_after_the_context():
    with sandbox() as box:
        vm = run(box, "CONTEXT=[NETWORK=YES]")
        box.call("vm.attach", vm.id, "DISK=[TYPE=fs,SIZE=10]")
        assert [disk["DISK_ID"] for disk in vm.template.vectors("DISK")] == ["0", "2"]


def test_a_group_gets_the_rights_that_chmod_gives():
    with sandbox() as box:
        vm = run(box, user="tenant")
        box.call("user.allocate", "bob", "", "core", [1])
        assert not len(read(box, "vmpool.info", -2, -1, -1, -1, user="bob"))
        box.call("vm.chmod", vm.id, -1, -1, -1, 1, 1, -1, -1, -1, -1, user="tenant")
        box.call("vm.rename", vm.id, "shared", user="bob")
        assert read(box, "vmpool.info", -2, -1, -1, -1, user="bob").findtext("VM/NAME") == "shared"
