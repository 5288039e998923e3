"""A VM's history records: when a new one begins, and which of its times each change of state sets."""

from .model import Action, Datastore, History, Host, Vm, now


def add(vm: Vm, host: Host, datastore: Datastore) -> History:
    vm.history.append(History(host, datastore))
    vm.touch()
    return vm.history[-1]


def repeat(vm: Vm, earlier: History) -> History:
    """Close the last record, and begin one at the place of an earlier one."""
    vm.history[-1].end = now()
    record = add(vm, earlier.host, earlier.datastore)
    record.start = now()
    return record


def split(vm: Vm, action: Action) -> None:
    """An action on a running VM, such as a command, ends a record although the VM goes nowhere."""
    last = vm.history[-1]
    kept, last.action, last.running_end = last.action, action, last.running_end or now()
    record = repeat(vm, last)
    record.action, record.running_start = kept, now()


def close_previous(vm: Vm) -> None:
    vm.history[-2].end = vm.history[-2].running_end = now()


def note_entry(vm: Vm, state: str) -> None:
    """Set the times that begin or end with that state."""
    if not vm.history:
        return
    record = vm.history[-1]
    if state.startswith("PROLOG"):
        record.prolog_start = record.prolog_start or now()
    elif state.startswith("EPILOG"):
        record.epilog_start = record.epilog_start or now()
    elif state in ("POWEROFF", "SUSPENDED"):
        record.running_end = now()
    elif state in ("STOPPED", "UNDEPLOYED", "DONE"):
        record.end = record.end or now()
        if record.running_start:
            record.running_end = record.running_end or now()


def note_success(vm: Vm, passed: str, following: str) -> None:
    record = vm.history[-1]
    if passed.startswith("PROLOG"):
        record.prolog_end = now()
        if following.startswith("BOOT"):
            record.running_start = now()  # Before the boot, so it does not show that the VM has run.
    elif passed.startswith("BOOT"):
        record.action, record.end, record.running_end = Action.NONE, 0, 0
    elif passed.startswith("EPILOG"):
        record.epilog_end = now()
    elif passed == "MIGRATE":
        record.running_start = now()
        close_previous(vm)
    elif passed == "SAVE_MIGRATE":
        close_previous(vm)
    elif following.startswith("EPILOG"):
        record.running_end = now()


def note_failure(vm: Vm, failed: str) -> None:
    record = vm.history[-1]
    if failed.startswith("BOOT"):
        record.running_end = now()
        if failed in ("BOOT_STOPPED", "BOOT_UNDEPLOY"):
            record.end = now()
    elif failed in ("MIGRATE", "SAVE_MIGRATE"):
        close_previous(vm)
        repeat(vm, vm.history[-2]).running_start = now()
    elif failed.startswith(("SHUTDOWN", "SAVE")):
        record.action = Action.NONE


def note_deletion(vm: Vm, action: Action) -> None:
    """An active VM is given up in the middle of what it was doing."""
    record = vm.history[-1]
    record.action, record.end = action, record.end or now()
    if vm.state.startswith("PROLOG"):
        record.prolog_end = now()
    elif vm.state.startswith("EPILOG"):
        record.epilog_end = now()
    else:
        record.running_end = now()
    if vm.state in ("MIGRATE", "SAVE_MIGRATE"):
        close_previous(vm)
