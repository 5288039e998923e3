"""What is stored about a deployment as a whole, in one document, and about each VM, in its tag."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from ..cloud.client import Client
from ..cloud.snapshot import read_vms
from ..cloud.tags import DOCUMENT_TYPE, Details, Key, Tag
from ..cloud.vms import Vm
from ..errors import OneksError
from ..membership.owned import RECORD, OwnedObjects
from ..placement.resolve.context import Context
from ..spec.model import Identity
from .changes import Change, Step
from .ownership import hand_over


def record_steps(context: Context) -> Iterator[Step]:
    owned, deployment = context.owned, context.deployment
    wanted: dict[Key, str | None] = {
        Key.CLUSTER_ID: str(context.home.cluster.id),
        Key.PROVISIONER: deployment.provisioner.name,
    }
    if deployment.identity.protected is not None:
        wanted[Key.PROTECTED] = "YES" if deployment.identity.protected else None
    if owned.record is None:
        yield Step([Change("create", "record", owned.name)], partial(_create, owned, wanted), outdates_plan=True)
    elif differing := {key: value for key, value in wanted.items() if owned.recorded(key) != value}:
        detail = ", ".join(f"{key.lower()} {(value or 'no').lower()}" for key, value in differing.items())
        yield Step([Change("update", "record", owned.name, detail)], partial(remember, owned, differing))
    if owned.record and owned.vms and not owned.recorded(Key.BUILT):
        yield Step([], partial(remember, owned, {Key.BUILT: "YES"}))
    for twin in owned.documents(RECORD)[1:]:
        yield Step([], partial(owned.snapshot.client.delete, "document", twin.id))


def remember(owned: OwnedObjects, details: Details) -> None:
    """Sets details of the record, or removes those that are None."""
    client = owned.snapshot.client
    if owned.record is None:
        _create(owned, details)
        return
    # A vector is replaced whole, and an earlier step may have changed it since the snapshot.
    tag = Tag.read(client.read("document.info", owned.record.id).find("TEMPLATE")) or owned.tag(
        details={Key.KIND: RECORD}
    )
    client.merge("document", owned.record.id, tag.changed(details).attributes())


def mark(client: Client, vm: Vm, details: Details) -> None:
    """Sets details of a VM's tag, or removes those that are None."""
    if tag := read_vms(client, [vm.id])[vm.id].tag:
        client.merge("vm", vm.id, tag.changed(details).attributes())


def refuse_if_protected(owned: OwnedObjects, identity: Identity) -> None:
    is_protected = owned.recorded(Key.PROTECTED) == "YES" if identity.protected is None else identity.protected
    if is_protected and (owned.record or owned.vms):
        raise OneksError(f"Deployment {owned.name} is protected. Set oneks_protected to false to lift that.")


def _create(owned: OwnedObjects, details: Details) -> None:
    attributes = {"NAME": f"oneks-{owned.name}", **owned.tag(details={Key.KIND: RECORD, **details}).attributes()}
    hand_over(owned, "document", owned.snapshot.client.write("document.allocate", attributes, DOCUMENT_TYPE))
