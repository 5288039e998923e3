"""One command in a guest, from `vm.exec` until its result is there."""

from __future__ import annotations

import base64
import secrets
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from ..cloud.client import Client
from ..cloud.template import encoded
from ..cloud.vms import Vm
from ..cloud.writes import cancel_command, start_command
from ..errors import OneksError, UncertainWrite, WrongState

# The driver splits and quotes the command, so it is fixed, and all else goes on stdin.
_SHELL = "/bin/sh -s"
_SECRET_MARK = "# oneks secret\n"  # 15 bytes, so that its base64 starts that of the script.
USUAL_SECONDS = 60  # After these a result counts as lost, and its command is sent again.


@dataclass(frozen=True)
class Output:
    code: int | None  # None after a signal.
    text: str = field(repr=False)
    errors: str = field(repr=False)

    @property
    def succeeded(self) -> bool:
        return self.code == 0


def holds_a_secret(vm: Vm) -> bool:
    return vm.last_command.get("STDIN", "").startswith(encoded(_SECRET_MARK))


class Command:
    """An empty script only takes the place of the VM's last command, and is done once it has been sent."""

    def __init__(self, script: str, doing: str, is_secret: bool, most_output: int = 0, extra_seconds: int = 0) -> None:
        self.most_output = most_output
        self.output: Output | None = None
        self.is_sent = False
        self.is_silent = False  # The agent has taken it, and its result is late.
        self.is_lost = False  # It was given up on, and sent again.
        self._doing, self._awaits_result = doing, bool(script)
        self._patience = USUAL_SECONDS + extra_seconds if script else 0
        # A host may report an earlier command's result late, so each output starts with a word of its own.
        self._nonce = secrets.token_hex(8)
        self.stdin = encoded(f"{_SECRET_MARK if is_secret else ''}echo {self._nonce}\n{script}")
        self._since = time.monotonic()
        self.agent_is_down = False

    @property
    def phrase(self) -> str:
        """What follows the VM's name while it is awaited."""
        return "has no guest agent that answers" if self.agent_is_down else self._doing

    def advance(self, client: Client, vm: Vm) -> None:
        if not (vm.is_running or vm.is_starting):
            raise OneksError(f"{vm} is in state {vm.state}, so it cannot run a command.")
        status, is_ours = vm.last_command.get("STATUS"), vm.last_command.get("STDIN") == self.stdin
        if is_ours and (output := self._result(vm.last_command)):
            self.output = output
            return
        if is_ours and status:
            self.agent_is_down = status == "ERROR" or (self.agent_is_down and status == "EXECUTING")
        is_pending = status == "EXECUTING" or (is_ours and not status)
        waited = time.monotonic() - self._since
        self.is_silent = self.is_lost or (is_ours and is_pending and not self.agent_is_down)
        if vm.state != "RUNNING" or (is_pending and waited < self._patience):
            return
        with suppress(WrongState, UncertainWrite):  # The next look shows what came of it.
            if status == "EXECUTING":
                if is_ours:
                    self.is_lost, self.agent_is_down = True, False
                cancel_command(client, vm.id)
            else:
                self.is_sent, self._since = True, time.monotonic()
                start_command(client, vm.id, _SHELL, self.stdin)

    def _result(self, command: Mapping[str, str]) -> Output | None:
        if not self._awaits_result:
            return Output(0, "", "")
        nonce, _newline, text = _decoded(command.get("STDOUT", "")).partition("\n")
        if command.get("STATUS") != "DONE" or nonce != self._nonce:
            return None
        code = command.get("RETURN_CODE", "")
        return Output(int(code) if code.isdecimal() else None, text, _decoded(command.get("STDERR", "")))


def _decoded(text: str) -> str:
    try:
        return base64.b64decode(text).decode(errors="replace")
    except ValueError:
        return ""
