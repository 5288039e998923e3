"""oneks_info."""

from __future__ import annotations

from ..cloud.tags import Key
from ..lifecycle.run import Run
from ..membership.readers import find_owned
from ..provisioners.access import api_url
from ..report.results import Result, vm_result
from ..report.text import vm_table
from ..spec.parse import parse_identity
from .operation import CONNECTION_OPTIONS, FROM_VARIABLES, Operation
from .stock import describe_stock


def _describe(run: Run) -> Result:
    owned = find_owned(parse_identity(run.options), run.look())
    vms = [vm_result(vm, owned.snapshot) for vm in owned.vms]
    hosts: dict[int, Result] = {}
    for vm in (vm for vm in vms if vm["host_id"] is not None):
        host = {"id": vm["host_id"], "name": vm["host"], "cluster_id": vm["cluster_id"], "vms": []}
        hosts.setdefault(vm["host_id"], host)["vms"].append(vm["name"])
    return {
        "exists": bool(vms or owned.record),
        "owner": owned.record.owner_name if owned.team and owned.record else owned.owner.name,
        "owner_group": owned.team.name if owned.team else None,
        "provisioner": owned.recorded(Key.PROVISIONER),
        "protected": owned.recorded(Key.PROTECTED) == "YES",
        "endpoint": api_url(owned),
        "vms": vms,
        "hosts": [hosts[host_id] for host_id in sorted(hosts)],
        "report": vm_table(vms),
        **describe_stock(owned),
    }


INFO = Operation(
    {
        **CONNECTION_OPTIONS,
        **FROM_VARIABLES,
        **{key: {"type": "raw"} for key in ("name", "owner", "owner_group", "provisioner", "stock_id")},
    },
    _describe,
)
