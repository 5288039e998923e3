"""The actions of `vm.action` that change a VM's state."""

from . import history, lifecycle, quotas, recovery
from .cloud import Cloud
from .model import Action, Vm, now
from .states import FAILED, SWITCHED_OFF

_UP = ("RUNNING", "UNKNOWN")
_TERMINATE = {
    **dict.fromkeys(_UP, "SHUTDOWN"),
    **dict.fromkeys(SWITCHED_OFF, "EPILOG"),
    **dict.fromkeys(("PENDING", "HOLD", "CLONING", "CLONING_FAILURE", "DONE", *FAILED), "DONE"),
}
_POWEROFF = dict.fromkeys(_UP, "SHUTDOWN_POWEROFF")
_UNDEPLOY = {**dict.fromkeys(_UP, "SHUTDOWN_UNDEPLOY"), "POWEROFF": "EPILOG_UNDEPLOY"}
# For each action: the states that allow it, and the state that follows.
NEXT_STATES = {
    "hold": {"PENDING": "HOLD"},
    "release": {"HOLD": "PENDING"},
    "terminate": _TERMINATE,
    "terminate-hard": {**_TERMINATE, "SHUTDOWN": "SHUTDOWN"},
    "poweroff": _POWEROFF,
    "poweroff-hard": {**_POWEROFF, "SHUTDOWN_POWEROFF": "SHUTDOWN_POWEROFF"},
    "undeploy": _UNDEPLOY,
    "undeploy-hard": {**_UNDEPLOY, "SHUTDOWN_UNDEPLOY": "SHUTDOWN_UNDEPLOY"},
    "suspend": {"RUNNING": "SAVE_SUSPEND"},
    "stop": {"RUNNING": "SAVE_STOP", "SUSPENDED": "EPILOG_STOP"},
    "reboot": {"RUNNING": "RUNNING"},
    "reboot-hard": {"RUNNING": "RUNNING"},
    "resume": {
        "POWEROFF": "BOOT_POWEROFF",
        "SUSPENDED": "BOOT_SUSPENDED",
        "UNKNOWN": "BOOT_UNKNOWN",
        "STOPPED": "PENDING",
        "UNDEPLOYED": "PENDING",
    },
}


def perform(cloud: Cloud, vm: Vm, name: str) -> None:
    state = NEXT_STATES[name][vm.state]
    if state == "DONE":
        recovery.delete(cloud, vm)
        return
    if name == "resume":
        quotas.check(cloud, vm.uid, vm.gid, quotas.vm_charges(cloud, vm, "RUNNING"), vm.charges)
    if state in ("BOOT_POWEROFF", "BOOT_SUSPENDED"):
        record = history.repeat(vm, vm.history[-1])
        record.action, record.running_start = Action.RESUME, now()
    elif state.startswith(("SHUTDOWN", "SAVE", "EPILOG")):
        recorded = name if vm.active else name.removesuffix("-hard")  # There is nothing to force on a VM that is off.
        vm.history[-1].action = Action[recorded.upper().replace("-", "_")]
    lifecycle.enter(cloud, vm, state)
