"""Calls that create or change a VM."""

from .. import capacity, context, creation, guest, lifecycle, quotas, template, vmgroups
from ..cloud import Cloud
from ..errors import ACTION, Refused
from ..model import HOST_OFFLINE, Account, Datastore, Host, Vm
from ..rights import Right, check_restricted, fetch
from .owned import updated
from .registry import write

ANY_DATASTORE = -1
RECOVER_FAILURE, RECOVER_SUCCESS, RECOVER_RETRY, RECOVER_DELETE, RECOVER_RECREATE, RECOVER_DELETE_DB = range(6)

_UP = ("RUNNING", "UNKNOWN")
_TERMINATE = {
    **dict.fromkeys(_UP, ("SHUTDOWN", "EPILOG", "DONE")),
    **dict.fromkeys(("POWEROFF", "UNDEPLOYED"), ("EPILOG", "DONE")),
    **dict.fromkeys(("PENDING", "HOLD", "CLONING", "CLONING_FAILURE", "BOOT_FAILURE", "DONE"), ("DONE",)),
}
_POWEROFF: dict[str, tuple[str, ...]] = dict.fromkeys(_UP, ("SHUTDOWN_POWEROFF", "POWEROFF"))
_UNDEPLOY = {
    **dict.fromkeys(_UP, ("SHUTDOWN_UNDEPLOY", "EPILOG_UNDEPLOY", "UNDEPLOYED")),
    "POWEROFF": ("EPILOG_UNDEPLOY", "UNDEPLOYED"),
}
# For each action: the states that allow it, and the course that the VM takes from there.
_COURSES: dict[str, dict[str, tuple[str, ...]]] = {
    "hold": {"PENDING": ("HOLD",)},
    "release": {"HOLD": ("PENDING",)},
    "terminate": _TERMINATE,
    "terminate-hard": {**_TERMINATE, "SHUTDOWN": ("SHUTDOWN", "EPILOG", "DONE")},
    "poweroff": _POWEROFF,
    "poweroff-hard": _POWEROFF,
    "undeploy": _UNDEPLOY,
    "undeploy-hard": _UNDEPLOY,
    "resume": {
        "POWEROFF": ("BOOT_POWEROFF", "RUNNING"),
        "UNKNOWN": ("BOOT_UNKNOWN", "RUNNING"),
        "UNDEPLOYED": ("PENDING",),
    },
}
_MOVABLE = (*_UP, "POWEROFF")
_CONFIGURABLE = ("PENDING", "HOLD", "POWEROFF", "UNDEPLOYED", "CLONING", "PROLOG", "RUNNING", "BOOT_FAILURE")
_CONFIGURATION = ("OS", "FEATURES", "INPUT", "GRAPHICS", "VIDEO", "RAW", "CPU_MODEL", "CONTEXT")


@write("vm.allocate")
def allocate(cloud: Cloud, user: Account, text: str, hold: bool = False) -> int:
    given = template.parse(text)
    check_restricted(user, given)
    return creation.create_vm(cloud, user, given, hold).id


@write("vm.action")
def action(cloud: Cloud, user: Account, name: str, vm_id: int) -> int:
    rescheduling = name in ("resched", "unresched")
    vm = fetch(cloud, user, cloud.vms, vm_id, Right.ADMIN if rescheduling else Right.MANAGE)
    if not rescheduling and name not in _COURSES:
        raise Refused(f'Action "{name}" is not supported', ACTION)
    if "VROUTER_ID" in vm.template and name.startswith("undeploy"):
        raise Refused(f'Action "{name}" is not supported for virtual router VMs', ACTION)
    if vm.state not in (_MOVABLE if rescheduling else _COURSES[name]):
        raise Refused(f'Error performing action "{name}": This action is not available for state {vm.state}', ACTION)
    if rescheduling:
        vm.resched = name == "resched"
        cloud.waiting.pop(vm_id, None)
        if vm.resched:
            cloud.waiting[vm_id] = vm
    elif vm.state != "DONE":
        if name == "resume":
            quotas.check(cloud, vm.uid, vm.gid, quotas.vm_charges(vm, "RUNNING"), vm.charges)
        lifecycle.enter(cloud, vm, *_COURSES[name][vm.state])
    return vm_id


