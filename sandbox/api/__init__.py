"""The XML-RPC methods. Importing a module registers those that it defines."""

from . import accounts, images, infrastructure, owned, reads, routers, vms
from .registry import dispatch, writes

__all__ = ["accounts", "dispatch", "images", "infrastructure", "owned", "reads", "routers", "vms", "writes"]
