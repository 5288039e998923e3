"""Runs the scripts of guest/ in VMs, through OpenNebula and the guest agent."""

from __future__ import annotations

import base64
import secrets
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from ..cloud.client import Client
from ..cloud.snapshot import read_vms
from ..cloud.template import encoded
from ..cloud.vms import Vm
from ..errors import OneksError, UncertainWrite, WrongState
from ..waiter import Waiter
from .script import Pad, compose, pad_bytes

# The driver splits and quotes the command, so it is fixed, and all else goes on stdin.
_COMMAND = "/bin/sh -s"
_SECRET_MARK = "# oneks secret\n"  # 15 bytes, so that its base64 starts that of the script.
_MOST_PAD_BYTES = 30_000  # An output must fit in one datagram, and an input in about 96 KB.
_WIPE_SECONDS = 60


@dataclass(frozen=True)
class Job:
    vm: Vm
    doing: str  # What follows the VM's name while it is awaited: "is installing RKE2".
    script: str  # Empty for one that does nothing.
    values: Mapping[str, object] = field(default_factory=dict, repr=False)
    is_secret: bool = False  # Its output, or anything else of it, must not stay in the VM.
    has_secret_values: bool = False
    usual_seconds: float = 60  # After these its result counts as lost, and it is sent again.


@dataclass(frozen=True)
class Output:
    succeeded: bool
    text: str = field(repr=False)
    errors: str = field(repr=False)


def holds_a_secret(vm: Vm) -> bool:
    return vm.last_command.get("STDIN", "").startswith(encoded(_SECRET_MARK))


@dataclass(frozen=True)
class Guests:
    client: Client
    waiter: Waiter
    scripts: Mapping[str, str]

    def run(self, jobs: Sequence[Job], seconds: float) -> list[Output]:
        """Runs one job in each VM, all at once. Every script can be run twice, since a result can be lost."""
        if "common" not in self.scripts:
            raise OneksError("The guest scripts are missing: call the module by its name, so that its action runs.")
        try:
            pads = self._fetch_pads([job for job in jobs if job.has_secret_values], seconds)
            scripts = (compose(self.scripts, job.script, job.values, pads.get(job.vm.id)) for job in jobs)
            errands = [_Errand(self.client, job, script) for job, script in zip(jobs, scripts, strict=True)]
            self._see_through(errands, seconds)
        except OneksError:
            with suppress(OneksError):  # The next run wipes what this one cannot.
                self.wipe([job.vm for job in jobs if job.is_secret], min(seconds, _WIPE_SECONDS))
            raise
        self.wipe([job.vm for job in jobs if job.is_secret])
        return [errand.output for errand in errands if errand.output]

    def wipe(self, vms: Sequence[Vm], seconds: float = _WIPE_SECONDS) -> None:
        """A VM shows its last command and that command's output, until the next takes their place."""
        jobs = (Job(vm, "is forgetting its last command", "", usual_seconds=0) for vm in vms)
        self._see_through([_Errand(self.client, job, "") for job in jobs], seconds)

    def _fetch_pads(self, jobs: Sequence[Job], seconds: float) -> dict[int, Pad]:
        name, errands = secrets.token_hex(8), []
        for job in jobs:
            if (size := pad_bytes(job.values)) > _MOST_PAD_BYTES:
                raise OneksError(f"The configuration of {job.vm.name} is too large to send through the guest agent.")
            script = compose(self.scripts, "pad", {"PAD": name, "BYTES": size})
            errands.append(_Errand(self.client, Job(job.vm, job.doing, "pad", is_secret=True), script))
        self._see_through(errands, seconds)
        pads = {errand.job.vm.id: Pad(name, errand.output.text) for errand in errands if errand.output}
        if short := next((job for job in jobs if not pads[job.vm.id].covers(job.values)), None):
            raise OneksError(f"{short.vm} could not write to /var/lib/oneks, or lacks head, base64 or tr.")
        return pads

    def _see_through(self, errands: Sequence[_Errand], seconds: float) -> None:
        def outstanding() -> list[str]:
            open_errands = [errand for errand in errands if errand.output is None]
            vms = read_vms(self.client, [errand.job.vm.id for errand in open_errands])
            return [phrase for errand in open_errands if (phrase := errand.advance(vms[errand.job.vm.id]))]

        self.waiter.until(outstanding, seconds)


class _Errand:
    def __init__(self, client: Client, job: Job, script: str) -> None:
        self.job, self._client = job, client
        self.output: Output | None = None
        # A host may report an earlier command's result late, so each output starts with a word of its own.
        self._nonce = secrets.token_hex(8)
        self._stdin = encoded(f"{_SECRET_MARK * job.is_secret}echo {self._nonce}\n{script}")
        self._since = time.monotonic()
        self._agent_is_down = False

    def advance(self, vm: Vm) -> str | None:
        """Takes the next step, and says what is still awaited."""
        if not (vm.is_running or vm.is_starting):
            raise OneksError(f"{vm} is in state {vm.state}, so it cannot run a command.")
        status, is_ours = vm.last_command.get("STATUS"), vm.last_command.get("STDIN") == self._stdin
        if is_ours and (output := self._result(vm.last_command)):
            self.output = output
            return None
        if is_ours and status:
            self._agent_is_down = status == "ERROR" or (self._agent_is_down and status == "EXECUTING")
        is_overdue = time.monotonic() - self._since >= self.job.usual_seconds
        if vm.state == "RUNNING" and (is_overdue or not (status == "EXECUTING" or (is_ours and not status))):
            with suppress(WrongState, UncertainWrite):  # The next look shows what came of it.
                if status == "EXECUTING":
                    self._client.write("vm.cancelexec", vm.id)
                else:
                    self._since = time.monotonic()
                    self._client.write("vm.exec", vm.id, _COMMAND, self._stdin)
        return f"{vm.name} {'has no guest agent that answers' if self._agent_is_down else self.job.doing}"

    def _result(self, command: Mapping[str, str]) -> Output | None:
        if not self.job.script:
            return Output(True, "", "")
        nonce, _newline, text = _decoded(command.get("STDOUT", "")).partition("\n")
        if command.get("STATUS") != "DONE" or nonce != self._nonce:
            return None
        return Output(command.get("RETURN_CODE") == "0", text, _decoded(command.get("STDERR", "")))


def _decoded(text: str) -> str:
    try:
        return base64.b64decode(text).decode(errors="replace")
    except ValueError:
        return ""
