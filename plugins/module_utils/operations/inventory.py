"""What the inventory plugin lists."""

from __future__ import annotations

import re
from collections.abc import Collection

from ..cloud.snapshot import Snapshot
from ..membership import oneke
from ..membership.readers import find_clusters
from ..report.results import Result, vm_result
from ..spec.model import LOAD_BALANCER, ROUTER, SEED


def list_nodes(
    snapshot: Snapshot, deployments: Collection[str], all_owners: bool, attributes: Collection[str]
) -> Result:
    nodes: Result = {}
    clusters = find_clusters(snapshot, snapshot.every_vm if all_owners else snapshot.vms_of(snapshot.caller.id))
    members = (vm for cluster in clusters if cluster.made_by != oneke.MADE_BY for vm in cluster.vms)
    for vm in sorted(members, key=lambda vm: vm.id):
        if not vm.tag or vm.group in (ROUTER, SEED, LOAD_BALANCER) or vm.is_ending:
            continue
        if deployments and vm.tag.deployment not in deployments:
            continue
        host = snapshot.hosts.get(vm.host_id) if attributes and vm.host_id is not None else None
        datastore = None if vm.datastore_id is None else snapshot.datastores.get(vm.datastore_id)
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