def _target(cloud: Cloud, host_id: int) -> Host:
    host = cloud.hosts[host_id]
    if host.state == HOST_OFFLINE:
        raise Refused("Host is offline, cannot use it to deploy VM", ACTION)
    return host


def _system_datastore(cloud: Cloud, host: Host, datastore_id: int) -> Datastore:
    cluster = host.cluster.id
    if datastore_id == ANY_DATASTORE:
        for datastore in cloud.datastores:
            if datastore.kind == "system" and datastore.enabled and cluster in datastore.clusters:
                return datastore
        raise Refused(f"Cluster [{cluster}] does not have any system datastore", ACTION)
    datastore = cloud.datastores[datastore_id]
    if datastore.kind != "system":
        raise Refused(f"Trying to use datastore [{datastore_id}] to deploy the VM, but it is not a system datastore.")
    if cluster not in datastore.clusters:
        raise Refused(f"datastore [{datastore_id}] and host [{host.id}] are not in the same cluster.", ACTION)
    return datastore


def _check_capacity(vm: Vm, host: Host) -> None:
    if shortage := capacity.shortage(host, [vm]):
        raise Refused(f"virtual machine [{vm.id}] does not fit in host [{host.id}]. {shortage.detail}", ACTION)


@write("vm.deploy")
def deploy(
    cloud: Cloud, user: Account, vm_id: int, host_id: int, enforce: bool = False, datastore_id: int = -1, nics: str = ""
) -> int:
    """Ignores VM groups, requirements and the host's cluster, as the real call does."""
    vm = fetch(cloud, user, cloud.vms, vm_id, Right.ADMIN)
    host = _target(cloud, host_id)
    if vm.state not in ("PENDING", "HOLD", "UNDEPLOYED"):
        raise Refused(f"Deploy action is not available for state {vm.state}", ACTION)
    datastore = _system_datastore(cloud, host, datastore_id)
    if enforce:
        _check_capacity(vm, host)
    lifecycle.deploy(cloud, vm, host, datastore)
    return vm_id


@write("vm.migrate")
def migrate(
    cloud: Cloud, user: Account, vm_id: int, host_id: int, live: bool, enforce: bool = False, datastore_id: int = -1
) -> int:
    vm = fetch(cloud, user, cloud.vms, vm_id, Right.ADMIN)
    host = _target(cloud, host_id)
    if vm.stay is None or vm.state not in (("RUNNING",) if live else _MOVABLE):
        raise Refused(f"Migrate action is not available for state {vm.state}", ACTION)
    if datastore_id == ANY_DATASTORE:
        datastore_id = vm.stay.datastore.id
    if (host_id, datastore_id) == (vm.host_id, vm.datastore_id):
        raise Refused(f"VM is already running on host [{host_id}] and datastore [{datastore_id}]", ACTION)
    if vm.clusters is not None and host.cluster.id not in vm.clusters:
        raise Refused(
            f"Cannot migrate  VM [{vm_id}] to host [{host_id}]. Host is in cluster [{host.cluster.id}], "
            f"and VM requires to be placed on cluster [{','.join(map(str, sorted(vm.clusters)))}]",
            ACTION,
        )
    if live and (vm.pinned or vm.template.vectors("PCI")):
        raise Refused("VM with a pinned NUMA topology or PCI devices cannot be live-migrated", ACTION)
    datastore = _system_datastore(cloud, host, datastore_id)
    if enforce and host_id != vm.host_id:
        _check_capacity(vm, host)
    lifecycle.migrate(cloud, vm, host, datastore, live)
    return vm_id


@write("vm.recover")
def recover(cloud: Cloud, user: Account, vm_id: int, operation: int) -> int:
    vm = fetch(cloud, user, cloud.vms, vm_id, Right.ADMIN)
    course: tuple[str, ...] = ()
    if operation in (RECOVER_DELETE, RECOVER_DELETE_DB) and vm.state != "DONE":
        course = ("DONE",)
    elif operation == RECOVER_RECREATE and vm.state not in ("DONE", "POWEROFF"):
        course = ("PENDING",)
    elif vm.state in ("BOOT", "BOOT_FAILURE"):
        outcomes = {
            RECOVER_FAILURE: ("BOOT_FAILURE",),
            RECOVER_SUCCESS: ("RUNNING",),
            RECOVER_RETRY: ("BOOT", "RUNNING"),
        }
        course = outcomes.get(operation, ())
    if not course:
        raise Refused(f"Could not perform a recover operation on VM {vm_id}, wrong state {vm.state}.", ACTION)
    lifecycle.enter(cloud, vm, *course)
    return vm_id


