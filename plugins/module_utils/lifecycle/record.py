"""What is stored about a deployment as a whole, in one document, and about each VM, in its tag."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from ..cloud.client import Client
from ..cloud.snapshot import read_vms
from ..cloud.tags import DOCUMENT_TYPE, Tag
from ..cloud.vms import Vm
from ..errors import OneksError
from ..placement.estate import RECORD, Estate
from ..placement.survey import Survey
from ..spec.model import Identity
from .changes import Change, Step
from .ownership import hand_over


def record_steps(survey: Survey) -> Iterator[Step]:
    estate, deployment = survey.estate, survey.deployment
    wanted: dict[str, str | None] = {"CLUSTER_ID": str(survey.home.cluster.id), "PROVISIONER": deployment.provisioner}
    if deployment.identity.protected is not None:
        wanted["PROTECTED"] = "YES" if deployment.identity.protected else None
    if estate.record is None:
        yield Step([Change("create", "record", estate.name)], partial(_create, estate, wanted), outdates_plan=True)
    elif differing := {key: value for key, value in wanted.items() if estate.recorded(key) != value}:
        detail = ", ".join(f"{key.lower()} {(value or 'no').lower()}" for key, value in differing.items())
        yield Step([Change("update", "record", estate.name, detail)], partial(remember, estate, **differing))
    if estate.record and estate.vms and not estate.recorded("BUILT"):
        yield Step([], partial(remember, estate, BUILT="YES"))
    for twin in estate.documents(RECORD)[1:]:
        yield Step([], partial(estate.snapshot.client.delete, "document", twin.id))


def remember(estate: Estate, **details: object) -> None:
    """Sets details of the record, or removes those that are None."""
    client = estate.snapshot.client
    if estate.record is None:
        _create(estate, details)
        return
    # A vector is replaced whole, and an earlier step may have changed it since the snapshot.
    tag = Tag.read(client.read("document.info", estate.record.id).find("TEMPLATE")) or estate.tag(KIND=RECORD)
    client.merge("document", estate.record.id, tag.changed(**details).attributes())


def mark(client: Client, vm: Vm, **details: object) -> None:
    """Sets details of a VM's tag, or removes those that are None."""
    if tag := read_vms(client, [vm.id])[vm.id].tag:
        client.merge("vm", vm.id, tag.changed(**details).attributes())


def refuse_if_protected(estate: Estate, identity: Identity) -> None:
    is_protected = estate.recorded("PROTECTED") == "YES" if identity.protected is None else identity.protected
    if is_protected and (estate.record or estate.vms):
        raise OneksError(f"Deployment {estate.name} is protected. Set oneks_protected to false to lift that.")


def _create(estate: Estate, details: dict[str, str | None] | dict[str, object]) -> None:
    attributes = {"NAME": f"oneks-{estate.name}", **estate.tag(KIND=RECORD, **details).attributes()}
    hand_over(estate, "document", estate.snapshot.client.write("document.allocate", attributes, DOCUMENT_TYPE))
