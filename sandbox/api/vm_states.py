"""Calls that change a VM's state or its host."""

from .. import actions, capacity, lifecycle, recovery
from ..cloud import Cloud
from ..errors import ACTION, Refused
from ..model import HOST_OFFLINE, Account, Datastore, Host, Vm
from ..rights import Right, fetch
from .registry import write

ANY_DATASTORE = -1
FAILURE, SUCCESS, RETRY, DELETE, RECREATE, DELETE_DB = range(6)
_RECOVERIES = {
    FAILURE: recovery.assume_failure,
    SUCCESS: recovery.assume_success,
    RETRY: recovery.retry,
    DELETE: recovery.delete,
    RECREATE: recovery.recreate,
    DELETE_DB: recovery.delete_record,
}


@write("vm.action")
def action(cloud: Cloud, user: Account, name: str, vm_id: int) -> int:
    rescheduling = name in ("resched", "unresched")
    vm = fetch(cloud, user, cloud.vms, vm_id, Right.ADMIN if rescheduling else Right.MANAGE)
    if not rescheduling and name not in actions.NEXT_STATES:
        raise Refused(f'Action "{name}" is not supported', ACTION)
    if vm.state not in (("RUNNING", "UNKNOWN", "POWEROFF") if rescheduling else actions.NEXT_STATES[name]):
        reason = f"This action is not available for state {vm.state}"
        if name.startswith("terminate"):
            reason = f"Could not terminate VM {vm_id}, wrong state {vm.state}."
        raise Refused(f'Error performing action "{name}": {reason}', ACTION)
    if rescheduling:
        vm.resched = name == "resched"
        cloud.waiting.pop(vm_id, None)
        if vm.resched:
            cloud.waiting[vm_id] = vm
    else:
        actions.perform(cloud, vm, name)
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
    if vm.state not in ("PENDING", "HOLD", "STOPPED", "UNDEPLOYED"):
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
    about_to_migrate = bool(vm.history) and not vm.history[-1].start
    if vm.stay is None or about_to_migrate or vm.state not in lifecycle.MOVABLE:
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
    if live and vm.pinned:
        raise Refused("VM with a pinned NUMA topology cannot be live-migrated", ACTION)
    if vm.template.vectors("PCI") and vm.state != "POWEROFF":
        advice = "use poweroff or poweroff-hard flag for migrating a VM with PCI devices"
        raise Refused(f"Cannot migrate VM [{vm_id}], {advice}", ACTION)
    datastore = _system_datastore(cloud, host, datastore_id)
    if enforce and host_id != vm.host_id:
        _check_capacity(vm, host)
    lifecycle.migrate(cloud, vm, host, datastore, live)
    return vm_id


@write("vm.recover")
def recover(cloud: Cloud, user: Account, vm_id: int, operation: int) -> int:
    """Every operation needs the right ADMIN, which a VM's owner does not have."""
    if operation not in _RECOVERIES:
        raise Refused("Wrong recovery operation code", ACTION)
    vm = fetch(cloud, user, cloud.vms, vm_id, Right.ADMIN)
    if operation in (FAILURE, SUCCESS, RETRY) and not vm.active:
        what = "a retry" if operation == RETRY else "a recover operation"
        raise Refused(f"Could not perform {what} on VM {vm_id}, wrong state {vm.state}.", ACTION)
    if operation == RECREATE and vm.state == "DONE":
        raise Refused("Cannot delete-recreate a VM already in DONE state", ACTION)
    _RECOVERIES[operation](cloud, vm)
    return vm_id
