"""The provisioner `direct`: the lifecycle makes every VM, and RKE2 is installed on them."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial

from ...cloud.tags import Key
from ...cloud.vms import Vm
from ...clusters.control_plane import is_working
from ...errors import OneksError, Stalled
from ...kubernetes.api import Api, ApiError
from ...kubernetes.nodes import (
    VM_ID,
    Node,
    cordon,
    delete_node,
    drain,
    drain_closes,
    leave_etcd,
    losses_of_draining,
    read_nodes,
    stop_listeners,
    uncordon,
)
from ...lifecycle.gate import changes_of, confirm, end_vms
from ...lifecycle.journal import Change, Step
from ...lifecycle.record import mark, remember
from ...lifecycle.router import await_contexts, changing_back_ends, restart_balancers
from ...placement.checks.rke2 import running_agreement
from ...placement.existing.members import find_members
from ...placement.existing.recovery import recovery_hint, replacement_hint
from ...placement.existing.removals import Cause, Removal
from ...placement.resolve.context import Context
from ...placement.verdict import PlannedVm
from ...spec.model import CONTROL_PLANE, ROUTER, SEED
from ...spec.rke2_options import agreed_text
from ...waiter import Task
from ...wording import listed
from ..access import kubeconfig_file, nodes_of
from ..base import WithKubernetes
from ..labelling import is_up, label_steps, node_of, node_vms
from .backing_up import back_up_for_an_upgrade, schedule_warnings
from .etcd import extra_members, pause_server, stop_server
from .joining import Joining, Restoration, manifest_steps
from .keys import key_steps
from .probes import BEFORE_THE_NODES, probe
from .routers import await_routers, diverting, sending_back_ends


class Direct(WithKubernetes):
    nodes_need_the_router = True
    restoration: Restoration | None = None  # While it is set, the first server starts from a snapshot.
    _serving: Collection[int] = ()  # The routers that served when they were last asked.

    def needs_the_seed(self, context: Context) -> bool:
        return not all(vm.marks.has_joined for vm in context.owned.vms_of(CONTROL_PLANE))

    def steps(self, context: Context, groups: Collection[str] | None) -> Iterator[Step]:
        owned, asked = context.owned, groups or ()
        yield from self.access.wiping_steps(owned.vms)
        seed = next((vm for vm in owned.vms_of(SEED) if vm.is_running), None)
        if seed and SEED in asked and not seed.marks.is_proved and not context.control_plane.members:
            yield Step([Change("check", "seed", seed.name)], partial(self._prove, context, seed), outdates_plan=True)
        if groups is not None and not set(groups) - {ROUTER, SEED}:
            return
        file = kubeconfig_file(context)
        if file and groups is not None and (obstacle := file.obstacle()):
            raise OneksError(obstacle)  # Better before the wait than after it.
        yield from self.access.connecting_steps(context)
        api = self.access.known_api(context)
        nodes = nodes_of(context, api) if api else {}
        yield from self._pruning_steps(context, api, nodes)
        yield from self._joining_steps(context, asked)
        joined = [vm for vm in node_vms(context) if vm.marks.has_joined]
        if groups is not None and (joined or self.run.check_mode):
            yield from self.access.kubeconfig_steps(context)
        if CONTROL_PLANE in asked and context.control_plane.members:
            yield from manifest_steps(self.access.guests, context)
            if (agreed := agreed_text(running_agreement(context))) != owned.recorded.agreed_options:
                yield Step([], partial(remember, self.run.client, owned, {Key.AGREED: agreed}))
        if seed and CONTROL_PLANE in asked and context.control_plane.members:
            retirement = Removal(seed, Cause.SEED_RETIRED)
            yield Step(changes_of([retirement]), partial(self._retire, context, retirement))
        yield from key_steps(
            self, context, [ROUTER, *asked] if CONTROL_PLANE in asked and ROUTER not in asked else asked
        )
        yield from label_steps(self.run, context, joined, api, nodes)
        unwell = [vm for vm in joined if api and not is_up(context, node_of(vm, nodes))]
        self.warnings = [f"Node {vm.name} is {'not Ready' if vm.name in nodes else 'missing'}." for vm in unwell]
        self.warnings += schedule_warnings(context)

    def arrival_changes(self, vm: PlannedVm) -> list[Change]:
        if vm.group.role == SEED:
            return [Change("check", "seed", vm.name)]
        return [Change("join", "node", vm.name)] if vm.group.is_node else []

    def enlist(self, context: Context, vm: Vm, version: str | None) -> None:
        if context.deployment.group(vm.group).is_node:
            self._join(context, [vm], version)
        elif vm.group == ROUTER:
            predecessor = vm.marks.replaces
            await_routers(self.access.guests, context, leaving=() if predecessor is None else [predecessor])

    def drain(self, context: Context, vm: Vm) -> None:
        if vm.group == ROUTER:
            await_routers(self.access.guests, context, leaving=[vm.id])
        elif vm.marks.has_joined and (node := node_of(vm, read_nodes(api := self.access.api(context)))):
            if vm.group == CONTROL_PLANE:  # Its API gets requests until just before it stops.
                self._drain(context, api, [node])
            else:
                diverting_it = partial(self._diverting, context, vm)
                self._drain_and_divert(context, api, [node], diverting_it(is_away=True), diverting_it(is_away=False))

    def wind_down(self, context: Context, vm: Vm) -> None:
        if not vm.marks.has_joined:
            return
        if vm.group == CONTROL_PLANE:
            seconds = context.deployment.kubernetes.ready_timeout
            self.run.waiter.finish(self._diverting(context, vm, is_away=True), seconds)
        self._close_connections(context, self.access.api(context), [vm])
        if vm.group == CONTROL_PLANE:
            pause_server(self.access.guests, context, vm)

    def bring_back(self, context: Context, vm: Vm, version: str | None) -> None:
        waiter, seconds = self.run.waiter, context.deployment.kubernetes.ready_timeout
        joining = Joining(self.run, self.access, context)
        if vm.group == ROUTER:
            await_routers(self.access.guests, context)
        elif vm.marks.has_joined and vm.group == CONTROL_PLANE and version:
            # Its API passes the router's check until RKE2 restarts it, so it is kept out for that long.
            with ExitStack() as diversion:
                diversion.enter_context(waiter.meanwhile(self._diverting(context, vm, is_away=True), seconds))
                joining.rejoin(vm, version, before_the_install=diversion.close)
            waiter.finish(self._diverting(context, vm, is_away=False), seconds)
        elif vm.marks.has_joined:
            with waiter.meanwhile(self._diverting(context, vm, is_away=False), seconds):
                joining.rejoin(vm, version)

    def _diverting(self, context: Context, vm: Vm, is_away: bool) -> Task[None]:
        self._serving = yield from diverting(self.access.guests, context, vm, is_away, self._serving)

    def await_ready(self, context: Context, vm: Vm) -> None:
        if vm.group == ROUTER:
            await_routers(self.access.guests, context)
        super().await_ready(context, vm)

    def hint_for_a_sick_node(self, vm: Vm) -> str:
        if vm.marks.changing:
            return recovery_hint(vm)
        if vm.marks.has_joined:
            return f"Read its log, or run `onevm reboot {vm.id}`. {replacement_hint(vm)}"
        return super().hint_for_a_sick_node(vm)

    def await_routers(self, context: Context) -> Collection[int]:
        return await_routers(self.access.guests, context)

    def sending_back_ends(self, context: Context, wanted: Mapping[Vm, Mapping[str, str]]) -> Task[None]:
        return sending_back_ends(self.access.guests, context, wanted)

    def workers_to_join(self, context: Context) -> list[Vm]:
        return [vm for vm in node_vms(context) if vm.group != CONTROL_PLANE and not vm.marks.has_joined]

    def must_leave_the_cluster(self, context: Context, vm: Vm) -> bool:
        return vm.group not in (ROUTER, SEED) and vm.has_run and bool(context.control_plane.members)

    def back_up(self, context: Context) -> None:
        back_up_for_an_upgrade(self.run, self.access, context, self.control_plane(context).well)

    def remove(self, context: Context, removals: Sequence[Removal]) -> None:
        confirm(self.run, removals)
        in_cluster = [item for item in removals if self.must_leave_the_cluster(context, item.vm)]
        self._end_outsiders(context, [item for item in removals if item not in in_cluster])
        if workers := [item for item in in_cluster if item.vm.group != CONTROL_PLANE]:
            self._take_out(context, workers, [item.vm for item in workers])
        if servers := [item for item in in_cluster if item.vm.group == CONTROL_PLANE]:
            self._take_out_of_etcd(context, servers, [item.vm for item in workers])

    def _take_out_of_etcd(self, context: Context, removals: Sequence[Removal], gone: list[Vm]) -> None:
        """One at a time, each on a fresh look at the Nodes."""
        for removal in removals:
            control_plane = self.control_plane(context).without(gone)
            if why := control_plane.why_not_remove(removal.vm):
                raise OneksError(why)
            gone.append(removal.vm)
            self._take_out(context, [removal], gone)
            servers = [vm for vm in context.owned.vms_of(CONTROL_PLANE) if vm not in gone]
            for asked in control_plane.without(gone).well[:1]:
                self.run.journal.warnings += extra_members(self.access.guests, context, asked, servers)

    def _end_outsiders(self, context: Context, removals: Sequence[Removal]) -> None:
        """They are no nodes. A router ends once those that stay are up, and one of these then takes over."""
        routers = [item.vm.id for item in removals if item.vm.group == ROUTER and item.vm.is_running]
        if routers:
            await_routers(self.access.guests, context, leaving=routers)
        end_vms(self.run, removals)
        if routers:
            await_routers(self.access.guests, context)

    def _take_out(self, context: Context, removals: Sequence[Removal], gone: Sequence[Vm]) -> None:
        """`gone` are these VMs, and those that have ended since the context was read."""
        api = self.access.api(context, without=gone)
        known, seconds = read_nodes(api), context.deployment.kubernetes.drain_timeout
        nodes = {item.vm: node for item in removals if (node := node_of(item.vm, known))}
        dropping = changing_back_ends(self, context, without=gone)
        undoing = changing_back_ends(self, context, without=set(gone) - {item.vm for item in removals})
        self._drain_and_divert(context, api, list(nodes.values()), dropping, undoing)
        # The router's check would still find the port of a server whose etcd has stopped.
        restart_balancers(self, context, without=gone)
        self._close_connections(context, api, nodes)
        self.access.repoint_the_kubeconfig(context, api)
        for vm, node in nodes.items():
            if vm.group == CONTROL_PLANE:
                mark(self.run.client, vm, {Key.LEAVING: "YES"})  # A server cannot come back from the next step.
                if stop_server(self.access.guests, context, vm, self.control_plane(context).without(gone)):
                    leave_etcd(api, self.run.waiter, node, seconds)
        end_vms(self.run, removals)
        for node in nodes.values():
            delete_node(api, self.run.waiter, node, seconds)
        await_contexts(self.run, context.owned.vms_of(ROUTER))

    def _drain_and_divert(
        self, context: Context, api: Api, nodes: Sequence[Node], dropping: Task[None], undoing: Task[None]
    ) -> None:
        """The routers drop the nodes meanwhile. If the drain fails the VMs stay, so they get requests again."""
        waiter, seconds = self.run.waiter, context.deployment.kubernetes.ready_timeout
        ports = _ingress_ports(context)
        try:
            if ports and any(drain_closes(api, node, ports) for node in nodes):
                waiter.finish(dropping, seconds)  # Before its port closes. Nothing is then left to do meanwhile.
            with waiter.meanwhile(dropping, seconds):
                self._drain(context, api, nodes)
        except OneksError:
            with suppress(OneksError):
                waiter.finish(undoing, seconds)
            raise

    def _close_connections(self, context: Context, api: Api, vms: Collection[Vm]) -> None:
        """For VMs that are about to stop, and that the router sends nothing new. They stop even if this fails."""
        if not (ports := _ingress_ports(context)):
            return
        try:
            known = read_nodes(api)  # A drain can take minutes, and only a Node that is still Ready stops a pod.
            nodes = filter(None, (node_of(vm, known) for vm in vms if is_working(context.snapshot, vm)))
            stop_listeners(api, self.run.waiter, nodes, ports, context.deployment.kubernetes.drain_timeout)
        except (ApiError, Stalled) as error:
            self.run.journal.warnings.append(f"Connections to {listed(vm.name for vm in vms)} may be cut. {error}")

    def _drain(self, context: Context, api: Api, nodes: Sequence[Node]) -> None:
        try:
            for node in nodes:  # All first, or a pod could move to the next node to go.
                cordon(api, node)
            for node in nodes:
                self.run.journal.warnings += losses_of_draining(api, node)
                drain(api, self.run.waiter, node, context.deployment.kubernetes.drain_timeout)
        except OneksError:
            with suppress(ApiError):
                uncordon(api, nodes)
            raise

    def _pruning_steps(self, context: Context, api: Api | None, nodes: Mapping[str, Node]) -> Iterator[Step]:
        """Nodes whose VM is gone. RKE2 refuses a new node under a name that is still taken."""
        seconds = context.deployment.kubernetes.drain_timeout
        living = {str(vm.id) for vm in context.owned.vms}
        for node in nodes.values():
            if api and VM_ID in node.labels and node.labels[VM_ID] not in living:
                change = Change("remove", "node", node.name, "its VM is gone")
                yield Step([change], partial(delete_node, api, self.run.waiter, node, seconds))

    def _joining_steps(self, context: Context, groups: Collection[str]) -> Iterator[Step]:
        kept = find_members(context).kept
        waiting = [
            vm for vm in node_vms(context) if vm.group in groups and not vm.marks.has_joined and vm in kept[vm.group]
        ]
        founder = context.owned.recorded.founder_id
        servers = sorted((vm for vm in waiting if vm.group == CONTROL_PLANE), key=lambda vm: vm.id != founder)
        workers = [vm for vm in waiting if vm.group != CONTROL_PLANE]
        for batch in filter(None, [*([server] for server in servers), workers]):
            join = partial(self._join, context, batch)
            yield Step([Change("join", "node", vm.name) for vm in batch], join, outdates_plan=True)

    def _join(self, context: Context, vms: Sequence[Vm], version: str | None = None) -> None:
        joining = Joining(self.run, self.access, context, self.restoration)
        living = {vm.id for vm in context.owned.vms}
        # A replacement gets its requests when the VM that it replaces is drained.
        if any(vm.group == CONTROL_PLANE or vm.marks.replaces in living for vm in vms):
            joining.join(vms, version)
        else:
            seconds = context.deployment.kubernetes.ready_timeout
            with self.run.waiter.meanwhile(changing_back_ends(self, context), seconds):
                joining.join(vms, version)
            await_contexts(self.run, context.owned.vms_of(ROUTER))

    def _prove(self, context: Context, seed: Vm) -> None:
        probe(self.access.guests, context, seed, BEFORE_THE_NODES)
        mark(self.run.client, seed, {Key.PROVED: "YES"})

    def _retire(self, context: Context, retirement: Removal) -> None:
        probe(self.access.guests, context, retirement.vm, ["api"])
        end_vms(self.run, [retirement])


def _ingress_ports(context: Context) -> Collection[int]:
    ingress = context.deployment.kubernetes.ingress
    return ingress.ports if ingress else ()
