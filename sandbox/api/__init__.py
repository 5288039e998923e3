"""The XML-RPC methods. Importing a module registers those that it defines."""

from . import accounts, images, infrastructure, owned, reads, routers, vm_hardware, vm_states, vms
from .registry import dispatch, writes

__all__ = [
    "accounts",
    "dispatch",
    "images",
    "infrastructure",
    "owned",
    "reads",
    "routers",
    "vm_hardware",
    "vm_states",
    "vms",
    "writes",
]
