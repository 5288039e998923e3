"""oneks_info, and what the inventory plugin lists."""

from __future__ import annotations

import re
from collections.abc import Collection

from ..cloud.snapshot import ANYONE, Snapshot
from ..cloud.vms import Vm
from ..clusters.cluster import BY_ONEKE
from ..clusters.opening import find_clusters
from ..clusters.owned import OwnedObjects
from ..clusters.ownership import team_of
from ..clusters.stock.objects import StockObjects
from ..findings import refuse
from ..lifecycle.run import Run
from ..lifecycle.stored_input import find_named
from ..provisioners.access import api_url
from ..provisioners.stock.watching import find_faults
from ..report.results import Result, vm_result
from ..report.text import vm_table
from ..spec.model import LOAD_BALANCER, ROUTER, SEED
from .operation import COMMON, NAMING, Operation


def _describe(run: Run) -> Result:
    owned = find_named(run)
    vms = [vm_result(vm, owned.snapshot) for vm in owned.vms]
    hosts: dict[int, Result] = {}
    for vm in (vm for vm in vms if vm["host_id"] is not None):
        host = {"id": vm["host_id"], "name": vm["host"], "cluster_id": vm["cluster_id"], "vms": []}
        hosts.setdefault(vm["host_id"], host)["vms"].append(vm["name"])
    return {
        "exists": owned.exists,
        "owner": owned.record.owner_name if owned.team and owned.record else owned.owner.name,
        "owner_group": owned.team.name if owned.team else None,
        "provisioner": owned.recorded.provisioner or None,
        "protected": owned.recorded.is_protected,
        "endpoint": api_url(owned),
        "vms": vms,
        "hosts": [hosts[host_id] for host_id in sorted(hosts)],
        "report": vm_table(vms),
        **_of_the_server(owned),
    }


def _of_the_server(owned: OwnedObjects) -> Result:
    if not (isinstance(owned, StockObjects) and (cluster := owned.cluster)):
        return {}
    refuse(find_faults(owned))
    facts = {"id": cluster.id, "state": cluster.state, "kubernetes_version": cluster.kubernetes_version}
    return {"provisioner": owned.provisioner.name, "stock": facts}


INFO = Operation({**COMMON, **NAMING}, _describe)


def list_nodes(
    snapshot: Snapshot, deployments: Collection[str], all_owners: bool, attributes: Collection[str]
) -> Result:
    nodes: Result = {}
    clusters = find_clusters(snapshot, snapshot.every_vm if all_owners else _callers_vms(snapshot))
    members = (vm for cluster in clusters if cluster.made_by != BY_ONEKE for vm in cluster.vms)
    for vm in sorted(members, key=lambda vm: vm.id):
        if not vm.tag or vm.group in (ROUTER, SEED, LOAD_BALANCER) or vm.is_ending:
            continue
        if deployments and vm.tag.deployment not in deployments:
            continue
        host = snapshot.host_of(vm) if attributes else None
        datastore = snapshot.datastore_of(vm)
        node = vm_result(vm, snapshot)
        # Anyone who owns a VM can name it, and Ansible may take a host's name for a template.
        name = re.sub(r"[^\w.-]", "_", vm.name)
        nodes[f"{name}-{vm.id}" if name in nodes else name] = {
            **node,
            "deployment": vm.tag.deployment,
            "owner": vm.owner_name,
            "cluster": node["cluster"] or (None if vm.cluster_id is None else str(vm.cluster_id)),
            "datastore": datastore.name if datastore else None,
            "attributes": {key.upper(): host.attribute(key.upper()) for key in attributes if host},
        }
    return nodes


def _callers_vms(snapshot: Snapshot) -> list[Vm]:
    """With those that other members have added to the deployments of the caller's teams."""
    caller = snapshot.caller
    teams = {team_of(item) for item in snapshot.documents.values()} & caller.group_ids
    others = (vm for vm in (snapshot.tagged_vms_of(ANYONE) if teams else ()) if vm.uid != caller.id)
    return [*snapshot.vms_of(caller.id), *(vm for vm in others if vm.gid in teams and vm.is_shared_with(vm.gid))]
