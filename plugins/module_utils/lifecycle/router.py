"""The virtual router: the nodes' way out, and the balancer of the control plane."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import partial

from ..cloud.networks import Router
from ..cloud.snapshot import read_vms
from ..cloud.template import Attributes
from ..cloud.vms import Vm
from ..errors import NotAuthorized, OneksError
from ..kubernetes.rke2 import API_PORT, JOIN_PORT
from ..placement.estate import Estate
from ..placement.survey import Survey
from ..spec.model import CONTROL_PLANE, ROUTER
from .blueprint import nic, target_at
from .changes import Change, Step
from .ownership import hand_over
from .record import remember
from .run import Run

_BACK_END = re.compile(r"ONEAPP_VNF_HAPROXY_LB0_SERVER(\d+)_HOST")
_MERGE = 1


def router_steps(survey: Survey) -> Iterator[Step]:
    """The router itself, which holds the two addresses, and the template that OpenNebula wants for its VMs."""
    estate = survey.estate
    if not estate.routers:
        yield Step([Change("create", "vrouter", f"{estate.name}-router")], partial(_create, survey), outdates_plan=True)
    elif estate.recorded("ADDRESSES") != (addresses := " ".join(estate.routers[0].addresses)):
        yield Step([], partial(remember, estate, ADDRESSES=addresses))
    if not estate.templates:
        name = estate.template_name(ROUTER)
        yield Step([Change("create", "template", name)], partial(_create_template, estate, name), outdates_plan=True)


def gateway_context(survey: Survey) -> Attributes:
    public = survey.home.networks["public"]
    servers = ",".join(survey.deployment.kubernetes.dns_servers or public.dns_servers)
    return {
        "ONEAPP_VNF_ROUTER4_ENABLED": True,
        "ONEAPP_VNF_NAT4_ENABLED": True,
        "ONEAPP_VNF_NAT4_INTERFACES_OUT": "eth0",
        "ONEAPP_VNF_DNS_ENABLED": True,
        "ONEAPP_VNF_DNS_USE_ROOTSERVERS": not servers,
        "ONEAPP_VNF_DNS_NAMESERVERS": servers or None,
    }


def create_router_vm(run: Run, survey: Survey, name: str, attributes: Attributes) -> int:
    router, template = survey.estate.routers[0], survey.estate.templates[0]
    context = {**gateway_context(survey), **_balancer_context(survey, 0), **attributes["CONTEXT"]}
    run.client.write("vrouter.instantiate", router.id, 1, template.id, name, True, {**attributes, "CONTEXT": context})
    return max(Router.read(run.client.read("vrouter.info", router.id)).vm_ids)


def balancer_steps(run: Run, survey: Survey, routers: Sequence[Vm]) -> Iterator[Step]:
    """Static back ends, so that the API does not depend on OneGate."""
    for vm in routers:
        context = _balancer_context(survey, sum(bool(_BACK_END.fullmatch(key)) for key in vm.context))
        if vm.state in ("RUNNING", "POWEROFF") and any(vm.context.get(key) != item for key, item in context.items()):
            change = Change("update", "vm", vm.name, "balance the control plane")
            yield Step([change], partial(_reconfigure, run, vm, context))


def _balancer_context(survey: Survey, at_least: int) -> dict[str, str]:
    servers = [vm.addresses[0] for vm in survey.estate.vms_of(CONTROL_PLANE) if vm.addresses and not vm.is_ending]
    # A merge cannot remove a key, so a place that is no longer needed repeats a server, which the router ignores.
    servers += servers[:1] * (at_least - len(servers))
    context = {"ONEAPP_VNF_HAPROXY_ENABLED": "YES"}
    for number, port in enumerate((API_PORT, JOIN_PORT)):
        prefix = f"ONEAPP_VNF_HAPROXY_LB{number}"
        context |= {f"{prefix}_IP": "<ETH0_EP0>", f"{prefix}_PORT": str(port)}
        for place, address in enumerate(servers):
            context |= {f"{prefix}_SERVER{place}_HOST": address, f"{prefix}_SERVER{place}_PORT": str(port)}
    return context


def _reconfigure(run: Run, vm: Vm, context: dict[str, str]) -> None:
    run.client.write("vm.updateconf", vm.id, {"CONTEXT": context}, _MERGE)
    run.waiter.until(
        lambda: [f"{vm.name} is taking its new context"] * (read_vms(run.client, [vm.id])[vm.id].state == "HOTPLUG")
    )


def _create(survey: Survey) -> None:
    estate = survey.estate
    target = target_at(survey, survey.deployment.group(ROUTER), None)
    # Nodes and kubeconfigs know the addresses of a router that was lost, so its successor takes them again.
    known = (estate.recorded("ADDRESSES") or "").split() if estate.vms else []
    public, private = known if len(known) == 2 else (survey.deployment.public_address, None)
    nics = [
        {**nic(target, network), "FLOATING_IP": True, "IP": address if address and network.holds(address) else None}
        for network, address in zip(target.networks, (public, private), strict=True)
    ]
    nics[0]["FLOATING_ONLY"] = True
    attributes = {"NAME": f"{estate.name}-router", "NIC": nics, **estate.tag(ROUTER).attributes()}
    try:
        hand_over(estate, "vrouter", estate.snapshot.client.write("vrouter.allocate", attributes))
    except NotAuthorized as error:
        if "CREATE VROUTER" not in str(error):
            raise
        user = estate.snapshot.caller
        raise OneksError(
            f"User {user.name} may not create a virtual router. Ask an administrator for "
            f"`oneacl create '#{user.id} VROUTER/* CREATE'`, or set oneks_router.enabled to false."
        ) from None


def _create_template(estate: Estate, name: str) -> None:
    attributes = {"NAME": name, "VROUTER": True, **estate.tag(ROUTER).attributes()}
    hand_over(estate, "template", estate.snapshot.client.write("template.allocate", attributes))
