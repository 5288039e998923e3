"""What commands in guests leave on a VM, and why a host may not return their results."""

from __future__ import annotations

import re
from contextlib import suppress

from ..errors import NoSuchObject, NotAuthorized, Refused
from . import kinds
from .client import Client
from .fields import ids
from .hosts import Host
from .lookups import read_vms
from .vms import Vm

MISSING_PROBE = (
    "Have an administrator copy kvm-probes.d/vm/execution/exec.rb to qemu-probes.d/vm/execution, "
    "in /var/lib/one/remotes/im, and run `onehost sync --force`."
)
_COMMAND_ERROR = re.compile(r"[^\n]{0,40}: EXEC(?:_?CANCEL)?: ")  # After the time, the driver's action.


def clear_command_error(client: Client, vm: Vm) -> None:
    """A command that came before the guest agent leaves an ERROR, and OpenNebula never takes it off."""
    if _COMMAND_ERROR.match(vm.attributes.get("ERROR", "")):
        with suppress(Refused):  # It only looks bad.
            client.merge(kinds.VM, vm.id, {"ERROR": ""})


def may_lack_the_probe(host: Host) -> bool:
    return host.attribute("IM_MAD") == "qemu"


def read_host_with_its_vms(client: Client, host_id: int) -> tuple[Host, list[Vm]] | None:
    """None for a user who cannot see the host."""
    try:
        element = client.read("host.info", host_id)
    except (NotAuthorized, NoSuchObject):
        return None
    return Host.read(element, {}, dict), list(read_vms(client, ids(element, "VMS")).values())
