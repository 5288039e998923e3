"""The provisioner `direct`: the lifecycle makes every VM, and RKE2 is installed on them."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

from ..cloud.tags import Key
from ..cloud.vms import Vm
from ..errors import OneksError
from ..kubernetes.api import Api, ApiError
from ..kubernetes.drain import cordon, drain, leave_etcd, uncordon
from ..kubernetes.guest import Job
from ..kubernetes.nodes import VM_ID, Node, read_nodes
from ..kubernetes.rke2 import log_tail
from ..lifecycle.changes import Change, Step
from ..lifecycle.gate import changes_of, confirm, end_vms
from ..lifecycle.record import mark
from ..placement.existing.members import find_members
from ..placement.existing.quorum import may_disturb
from ..placement.existing.removals import Cause, Removal
from ..placement.resolve.context import Context
from ..spec.model import CONTROL_PLANE, ROUTER, SEED
from .access import WithKubernetes, servers_of
from .joining import Joining, is_up
from .labelling import label_steps, node_of, node_vms
from .seed import BEFORE_THE_NODES, probe


class Direct(WithKubernetes):
    nodes_need_the_router = True

    def needs_the_seed(self, context: Context) -> bool:
        return not all(vm.marked(Key.JOINED) for vm in context.owned.vms_of(CONTROL_PLANE))

    def steps(self, context: Context, groups: Collection[str] | None) -> Iterator[Step]:
        owned, asked = context.owned, groups or ()
        yield from self.access.wiping_steps(owned.vms)
        seed = next((vm for vm in owned.vms_of(SEED) if vm.is_running), None)
        if seed and SEED in asked and not seed.marked(Key.PROVED) and not servers_of(owned):
            yield Step([Change("check", "seed", seed.name)], partial(self._prove, context, seed), outdates_plan=True)
        if groups is not None and not set(groups) - {ROUTER, SEED}:
            return
        if file := self.access.file(context):
            file.read()  # A path that must not be overwritten is better refused before the wait than after it.
        yield from self.connecting_steps(context)
        api = self.access.known_api(context)
        nodes = read_nodes(api) if api else {}
        yield from self._pruning_steps(context, api, nodes)
        yield from self._joining_steps(context, asked)
        joined = [vm for vm in node_vms(context) if vm.marked(Key.JOINED)]
        if groups is not None and (joined or self.run.check_mode):
            yield from self.access.kubeconfig_steps(context, api)
        if seed and CONTROL_PLANE in asked and servers_of(owned):
            retirement = Removal(seed, Cause.SEED_RETIRED)
            yield Step(changes_of([retirement]), partial(self._retire, context, retirement))
        yield from label_steps(self.run, context, joined, api, nodes)
        unwell = [vm for vm in joined if api and not is_up(context, node_of(vm, nodes))]
        self.warnings = [f"Node {vm.name} is {'not Ready' if vm.name in nodes else 'missing'}." for vm in unwell]

    def healthy(self, context: Context, vms: Sequence[Vm]) -> list[Vm]:
        running = super().healthy(context, vms)
        if (api := self.access.known_api(context)) is None:
            return running
        nodes = read_nodes(api)
        return [vm for vm in running if is_up(context, node_of(vm, nodes))]

    def enlist(self, context: Context, vm: Vm, version: str | None) -> None:
        if context.deployment.group(vm.group).is_node:
            Joining(self.run, self.access, context).join([vm], version)

    def back_up(self, context: Context) -> None:
        servers = self.healthy(context, servers_of(context.owned))
        jobs = [Job(vm, "is saving a snapshot of etcd", "snapshot", usual_seconds=300) for vm in servers]
        for vm, output in zip(
            servers, self.access.guests.run(jobs, context.deployment.kubernetes.ready_timeout), strict=True
        ):
            if not output.succeeded:
                raise OneksError(
                    f"{vm} could not save a snapshot of etcd, so nothing was replaced:\n{log_tail(output.errors)}"
                )

    def remove(self, context: Context, removals: Sequence[Removal]) -> None:
        confirm(self.run, removals)
        in_cluster = [
            item
            for item in removals
            if item.vm.group not in (ROUTER, SEED) and item.vm.has_run and servers_of(context.owned)
        ]
        end_vms(self.run, [item for item in removals if item not in in_cluster])
        if workers := [item for item in in_cluster if item.vm.group != CONTROL_PLANE]:
            self._take_out(context, self.access.api(context), workers)
        members = servers_of(context.owned)
        for removal in (item for item in in_cluster if item.vm.group == CONTROL_PLANE):
            server = removal.vm
            others = [vm for vm in members if vm.id != server.id]
            if len(others) < len(members) and not (
                others and may_disturb(server, members, self.healthy(context, members))
            ):
                raise OneksError(
                    f"Removing {server.name} would cost etcd its quorum, so it stays. Repair the others first."
                )
            self._take_out(context, self.access.api(context, without=server), [removal])
            members = others

    def _take_out(self, context: Context, api: Api, removals: Sequence[Removal]) -> None:
        known, seconds = read_nodes(api), context.deployment.kubernetes.drain_timeout
        nodes = {item.vm: node for item in removals if (node := node_of(item.vm, known))}
        try:
            for node in nodes.values():  # All first, or a pod could move to the next node to go.
                cordon(api, node)
            for node in nodes.values():
                drain(api, self.run.waiter, node, seconds)
        except OneksError:
            with suppress(ApiError):
                uncordon(api, list(nodes.values()))
            raise
        for vm, node in nodes.items():
            if vm.group == CONTROL_PLANE:
                mark(self.run.client, vm, {Key.LEAVING: "YES"})  # A server cannot come back from the next step.
                leave_etcd(api, self.run.waiter, node, seconds)
        end_vms(self.run, removals)
        for node in nodes.values():
            api.delete(node.path)

    def _pruning_steps(self, context: Context, api: Api | None, nodes: Mapping[str, Node]) -> Iterator[Step]:
        """Nodes whose VM is gone. RKE2 refuses a new node under a name that is still taken."""
        living = {str(vm.id) for vm in context.owned.vms}
        for node in nodes.values():
            if api and VM_ID in node.labels and node.labels[VM_ID] not in living:
                change = Change("remove", "node", node.name, "its VM is gone")
                yield Step([change], partial(self._prune, context, api, node))

    def _prune(self, context: Context, api: Api, node: Node) -> None:
        leave_etcd(api, self.run.waiter, node, context.deployment.kubernetes.drain_timeout)
        api.delete(node.path)

    def _joining_steps(self, context: Context, groups: Collection[str]) -> Iterator[Step]:
        kept = find_members(context).kept
        waiting = [
            vm for vm in node_vms(context) if vm.group in groups and not vm.marked(Key.JOINED) and vm in kept[vm.group]
        ]
        founder = context.owned.recorded(Key.FOUNDER)
        servers = sorted((vm for vm in waiting if vm.group == CONTROL_PLANE), key=lambda vm: str(vm.id) != founder)
        workers = [vm for vm in waiting if vm.group != CONTROL_PLANE]
        for batch in filter(None, [*([server] for server in servers), workers]):
            join = partial(Joining(self.run, self.access, context).join, batch)
            yield Step([Change("join", "node", vm.name) for vm in batch], join, outdates_plan=True)

    def _prove(self, context: Context, seed: Vm) -> None:
        probe(self.access.guests, context, seed, BEFORE_THE_NODES)
        mark(self.run.client, seed, {Key.PROVED: "YES"})

    def _retire(self, context: Context, retirement: Removal) -> None:
        probe(self.access.guests, context, retirement.vm, ["api"])
        end_vms(self.run, [retirement])
