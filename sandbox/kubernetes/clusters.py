"""A cluster behind each virtual router, started when one of its VMs first gets a command."""

import logging
import tempfile
import threading
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from ..agent import GuestResult
from ..box import Sandbox
from ..model import Vm
from .api import ImitatedApi
from .endpoint import PORT
from .guests import Guests
from .rke2 import JoinRefused


@dataclass
class _Cluster:
    guests: Guests
    resources: ExitStack
    vms: set[Vm] = field(default_factory=set)


class Clusters:
    """Is the sandbox's `guest` for the length of a `with` block. What goes wrong is logged, once."""

    def __init__(self, box: Sandbox) -> None:
        self._box = box
        self._by_address: dict[str | None, _Cluster] = {}
        self._told: set[str] = set()
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        self._box.guest = self._execute
        return self

    def __exit__(self, *_: object) -> None:
        self._box.guest = None
        with self._lock:
            for cluster in self._by_address.values():
                cluster.resources.close()

    def _execute(self, vm: Vm, command: str, stdin: bytes) -> GuestResult | None:
        address = self._box.public_address(vm)
        try:
            guests = self._guests_at(address, vm)
        except (OSError, ValueError) as error:
            return self._failure(f"The sandbox cannot serve Kubernetes at {address}:{PORT}: {error}.")
        try:
            return guests(vm, command, stdin)
        except (OSError, JoinRefused) as error:
            return self._failure(f"{vm.name} in the sandbox: {error}")

    def _failure(self, message: str) -> GuestResult:
        if message not in self._told:
            self._told.add(message)
            logging.getLogger(__name__).error(message)
        return GuestResult(1, stderr=message)

    def _guests_at(self, address: str | None, vm: Vm) -> Guests:
        with self._lock:
            earlier = self._by_address.get(address)
            if earlier and all(member.state == "DONE" for member in earlier.vms):
                self._by_address.pop(address).resources.close()
            if address not in self._by_address:
                self._by_address[address] = _start(address)
            self._by_address[address].vms.add(vm)
            return self._by_address[address].guests


def _start(address: str | None) -> _Cluster:
    """VMs behind no router, such as seeds, run commands too, but their API is not served."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="oneks-sandbox-")))
        kubernetes = ImitatedApi(folder / "kubernetes", address or "127.0.0.1")
        if address:
            stack.enter_context(kubernetes)
        return _Cluster(stack.enter_context(Guests(folder / "guests", kubernetes)), stack.pop_all())
