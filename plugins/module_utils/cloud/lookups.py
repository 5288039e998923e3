"""The present state of single objects, for a wait or just before a write."""

from __future__ import annotations

from collections.abc import Iterable

from .client import Client
from .networks import Router
from .storage import Image
from .tags import Tag
from .vms import Vm


def read_vms(client: Client, vm_ids: Iterable[int]) -> dict[int, Vm]:
    """In one call. A terminated VM is listed, as DONE, and one that the user may not read is left out."""
    wanted = ",".join(map(str, vm_ids))
    vms = map(Vm.read, client.read("vmpool.infoset", wanted, True)) if wanted else ()
    return {vm.id: vm for vm in vms}


def read_vm(client: Client, vm_id: int) -> Vm:
    """With all its history, which a pool leaves out."""
    return Vm.read(client.read("vm.info", vm_id))


def read_image(client: Client, image_id: int) -> Image:
    return Image.read(client.read("image.info", image_id))


def read_router(client: Client, router_id: int) -> Router:
    return Router.read(client.read("vrouter.info", router_id))


def read_document_tag(client: Client, document_id: int) -> Tag | None:
    return Tag.read(client.read("document.info", document_id).find("TEMPLATE"))
