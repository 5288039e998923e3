"""A script of guest/ for one VM, and the commands that it takes to run it there."""

from __future__ import annotations

import secrets
from collections.abc import Generator, Mapping
from dataclasses import dataclass, field
from itertools import count

from ..cloud.vms import Vm
from ..errors import OneksError
from .command import Command, Output
from .script import Pad, archive_pieces, compose, pad_bytes

Values = Mapping[str, object]
Dialogue = Generator[Command, Output, Output]

MOST_PAD_BYTES = 30_000  # An output must fit in one datagram, and an input in about 96 KB.
_NOT_YET, _START_AGAIN = 75, 76  # The exit codes of `not_yet` and `start_again` in guest/common.sh.
_LONGEST_PHRASE = 120


@dataclass(frozen=True)
class Job:
    vm: Vm
    doing: str  # What follows the VM's name while it is awaited: "is installing RKE2".
    script: str
    values: Values = field(default_factory=dict, repr=False)
    is_secret: bool = False  # Its output, or anything else of it, must not stay in the VM.
    has_secret_values: bool = False
    is_long: bool = False  # It runs detached, once contextualisation has ended.
    files: Mapping[str, bytes] | None = field(default=None, repr=False)
    libraries: tuple[str, ...] = ()  # More scripts whose functions it calls.
    most_output: int = 2_000  # In bytes.
    extra_seconds: int = 0  # How much longer than usual one of its commands may take.


class Conversation:
    """`wait` is the number of seconds for which a command may wait in the guest, before it says how far it is."""

    def __init__(self, job: Job, scripts: Mapping[str, str], wait: int) -> None:
        self._job, self._scripts, self._wait = job, scripts, wait
        self._doing, self._name, self._pads = job.doing, "", count()

    def commands(self) -> Dialogue:
        """Is sent the output of each command that it yields, and returns that of the job."""
        while True:
            self._name = secrets.token_hex(8)
            output = yield from self._attempt()
            if output.code != _START_AGAIN:
                break
        if self._job.is_secret:
            yield Command(self._composed(["forget"]), "is clearing its last command", is_secret=False)
        return output

    def _attempt(self) -> Dialogue:
        job, values, names = self._job, dict(self._job.values), [*self._job.libraries, self._job.script]
        if job.files is not None:
            *earlier, last = archive_pieces(job.files)
            for number, piece in enumerate(earlier):
                self._doing = f"is receiving files ({number + 1} of {len(earlier)})"
                output = yield from self._run(["piece"], {"NUMBER": f"{number:04}", "PIECE": piece})
                if not output.succeeded:
                    return output
            values |= {"EARLIER_PIECES": len(earlier), "PIECE": last}
            names.insert(0, "files")
        self._doing = job.doing
        return (yield from self._run(names, values, job.is_long))

    def _run(self, names: list[str], values: Values, is_long: bool = False) -> Dialogue:
        job, pad = self._job, None
        if job.has_secret_values:
            pad = yield from self._pad(values)
        if is_long:
            script = self._composed(["detach", *names], values, pad, "detach")
            again = self._composed(["detach"], entry="follow")
        else:
            script = again = self._composed(names, values, pad)
        while True:
            output = yield Command(script, self._doing, job.is_secret, job.most_output, job.extra_seconds)
            if output.code != _NOT_YET:
                return output
            script, self._doing = again, output.errors.strip()[:_LONGEST_PHRASE] or job.doing

    def _pad(self, values: Values) -> Generator[Command, Output, Pad]:
        vm, name, size = self._job.vm, f"{self._name}-{next(self._pads)}", pad_bytes(values)
        if size > MOST_PAD_BYTES:
            raise OneksError(f"The configuration of {vm.name} is too large to send through the guest agent.")
        script = self._composed(["pad"], {"PAD": name, "BYTES": size})
        pad = Pad(name, (yield Command(script, self._doing, True, size * 4 // 3)).text)
        if not pad.covers(values):
            raise OneksError(f"{vm} could not write to /run/oneks, or lacks head, base64 or tr.")
        return pad

    def _composed(
        self, names: list[str], values: Values | None = None, pad: Pad | None = None, entry: str = "main"
    ) -> str:
        preamble = f"ONEKS_JOB={self._name} ONEKS_WAIT={self._wait}\n"
        return preamble + compose(self._scripts, names, values or {}, pad, entry)
