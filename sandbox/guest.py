"""Commands in a guest. A test's hook plays the guest agent."""

import base64
import binascii
import time

from . import history, lifecycle
from .agent import Guest, GuestResult
from .cloud import Cloud
from .model import Action, Vm
from .template import Vector


def execute(cloud: Cloud, vm: Vm, command: str, stdin: str) -> None:
    record = {"COMMAND": command, "STDIN": stdin}
    vm.template["QEMU_GA_EXEC"] = record
    history.split(vm, Action.EXEC)
    lifecycle.enter(cloud, vm, "HOTPLUG")
    if "HOTPLUG" in cloud.silent_states:
        return

    def start() -> None:
        if "STATUS" in record:  # Cancelled already, by a change of state.
            return
        record["STATUS"] = "EXECUTING"
        vm.touch()
        if guest := cloud.guest:
            cloud.clock.outside(lambda: ask(guest))
        else:
            cloud.clock.later(lambda: _report(vm, record, GuestResult()))

    def ask(guest: Guest) -> None:
        result = None
        try:
            if (data := _decode(stdin)) is not None:
                result = guest(vm, command, data)
        finally:  # A hook that raises must not leave its caller waiting.
            with cloud.clock.lock:
                cloud.clock.later(lambda: _report(vm, record, result))

    cloud.clock.later(start)


def _decode(stdin: str) -> bytes | None:
    try:
        return base64.b64decode(stdin.encode(), validate=True)
    except binascii.Error:
        return None


def _encode(output: bytes | str) -> str:
    return base64.b64encode(output.encode() if isinstance(output, str) else output).decode()


def _report(vm: Vm, record: Vector, result: GuestResult | None) -> None:
    if record["STATUS"] != "EXECUTING":
        return
    vm.touch()
    if result is None:
        record.update(STATUS="ERROR", RETURN_CODE="-1", STDOUT="", STDERR=_encode("Guest agent is not responding"))
        vm.user_template["ERROR"] = f"{time.ctime()}: EXEC: Error executing the command: Guest agent is not responding"
    else:
        code = "" if result.return_code is None else str(result.return_code)
        record.update(STATUS="DONE", RETURN_CODE=code, STDOUT=_encode(result.stdout), STDERR=_encode(result.stderr))
