"""The virtual router: the nodes' way out, and the balancer of the control plane."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import partial

from ..cloud import kinds, writes
from ..cloud.lookups import read_router, read_vms
from ..cloud.tags import Key
from ..cloud.template import Attributes
from ..cloud.vms import Vm
from ..errors import MayNotCreate, OneksError
from ..placement.model.router_description import balancer_context, describe_router, describe_router_template
from ..placement.resolve.context import Context
from ..spec.model import ROUTER
from .changes import Change, Step
from .ownership import create_owned
from .record import remember
from .run import Run

_BACK_END = re.compile(r"ONEAPP_VNF_HAPROXY_LB0_SERVER(\d+)_HOST")


def router_steps(run: Run, context: Context) -> Iterator[Step]:
    """The router itself, which holds the two addresses, and the template that OpenNebula wants for its VMs."""
    owned = context.owned
    if not owned.routers:
        yield Step(
            [Change("create", kinds.ROUTER, f"{owned.name}-router")], partial(_create, run, context), outdates_plan=True
        )
    elif owned.recorded(Key.ADDRESSES) != (addresses := " ".join(owned.routers[0].addresses)):
        yield Step([], partial(remember, run.client, owned, {Key.ADDRESSES: addresses}))
    if not owned.templates:
        name = owned.template_name(ROUTER)
        attributes = describe_router_template(context).attributes
        create = partial(create_owned, run.client, owned, kinds.TEMPLATE, attributes)
        yield Step([Change("create", kinds.TEMPLATE, name)], create, outdates_plan=True)


def create_router_vm(run: Run, context: Context, name: str, attributes: Attributes) -> int:
    router, template = context.owned.routers[0], context.owned.templates[0]
    writes.add_vm_to_router(run.client, router.id, template.id, name, attributes)
    return max(read_router(run.client, router.id).vm_ids)


def balancer_steps(run: Run, context: Context, routers: Sequence[Vm]) -> Iterator[Step]:
    """Static back ends, so that the API does not depend on OneGate."""
    for vm in routers:
        guest_context = balancer_context(context, sum(bool(_BACK_END.fullmatch(key)) for key in vm.context))
        if vm.state in ("RUNNING", "POWEROFF") and any(
            vm.context.get(key) != item for key, item in guest_context.items()
        ):
            change = Change("update", kinds.VM, vm.name, "balance the control plane")
            yield Step([change], partial(_reconfigure, run, vm, guest_context))


def _reconfigure(run: Run, vm: Vm, guest_context: dict[str, str]) -> None:
    writes.update_context(run.client, vm.id, guest_context)
    run.waiter.until(
        lambda: [
            f"{vm.name} is taking its new context"
            for now in read_vms(run.client, [vm.id]).values()
            if now.state == "HOTPLUG"
        ]
    )


def _create(run: Run, context: Context) -> None:
    owned = context.owned
    try:
        create_owned(run.client, owned, kinds.ROUTER, describe_router(context).attributes)
    except MayNotCreate:
        user = owned.snapshot.caller
        raise OneksError(
            f"User {user.name} may not create a virtual router. Ask an administrator for "
            f"`oneacl create '#{user.id} VROUTER/* CREATE'`, or set oneks_router.enabled to false."
        ) from None
