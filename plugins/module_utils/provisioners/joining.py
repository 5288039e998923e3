"""Installs RKE2 on VMs and waits until their Nodes are Ready."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..cloud.tags import Key
from ..cloud.vms import Vm
from ..errors import OneksError, Stalled
from ..kubernetes.api import ApiError
from ..kubernetes.guest import Job
from ..kubernetes.nodes import Node, read_nodes
from ..kubernetes.rke2 import download_values, log_tail, node_config, release, version_numbers
from ..lifecycle.record import remember
from ..lifecycle.run import Run
from ..placement.existing.drift import installation_digest
from ..placement.resolve.context import Context
from ..spec.model import CONTROL_PLANE
from ..wording import listed
from .access import Access, api_address, servers_of
from .labelling import label, node_of, wanted_labels

_USUAL_INSTALL_SECONDS = 300


def is_up(context: Context, node: Node | None) -> bool:
    # With no network plugin a Node is never Ready, until the user has installed one.
    return node is not None and (node.is_ready or context.deployment.kubernetes.cni == "none")


@dataclass(frozen=True)
class Joining:
    run: Run
    access: Access
    context: Context

    def join(self, vms: Sequence[Vm], version: str | None = None) -> None:
        """One server, or any number of workers. Those that succeed stay joined, whatever becomes of the others."""
        context = self.context
        founds = not servers_of(context.owned)
        if founds:
            self._claim_the_founding(vms[0])
        version = version or self._version_for(vms[0])
        jobs = [self._job(vm, version, founds) for vm in vms]
        outputs = self.access.guests.run(jobs, context.deployment.kubernetes.ready_timeout)
        failures = {
            vm: f"RKE2 could not be installed on {vm}. The end of its log:\n{log_tail(output.errors)}"
            for vm, output in zip(vms, outputs, strict=True)
            if not output.succeeded
        }
        if installed := [vm for vm in vms if vm not in failures]:
            failures |= self._admit(installed, version, founds)
        if failures:
            first, *others = failures
            also = f"\n{listed(vm.name for vm in others)} failed too." if others else ""
            raise OneksError(failures[first] + also)

    def _claim_the_founding(self, vm: Vm) -> None:
        owned = self.context.owned
        if vm.group != CONTROL_PLANE:
            raise OneksError("Workers cannot join before the control plane is up. Run the role control_plane first.")
        if owned.recorded(Key.CNI) and owned.recorded(Key.FOUNDER) != str(vm.id):
            raise OneksError(f"{vm.name} has no control-plane node to join, and must not start an empty cluster.")
        remember(self.run.client, owned, {Key.FOUNDER: vm.id})

    def _version_for(self, vm: Vm) -> str:
        """The cluster's own, since only upgrade may change it. A kubelet must not be newer than any server."""
        running = [server.marked(Key.KUBERNETES) for server in servers_of(self.context.owned)]
        pick = max if vm.group == CONTROL_PLANE else min
        return pick(filter(None, running), key=version_numbers, default=self.context.deployment.kubernetes_version)

    def _job(self, vm: Vm, version: str, founds: bool) -> Job:
        context, is_server = self.context, vm.group == CONTROL_PLANE
        settings, address = context.deployment.kubernetes, api_address(context.owned) or ""
        join_at, token, agent_secret = None, "", ""
        if not founds:
            secrets = self.access.secrets(context)
            # Through the router, a server that is starting could be sent to itself.
            peer = next(server for server in servers_of(context.owned) if server.is_running)
            join_at = peer.addresses[0] if is_server else address
            token, agent_secret = (
                (secrets.server_token, secrets.agent_secret) if is_server else (secrets.agent_token, "")
            )
            if not secrets.agent_secret or secrets.agent_token in ("", secrets.server_token):
                raise OneksError("The servers hold no agent token of their own, so no node can be given one.")
        names = list(filter(None, dict.fromkeys([address, settings.endpoint.partition(":")[0], *settings.api_names])))
        labels = {key: value for key, value in wanted_labels(context, vm).items() if value is not None}
        ranges = [block for network in context.home.networks.values() for block in network.blocks]
        values = {
            **download_values(settings, version, [*names, *ranges]),
            "TYPE": "server" if is_server else "agent",
            "VERSION": release(version),
            "CONFIG": node_config(settings, context.deployment.group(vm.group), vm.name, labels, join_at, names),
            "TOKEN": token,
            "AGENT_SECRET": agent_secret,
        }
        return Job(
            vm,
            "is installing RKE2",
            "install",
            values,
            is_secret=True,
            has_secret_values=True,
            usual_seconds=_USUAL_INSTALL_SECONDS,
        )

    def _admit(self, vms: Sequence[Vm], version: str, founds: bool) -> dict[Vm, str]:
        context, seconds = self.context, self.context.deployment.kubernetes.ready_timeout
        nodes: dict[str, Node] = {}
        stall = ""
        try:
            if founds:
                starting = [f"{vms[0].name} is starting RKE2"]
                self.run.waiter.until(
                    lambda: [] if self.access.read_secrets(context, vms[0], seconds) else starting, seconds
                )
            self.run.waiter.until(lambda: self._not_ready(vms, nodes), seconds)
        except Stalled as error:
            stall = str(error)
        late = [vm for vm in vms if not is_up(context, node_of(vm, nodes))]
        for vm in (vm for vm in vms if vm not in late):
            if founds:
                remember(self.run.client, context.owned, {Key.CNI: context.deployment.kubernetes.cni})
            digest = installation_digest(context.deployment, context.deployment.group(vm.group))
            label(
                self.run,
                context,
                self.access.api(context),
                vm,
                {Key.JOINED: "YES", Key.KUBERNETES: version, Key.RKE2: digest},
            )
        if not late:
            return {}
        unit = "rke2-server" if late[0].group == CONTROL_PLANE else "rke2-agent"
        return dict.fromkeys(
            late, f"{late[0]} did not become Ready. {stall} {self.access.end_of_log(context, late[0], unit)}"
        )

    def _not_ready(self, vms: Sequence[Vm], nodes: dict[str, Node]) -> list[str]:
        try:
            nodes |= read_nodes(self.access.api(self.context))
        except ApiError as error:  # A server that is starting also refuses, until its rights are set up.
            return [str(error).rstrip(".")]
        return [_awaited(vm, nodes) for vm in vms if not is_up(self.context, node_of(vm, nodes))]


def _awaited(vm: Vm, nodes: Mapping[str, Node]) -> str:
    return f"{vm.name} {'is not Ready' if node_of(vm, nodes) else 'has not registered'}"
