"""The provisioner `direct`: the lifecycle makes every VM, and RKE2 is installed on them."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

from ..cloud.vms import Vm
from ..errors import OneksError
from ..kubernetes.api import Api, ApiError
from ..kubernetes.drain import cordon, drain, leave_etcd, uncordon
from ..kubernetes.guest import Job
from ..kubernetes.nodes import VM_ID, Node, read_nodes
from ..kubernetes.rke2 import log_tail
from ..lifecycle.changes import Change, Step
from ..lifecycle.record import mark
from ..lifecycle.removal import remove_vms
from ..placement.quorum import may_disturb
from ..placement.roster import take_roster
from ..placement.survey import Survey
from ..spec.model import CONTROL_PLANE, ROUTER, SEED
from .access import WithKubernetes, servers_of
from .joining import Joining, is_up
from .labelling import label_steps, node_of, node_vms
from .seed import BEFORE_THE_NODES, probe


class Direct(WithKubernetes):
    nodes_need_the_router = True

    def needs_the_seed(self, survey: Survey) -> bool:
        return not all(vm.marked("JOINED") for vm in survey.estate.vms_of(CONTROL_PLANE))

    def steps(self, survey: Survey, groups: Collection[str] | None) -> Iterator[Step]:
        estate, asked = survey.estate, groups or ()
        yield from self.access.wiping_steps(estate.vms)
        seed = next((vm for vm in estate.vms_of(SEED) if vm.is_running), None)
        if seed and SEED in asked and not seed.marked("PROVED") and not servers_of(estate):
            yield Step([Change("check", "seed", seed.name)], partial(self._prove, survey, seed), outdates_plan=True)
        if groups is not None and not set(groups) - {ROUTER, SEED}:
            return
        if file := self.access.file(survey):
            file.read()  # A path that must not be overwritten is better refused before the wait than after it.
        api = self.access.api_if_allowed(survey)
        nodes = read_nodes(api) if api else {}
        yield from self._pruning_steps(survey, api, nodes)
        yield from self._joining_steps(survey, asked)
        joined = [vm for vm in node_vms(survey) if vm.marked("JOINED")]
        if groups is not None and (joined or self.run.check_mode):
            yield from self.access.kubeconfig_steps(survey, api)
        if seed and CONTROL_PLANE in asked and servers_of(estate):
            yield Step([Change("remove", "vm", seed.name, "the seed is retired")], partial(self._retire, survey, seed))
        yield from label_steps(survey, joined, api, nodes)
        unwell = [vm for vm in joined if api and not is_up(survey, node_of(vm, nodes))]
        self.warnings = [f"Node {vm.name} is {'not Ready' if vm.name in nodes else 'missing'}." for vm in unwell]

    def healthy(self, survey: Survey, vms: Sequence[Vm]) -> list[Vm]:
        running = super().healthy(survey, vms)
        if (api := self.access.api_if_allowed(survey)) is None:
            return running
        nodes = read_nodes(api)
        return [vm for vm in running if is_up(survey, node_of(vm, nodes))]

    def enlist(self, survey: Survey, vm: Vm, version: str | None) -> None:
        if survey.deployment.group(vm.group).is_node:
            Joining(self.run, self.access, survey).join([vm], version)

    def back_up(self, survey: Survey) -> None:
        servers = self.healthy(survey, servers_of(survey.estate))
        jobs = [Job(vm, "is saving a snapshot of etcd", "snapshot", usual_seconds=300) for vm in servers]
        for vm, output in zip(
            servers, self.access.guests.run(jobs, survey.deployment.kubernetes.ready_timeout), strict=True
        ):
            if not output.succeeded:
                raise OneksError(
                    f"{vm} could not save a snapshot of etcd, so nothing was replaced:\n{log_tail(output.errors)}"
                )

    def remove(self, survey: Survey, vms: Sequence[Vm]) -> None:
        in_cluster = [
            vm for vm in vms if vm.group not in (ROUTER, SEED) and vm.was_deployed and servers_of(survey.estate)
        ]
        remove_vms(self.run, [vm.id for vm in vms if vm not in in_cluster])
        if workers := [vm for vm in in_cluster if vm.group != CONTROL_PLANE]:
            self._take_out(survey, self.access.api(survey), workers)
        members = servers_of(survey.estate)
        for server in (vm for vm in in_cluster if vm.group == CONTROL_PLANE):
            others = [vm for vm in members if vm.id != server.id]
            if len(others) < len(members) and not (
                others and may_disturb(server, members, self.healthy(survey, members))
            ):
                raise OneksError(
                    f"Removing {server.name} would cost etcd its quorum, so it stays. Mend the others first."
                )
            self._take_out(survey, self.access.api(survey, without=server), [server])
            members = others

    def _take_out(self, survey: Survey, api: Api, vms: Sequence[Vm]) -> None:
        known, seconds = read_nodes(api), survey.deployment.kubernetes.drain_timeout
        nodes = {vm: node for vm in vms if (node := node_of(vm, known))}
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
                mark(self.run.client, vm, LEAVING="YES")  # A server cannot come back from the next step.
                leave_etcd(api, self.run.waiter, node, seconds)
        remove_vms(self.run, [vm.id for vm in vms])
        for node in nodes.values():
            api.delete(node.path)

    def _pruning_steps(self, survey: Survey, api: Api | None, nodes: Mapping[str, Node]) -> Iterator[Step]:
        """Nodes whose VM is gone. RKE2 refuses a new node under a name that is still taken."""
        living = {str(vm.id) for vm in survey.estate.vms}
        for node in nodes.values():
            if api and VM_ID in node.labels and node.labels[VM_ID] not in living:
                change = Change("remove", "node", node.name, "its VM is gone")
                yield Step([change], partial(self._prune, survey, api, node))

    def _prune(self, survey: Survey, api: Api, node: Node) -> None:
        leave_etcd(api, self.run.waiter, node, survey.deployment.kubernetes.drain_timeout)
        api.delete(node.path)

    def _joining_steps(self, survey: Survey, groups: Collection[str]) -> Iterator[Step]:
        kept = take_roster(survey).kept
        waiting = [
            vm for vm in node_vms(survey) if vm.group in groups and not vm.marked("JOINED") and vm in kept[vm.group]
        ]
        founder = survey.estate.recorded("FOUNDER")
        servers = sorted((vm for vm in waiting if vm.group == CONTROL_PLANE), key=lambda vm: str(vm.id) != founder)
        workers = [vm for vm in waiting if vm.group != CONTROL_PLANE]
        for batch in filter(None, [*([server] for server in servers), workers]):
            join = partial(Joining(self.run, self.access, survey).join, batch)
            yield Step([Change("join", "node", vm.name) for vm in batch], join, outdates_plan=True)

    def _prove(self, survey: Survey, seed: Vm) -> None:
        probe(self.access.guests, survey, seed, BEFORE_THE_NODES)
        mark(self.run.client, seed, PROVED="YES")

    def _retire(self, survey: Survey, seed: Vm) -> None:
        probe(self.access.guests, survey, seed, ["api"])
        remove_vms(self.run, [seed.id])
