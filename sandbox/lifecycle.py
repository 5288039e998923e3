"""A VM's states, each of which lasts one step of the clock."""

import time
from functools import partial

from . import capacity, leases, quotas, vmgroups
from .cloud import Cloud
from .model import HOST_ERROR, HOST_MONITORED, Datastore, Host, Vm, now
from .template import integer

_BOOTING = ("BOOT", "BOOT_POWEROFF", "BOOT_UNKNOWN", "BOOT_MIGRATE")


def stamped(message: str, separator: str = ": ") -> str:
    return time.ctime() + separator + message


def enter(cloud: Cloud, vm: Vm, state: str, *following: str) -> None:
    """Put the VM in a state, abandon the course that it was on, and go through the following states."""
    vm.state = state
    vm.resched = False
    vm.journey += 1
    vm.touch()
    cloud.waiting.pop(vm.id, None)
    if state in ("PENDING", "UNDEPLOYED", "DONE"):
        capacity.leave(vm)
    if state == "PENDING":
        cloud.waiting[vm.id] = vm
    elif state == "DONE":
        vm.ended = now()
        release_resources(cloud, vm)
    elif state == "RUNNING" and not vm.has_run:
        vm.has_run = True
        if cloud.on_running:
            cloud.clock.outside(partial(cloud.on_running, vm))
    command = vm.template.vector("QEMU_GA_EXEC")
    if command and state not in ("RUNNING", "HOTPLUG") and command.get("STATUS", "EXECUTING") == "EXECUTING":
        command["STATUS"] = "CANCELLED"
    quotas.charge(cloud, vm, quotas.vm_charges(vm, state))
    if following:
        cloud.clock.later(partial(_advance, cloud, vm, vm.journey, following))
    else:
        cloud.wake_scheduler()


def _advance(cloud: Cloud, vm: Vm, journey: int, states: tuple[str, ...]) -> None:
    if journey != vm.journey:
        return
    host = vm.history[-1].host
    if vm.state in _BOOTING and (host.id in cloud.broken_hosts or not host.reachable):
        cause = "could not create the domain" if host.reachable else "no route to host"
        vm.user_template["ERROR"] = stamped(f"DEPLOY: {cause} on {host.name}")
        # Only a first boot has a failure state of its own to stop in.
        enter(cloud, vm, {"BOOT_POWEROFF": "POWEROFF", "BOOT_UNKNOWN": "UNKNOWN"}.get(vm.state, "BOOT_FAILURE"))
    else:
        enter(cloud, vm, *states)


def release_resources(cloud: Cloud, vm: Vm) -> None:
    leases.give_back_all(cloud, vm.template.vectors("NIC"), "IP", ("VM", vm.id))
    vmgroups.leave(cloud, vm)
    for disk in vm.template.vectors("DISK"):
        if image := cloud.images.by_id.get(integer(disk.get("IMAGE_ID"))):
            image.vms.discard(vm.id)
            image.touch()
    if router := cloud.routers.by_id.get(integer(vm.template.text("VROUTER_ID"))):
        router.vms.discard(vm.id)
        router.touch()


def deploy(cloud: Cloud, vm: Vm, host: Host, datastore: Datastore) -> None:
    _move(cloud, vm, host, datastore, "PROLOG", "BOOT", "RUNNING")


def migrate(cloud: Cloud, vm: Vm, host: Host, datastore: Datastore, live: bool) -> None:
    courses = {
        "RUNNING": ["MIGRATE", "RUNNING"] if live else ["SAVE_MIGRATE", "PROLOG_MIGRATE", "BOOT_MIGRATE", "RUNNING"],
        "POWEROFF": ["PROLOG_MIGRATE_POWEROFF", "POWEROFF"],
        "UNKNOWN": ["PROLOG_MIGRATE_UNKNOWN", "BOOT", "RUNNING"],
    }
    _move(cloud, vm, host, datastore, *courses[vm.state])
    automatic = vm.template.text("AUTOMATIC_DS_REQUIREMENTS")
    if automatic and "TM_MAD" not in automatic:
        vm.template["AUTOMATIC_DS_REQUIREMENTS"] = f'{automatic} & (TM_MAD = "{datastore.driver}")'


def _move(cloud: Cloud, vm: Vm, host: Host, datastore: Datastore, *course: str) -> None:
    quotas.check(cloud, vm.uid, vm.gid, quotas.vm_charges(vm, course[-1], host), vm.charges)
    capacity.arrive(vm, host, datastore)
    vm.template["TM_MAD_SYSTEM"] = datastore.driver
    enter(cloud, vm, *course)


def set_reachable(cloud: Cloud, host: Host, reachable: bool) -> None:
    """A host stops or starts answering its monitor, and its running VMs are lost or found with it."""
    host.reachable = reachable
    host.touch()
    if host.state in (HOST_MONITORED, HOST_ERROR):
        host.state = HOST_MONITORED if reachable else HOST_ERROR
    if reachable:
        host.template.pop("ERROR", None)
    else:
        host.template["ERROR"] = stamped(f"Error monitoring Host {host.name} ({host.id}): ", " : ")
    before, after = (("UNKNOWN",), "RUNNING") if reachable else (("RUNNING", "HOTPLUG"), "UNKNOWN")
    for vm_id in sorted(host.vms):
        if cloud.vms[vm_id].state in before:
            enter(cloud, cloud.vms[vm_id], after)
    cloud.wake_scheduler()
