"""site keeps the keys in each guest true to the variables."""

import pytest

from tests.support.clouds import named, ours, workers, writes
from tests.support.plans import ANN, BOB, EVE, assert_the_plan_is_the_run

OWN = "ssh-rsa AAAAB3NzaC1yc2EAAAADAQABown added by hand"


@pytest.fixture
def made(built_world):
    made = built_world(workers=[workers(1)], kubernetes={"ssh_keys": [ANN, BOB]}, seed={"enabled": False})
    for vm in ours(made.box):
        write_keys(made, vm, "root", ANN, BOB, OWN)
    return made


def key_file(made, vm, home="root"):
    return made.guests.root(vm) / home / ".ssh/authorized_keys"


def write_keys(made, vm, home, *keys):
    key_file(made, vm, home).parent.mkdir(parents=True, exist_ok=True)
    key_file(made, vm, home).write_text("".join(f"{key}\n" for key in keys))


def keys_in(made, vm, home="root"):
    return set(filter(None, key_file(made, vm, home).read_text().splitlines()))


@pytest.mark.slow
def test_who_has_left_loses_every_vm_and_does_not_come_back_at_the_next_boot(made):
    worker = named(made.box, "shop-general-0")
    write_keys(made, worker, "home/ubuntu", BOB)
    made.setting(ssh_keys=[ANN, EVE])
    assert "The SSH keys of shop-router-0" in made.operator.validate()["msg"]
    assert_the_plan_is_the_run(made.operator, made.operator.plan())
    for vm in ours(made.box):
        assert keys_in(made, vm) == {ANN, EVE, OWN}
        assert set(vm.template.vector("CONTEXT")["SSH_PUBLIC_KEY"].splitlines()) == {ANN, EVE}
    assert keys_in(made, worker, "home/ubuntu") == set()
    assert (made.box.ended(), made.operator.plan()["changes"]) == ({}, [])


def test_a_vm_that_was_off_loses_the_key_in_a_later_run(made):
    worker = named(made.box, "shop-general-0")
    made.box.call("vm.action", "poweroff", worker.id)
    made.box.settle()
    made.setting(ssh_keys=[ANN])
    made.operator.site()
    made.box.call("vm.action", "resume", worker.id)
    made.box.settle()
    made.operator.site()
    assert keys_in(made, worker) == {ANN, OWN}


def test_a_line_that_is_left_out_takes_no_key_away(made):
    del made.operator.options["kubernetes"]["ssh_keys"]
    assert not made.operator.plan()["changes"]
    made.operator.site()
    assert not [call for call in writes(made.box) if call.method == "vm.updateconf"]


def test_a_users_link_does_not_make_root_rewrite_another_file(made):
    worker = named(made.box, "shop-general-0")
    target = made.guests.root(worker) / "other"
    target.write_text(f"{BOB}\n")
    link = key_file(made, worker, "home/bob")
    link.parent.mkdir(parents=True)
    link.symlink_to(target)
    made.setting(ssh_keys=[ANN])
    made.operator.site()
    assert target.read_text() == f"{BOB}\n"
