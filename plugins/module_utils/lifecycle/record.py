"""What is stored about a deployment as a whole, in one document, and about each VM, in its tag."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial

from ..cloud import kinds, writes
from ..cloud.client import Client
from ..cloud.lookups import read_document_tag, read_vms
from ..cloud.tags import Details, Key
from ..cloud.vms import Vm
from ..errors import OneksError
from ..membership.owned import RECORD, OwnedObjects
from ..placement.resolve.context import Context
from ..spec.model import Identity
from .changes import Change, Step
from .ownership import hand_over


def record_steps(client: Client, context: Context, variables: Details | None = None) -> Iterator[Step]:
    """`variables` are set only where the stored ones are outdated."""
    owned, deployment = context.owned, context.deployment
    wanted: dict[Key, str | None] = {
        Key.CLUSTER_ID: str(context.home.cluster.id),
        Key.PROVISIONER: deployment.provisioner.name,
    }
    if owned.team:
        wanted[Key.TEAM] = str(owned.team.id)
    if deployment.identity.protected is not None:
        wanted[Key.PROTECTED] = "YES" if deployment.identity.protected else None
    if owned.record is None:
        create = partial(remember, client, owned, {**wanted, **(variables or {})})
        yield Step([Change("create", "record", owned.name)], create, outdates_plan=True)
        return
    if differing := {key: value for key, value in wanted.items() if owned.recorded(key) != value}:
        detail = ", ".join(f"{key.lower()} {(value or 'no').lower()}" for key, value in differing.items())
        yield Step([Change("update", "record", owned.name, detail)], partial(remember, client, owned, differing))
    if variables:
        # The first time is a change to report, since an earlier release then refuses the record.
        first = [] if owned.recorded(Key.VARIABLES) else [Change("update", "record", owned.name, "variables stored")]
        yield Step(first, partial(remember, client, owned, variables))
    yield from census_steps(client, owned)
    for twin in owned.documents(RECORD)[1:]:
        yield Step([], partial(client.delete, kinds.DOCUMENT, twin.id))


def census_steps(client: Client, owned: OwnedObjects) -> Iterator[Step]:
    if owned.record and any(owned.recorded(key) != value for key, value in census(owned).items()):
        yield Step([], partial(remember, client, owned, census(owned)))


def census(owned: OwnedObjects, created: Mapping[int, str] | None = None) -> Details:
    """The VMs, so that one which loses its tag is still known, and each group that has had one.

    `created` has the group of each VM that is newer than the snapshot.
    """
    groups = {**{vm.id: vm.group for vm in owned.vms}, **(created or {})}
    if not (groups or owned.recorded(Key.BUILT)):
        return {}
    names = {*groups.values(), *(owned.recorded(Key.GROUPS) or "").split()}
    details = {Key.BUILT: "YES", Key.GROUPS: " ".join(sorted(names))}
    if owned.provisioner is None or owned.provisioner.makes_vms:
        details[Key.VMS] = " ".join(map(str, sorted({*groups, *owned.strayed})))
    return details


def remember(client: Client, owned: OwnedObjects, details: Details) -> None:
    """Sets details of the record, or removes those that are None."""
    new = owned.tag(details={Key.KIND: RECORD})
    if owned.record is None:
        attributes = {"NAME": f"oneks-{owned.name}", **new.changed(details).attributes()}
        hand_over(client, owned, kinds.DOCUMENT, writes.create_document(client, attributes))
    else:
        # A vector is replaced whole, and an earlier step may have changed it since the snapshot.
        tag = read_document_tag(client, owned.record.id) or new
        client.merge(kinds.DOCUMENT, owned.record.id, tag.changed(details).attributes())


def mark(client: Client, vm: Vm, details: Details) -> None:
    """Sets details of a VM's tag, or removes those that are None."""
    if tag := read_vms(client, [vm.id])[vm.id].tag:
        client.merge(kinds.VM, vm.id, tag.changed(details).attributes())


def refuse_if_protected(owned: OwnedObjects, identity: Identity) -> None:
    is_protected = owned.recorded(Key.PROTECTED) == "YES" if identity.protected is None else identity.protected
    if is_protected and (owned.record or owned.vms):
        raise OneksError(
            f"Deployment {owned.name} is protected. Set oneks_protected to false to remove the protection."
        )
