"""The labels that tell Kubernetes where a node's VM really runs."""

from __future__ import annotations

import hashlib
import re
from typing import TypeAlias

from ...cloud.vms import Vm
from ..resolve.context import Context
from .digests import digest_of

Labels: TypeAlias = "dict[str, str | None]"  # None where the user's rights hide the value.

_VALID = re.compile(r"[A-Za-z0-9](?:[A-Za-z0-9._-]{0,61}[A-Za-z0-9])?")
_MAPPED = re.compile(r".*_[0-9a-f]{10}")


def label_value(name: str) -> str:
    """The name itself if it is a valid value, else what is usable of it and a digest of it all."""
    if _VALID.fullmatch(name) and not _MAPPED.fullmatch(name):
        return name
    stem = re.sub(r"[^A-Za-z0-9._-]+", "-", name).strip("._-")[:52] or "x"
    return f"{stem}_{hashlib.sha256(name.encode()).hexdigest()[:10]}"


def topology_labels(context: Context, vm: Vm) -> Labels:
    """Empty for a VM that is on no host."""
    if vm.host_id is None or vm.cluster_id is None:
        return {}
    snapshot, zone_by = context.snapshot, context.deployment.kubernetes.zone_by
    host = snapshot.host_of(vm)
    # A host that has joined another cluster takes its VMs along, and their history does not say so.
    cluster = snapshot.cluster(host.cluster_id if host else vm.cluster_id)
    datastore = snapshot.datastore_of(vm)
    domains: Labels = {
        "cluster": cluster.name or f"cluster-{cluster.id}",
        "host": host.name if host else vm.host_name,
        "datastore": datastore.name if datastore else f"datastore-{vm.datastore_id}",
    }
    wanted = {zone_by, *(group.scheduling.spread_by for group in context.deployment.groups)}
    attributes: Labels = {name: host.attribute(name) if host else None for name in sorted(wanted - domains.keys())}
    labels: Labels = {
        "topology.kubernetes.io/region": snapshot.zone.name or f"zone-{snapshot.zone.id}",
        "topology.kubernetes.io/zone": {**domains, **attributes}[zone_by],
        **{f"oneks.cluster/{kind}": name for kind, name in domains.items()},
        **{f"attribute.oneks.cluster/{label_value(name.lower())}": value for name, value in attributes.items()},
    }
    return {key: value and label_value(value) for key, value in labels.items() if value != ""}


def topology_digest(labels: Labels) -> str:
    """Stands in a VM's tag for the labels that its Node was last given, so that an audit needs no kubeconfig."""
    return digest_of(labels)[:16]
