"""What plays the guest agent: it gets a VM, a command and its input."""

from collections.abc import Callable
from typing import NamedTuple

from .model import Vm


class GuestResult(NamedTuple):
    return_code: int | None = 0  # None after a signal.
    stdout: bytes | str = b""
    stderr: bytes | str = b""


Guest = Callable[[Vm, str, bytes], GuestResult | None]
