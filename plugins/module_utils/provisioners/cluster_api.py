"""The provisioner `cluster_api`: the seed starts Cluster API, whose provider makes every other VM."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from ..cloud.template import Attributes, encoded
from ..cloud.vms import Vm
from ..errors import OneksError, Stalled
from ..kubernetes.api import Api
from ..kubernetes.kubeconfig import as_yaml
from ..kubernetes.manifests import CLUSTER_LABEL, GROUP_LABEL, WORKER_KINDS, Manifests, path_of
from ..kubernetes.nodes import Node, read_nodes
from ..lifecycle.changes import Change, Step
from ..lifecycle.messages import no_place_for, reason_of, stranded
from ..lifecycle.provider import issue_token
from ..lifecycle.record import remember
from ..lifecycle.removal import remove_vms
from ..placement.estate import Estate
from ..placement.roster import take_roster
from ..placement.survey import Survey
from ..spec.model import CONTROL_PLANE, SEED, WORKER, Group
from ..wording import counted
from .access import WithKubernetes
from .joining import is_up
from .labelling import label_steps, node_of, node_vms
from .templates import lacks_an_image, manifests_of, template_steps

_SEED_LOG = "/var/log/one-appliance/configure.log"


class ClusterApi(WithKubernetes):
    def leaves_to_us(self, group: str) -> bool:
        return group == SEED

    def seed_inputs(self, survey: Survey) -> Attributes:
        deployment, estate = survey.deployment, survey.estate
        url = deployment.kubernetes.opennebula_url or self.run.client.connection.url
        auth = f"{estate.owner.name}:{issue_token(estate)}"
        remember(estate, KUBERNETES=deployment.kubernetes_version, CNI=deployment.kubernetes.cni)
        objects = manifests_of(survey).for_the_seed(url, auth, deployment.public_address)
        return {"ONEAPP_ONEKS_CLUSTER_NAME": deployment.name, "ONEAPP_ONEKS_CLUSTER_SPEC": encoded(as_yaml(objects))}

    def steps(self, survey: Survey, groups: Collection[str] | None) -> Iterator[Step]:
        asked = [group for group in survey.deployment.groups if group.name in (groups or ()) and group.is_node]
        if groups is not None and not asked and not self.run.options.get("all_workers"):
            return
        yield from self.access.wiping_steps(survey.estate.vms)
        seed = next((vm for vm in survey.estate.vms_of(SEED) if not vm.is_ending), None)
        if seed or not survey.estate.vms_of(CONTROL_PLANE):
            changes = [Change("create", "machines", group.name, counted(group.count, "VM")) for group in asked]
            yield Step(changes, partial(self._follow, survey, seed), outdates_plan=True)
            return
        api = self.access.api_if_allowed(survey)
        nodes = read_nodes(api) if api else {}
        yield from self.access.kubeconfig_steps(survey, api)
        if api and not (self.run.check_mode and lacks_an_image(survey)):
            yield from self._object_steps(survey, api, asked, nodes)
        else:
            yield from (self._scaling(survey, g) for g in asked if len(survey.estate.vms_of(g.name)) != g.count)
        yield from label_steps(survey, node_vms(survey), api, nodes)

    def _follow(self, survey: Survey, seed: Vm | None) -> None:
        if seed is None:
            raise OneksError("There is no seed to build the control plane. Run the role seed first.")
        latest = [seed]

        def outstanding() -> list[str]:
            estate = self._estate_now(survey)
            latest[:] = [vm for vm in estate.vms if vm.id == seed.id and vm.is_running]
            if not latest:
                raise OneksError(f"The seed {seed} stopped before it had built the control plane.")
            state = latest[0].attributes.get("ONEKS_STATE", "")
            if state == "RUNNING" or state.endswith("FAILURE"):
                return []
            _refuse_the_stuck(survey, estate.vms)
            servers = counted(sum(vm.is_running for vm in estate.vms_of(CONTROL_PLANE)), "control-plane VM")
            return [f"the seed reports {state or 'nothing through OneGate'}, with {servers} running"]

        try:
            self.run.waiter.until(outstanding, survey.deployment.kubernetes.ready_timeout)
        except Stalled as error:
            raise OneksError(f"{error} {self.access.end_of_log(survey, seed, file=_SEED_LOG)}") from None
        if (state := latest[0].attributes["ONEKS_STATE"]) != "RUNNING":
            log = self.access.end_of_log(survey, seed, file=_SEED_LOG)
            is_untouched = len(self._estate_now(survey).vms) == 1
            remove_vms(self.run, [seed.id] * is_untouched)  # So that the next run starts a new one.
            cure = "" if is_untouched else " Cluster API cannot resume from there: destroy, and deploy again."
            raise OneksError(f"The seed {seed} reports {state}.{cure} {log}")
        self.run.note([Change("remove", "vm", seed.name, "the seed is retired")])
        remove_vms(self.run, [seed.id])

    def _object_steps(
        self, survey: Survey, api: Api, asked: Sequence[Group], nodes: Mapping[str, Node]
    ) -> Iterator[Step]:
        name = survey.deployment.name
        if lacks_an_image(survey):
            raise OneksError("An image of the deployment is not there. Run the role seed, which imports it.")
        if (control_plane := api.get(path_of("RKE2ControlPlane", name))) is None:
            raise OneksError(f"Cluster API was never moved into {name}. Destroy it, and deploy it again.")
        manifests = manifests_of(survey)
        templates = {"spec": {"templates": manifests.template_list()}}
        if not _includes(api.get(path_of("ONECluster", name)), templates):
            yield Step(
                [Change("update", "ONECluster", name)], partial(api.patch, path_of("ONECluster", name), templates)
            )
        yield from template_steps(survey, manifests)
        for group in (group for group in asked if group.count):
            if group.role == WORKER:
                objects = manifests.for_workers(group, control_plane["spec"]["version"])
                paths = [path_of(item["kind"], item["metadata"]["name"]) for item in objects]
                writes = [
                    partial(api.apply, p, item)
                    for p, item in zip(paths, objects, strict=True)
                    if not _includes(api.get(p), item)
                ]
            else:
                patch = {"spec": {"replicas": group.count}}
                writes = [partial(api.patch, path_of("RKE2ControlPlane", name), patch)] * (
                    not _includes(control_plane, patch)
                )
            if writes:
                yield Step([], partial(self._pick_the_leavers, survey, api, group))
                yield from (Step(self._scaling(survey, group).changes, write) for write in writes)
        emptied = [group.name for group in asked if not group.count] + self._vanished(survey, api)
        yield from self._removal_steps(api, manifests, emptied)
        counts = {**dict.fromkeys(emptied, 0), **{group.name: group.count for group in asked}}
        if _unfinished(survey, survey.estate, counts, nodes):
            yield Step([], partial(self._await_machines, survey, api, counts), outdates_plan=True)

    def _scaling(self, survey: Survey, group: Group) -> Step:
        action = "update" if survey.estate.vms_of(group.name) else "create"
        return Step([Change(action, "machines", group.name, counted(group.count, "VM"))], lambda: None)

    def _pick_the_leavers(self, survey: Survey, api: Api, group: Group) -> None:
        """Left to itself, Cluster API would remove machines with no regard for the spread."""
        leaving = {f"one://{vm.id}" for vm in take_roster(survey).surplus if vm.group == group.name}
        for machine in api.items(path_of("Machine")) if leaving else ():
            if machine["spec"].get("providerID") in leaving:
                annotations = {"cluster.x-k8s.io/delete-machine": "yes"}
                api.patch(path_of("Machine", machine["metadata"]["name"]), {"metadata": {"annotations": annotations}})

    def _vanished(self, survey: Survey, api: Api) -> list[str]:
        if not self.run.options.get("remove_vanished"):
            return []
        selector = f"{CLUSTER_LABEL}={survey.deployment.name},{GROUP_LABEL}"
        names = {
            item["metadata"]["labels"][GROUP_LABEL]
            for item in api.items(path_of("MachineDeployment"), labelSelector=selector)
        }
        return sorted(names - {group.name for group in survey.deployment.groups})

    def _removal_steps(self, api: Api, manifests: Manifests, groups: Sequence[str]) -> Iterator[Step]:
        for group in groups:
            paths = [path_of(kind, manifests.name_of(group)) for kind in WORKER_KINDS]
            for path in paths:
                if (item := api.get(path)) and "deletionTimestamp" not in item["metadata"]:
                    yield Step([Change("remove", "machines", group)], partial(api.delete, path))

    def _await_machines(self, survey: Survey, api: Api, counts: Mapping[str, int]) -> None:
        def outstanding() -> list[str]:
            estate = self._estate_now(survey)
            _refuse_the_stuck(survey, [vm for vm in estate.vms if vm.group in counts])
            return _unfinished(survey, estate, counts, read_nodes(api))

        self.run.waiter.until(outstanding, survey.deployment.kubernetes.ready_timeout)

    def _estate_now(self, survey: Survey) -> Estate:
        return Estate(survey.estate.name, survey.estate.owner, self.run.look())


def _unfinished(survey: Survey, estate: Estate, counts: Mapping[str, int], nodes: Mapping[str, Node]) -> list[str]:
    waiting = []
    for group, count in counts.items():
        vms = estate.vms_of(group)
        ready = sum(is_up(survey, node_of(vm, nodes)) for vm in vms)
        if not ready == len(vms) == count:
            waiting.append(f"group {group} has {counted(len(vms), 'VM')} of {count}, {ready} of them Ready")
    return waiting


def _refuse_the_stuck(survey: Survey, vms: Sequence[Vm]) -> None:
    if vm := next((vm for vm in vms if vm.has_failed), None):
        raise OneksError(f"{vm} is in state {vm.state} on host {vm.host_name}: {reason_of(vm, 'ERROR')}.")
    if vm := next(stranded(survey.deployment, vms), None):
        raise OneksError(no_place_for(vm))


def _includes(whole: Any, part: Any) -> bool:
    """Whether an object from the API has all that a manifest says. The server adds defaults and drops empty values."""
    if isinstance(part, dict):
        return isinstance(whole, dict) and all(_includes(whole.get(key, {}), value) for key, value in part.items())
    return bool(whole == part)