@write("vm.update")
def update(cloud: Cloud, user: Account, vm_id: int, text: str, merge: int = 0) -> int:
    vm, given = fetch(cloud, user, cloud.vms, vm_id, Right.MANAGE), template.parse(text)
    check_restricted(user, given, vm.user_template)
    vm.user_template = updated(vm.user_template, given, merge)
    return vm_id


@write("vm.rename")
def rename(cloud: Cloud, user: Account, vm_id: int, name: str) -> int:
    fetch(cloud, user, cloud.vms, vm_id, Right.MANAGE).name = cloud.vms.check_name(name)
    return vm_id


@write("vm.updateconf")
def update_configuration(cloud: Cloud, user: Account, vm_id: int, text: str, merge: int = 0) -> int:
    """Unlike `vm.update`, this merges within a vector."""
    vm, given = fetch(cloud, user, cloud.vms, vm_id, Right.MANAGE), template.parse(text)
    if vm.state not in _CONFIGURABLE:
        raise Refused(f"configuration cannot be updated in state {vm.state}")
    check_restricted(user, given, vm.template)
    if "CONTEXT" in given:
        if "CONTEXT" not in vm.template:
            raise Refused("Virtual machine does not have context, cannot add a new one.")
        given["CONTEXT"] = context.complete(cloud, vm, given.vector("CONTEXT"))
    for key in _CONFIGURATION:
        if key in given:
            vm.template[key] = (vm.template.vector(key) if merge else {}) | given.vector(key)
        elif not merge and key != "CONTEXT":
            vm.template.pop(key, None)
    if "CONTEXT" in given and vm.state == "RUNNING":
        lifecycle.enter(cloud, vm, "HOTPLUG", "RUNNING")
    return vm_id


@write("vm.vmgroupadd", since=(7, 4))
def join_group(cloud: Cloud, user: Account, vm_id: int, group_id: int, role: str) -> int:
    vm = fetch(cloud, user, cloud.vms, vm_id, Right.MANAGE)
    group = fetch(cloud, user, cloud.vmgroups, group_id, Right.USE)
    stay = vm.stay if vm.active and role in group.roles else None
    if stay and not vmgroups.affinity_in(cloud, vm, group, role).allows(stay.host.id):
        raise Refused(f"VM {vm_id} is on host {stay.host.id} but the rules of role {role} forbid that", ACTION)
    vmgroups.join(cloud, vm, group, role, ACTION)
    return vm_id


@write("vm.vmgroupdel", since=(7, 4))
def leave_group(cloud: Cloud, user: Account, vm_id: int) -> int:
    vm = fetch(cloud, user, cloud.vms, vm_id, Right.MANAGE)
    vmgroups.leave(cloud, vm)
    vm.template.pop("VMGROUP", None)
    return vm_id


@write("vm.exec", since=(7, 2))
def execute(cloud: Cloud, user: Account, vm_id: int, command: str, stdin: str) -> int:
    vm = fetch(cloud, user, cloud.vms, vm_id, Right.MANAGE)
    if vm.state != "RUNNING":
        raise Refused("Could not execute command, VM must be in running", ACTION)
    if vm.template.vector("QEMU_GA_EXEC").get("STATUS") == "EXECUTING":
        raise Refused("Could not execute command, a command is already being executed", ACTION)
    guest.execute(cloud, vm, command, stdin)
    return vm_id


@write("vm.cancelexec", since=(7, 2))
def cancel_execution(cloud: Cloud, user: Account, vm_id: int) -> int:
    vm = fetch(cloud, user, cloud.vms, vm_id, Right.MANAGE)
    command = vm.template.vector("QEMU_GA_EXEC")
    if vm.state != "RUNNING":
        raise Refused("Could not cancel command, VM must be in running", ACTION)
    if command.get("STATUS") != "EXECUTING":
        raise Refused("Could not cancel command, there is no command being executed", ACTION)
    command["STATUS"] = "CANCELLED"
    lifecycle.enter(cloud, vm, "HOTPLUG", "RUNNING")
    return vm_id
