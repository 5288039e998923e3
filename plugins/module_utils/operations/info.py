"""oneks_info."""

from __future__ import annotations

from ..lifecycle.run import Run
from ..placement.estate import Estate
from ..provisioners.access import api_url
from ..report.results import Result, vm_result
from ..report.text import vm_table
from ..spec.parse import parse_identity
from .operation import CONNECTION_OPTIONS, FROM_VARIABLES, Operation


def _describe(run: Run) -> Result:
    estate = Estate.find(parse_identity(run.options), run.look())
    vms = [vm_result(vm, estate.snapshot) for vm in estate.vms]
    hosts: dict[int, Result] = {}
    for vm in (vm for vm in vms if vm["host_id"] is not None):
        host = {"id": vm["host_id"], "name": vm["host"], "cluster_id": vm["cluster_id"], "vms": []}
        hosts.setdefault(vm["host_id"], host)["vms"].append(vm["name"])
    return {
        "exists": bool(vms or estate.record),
        "owner": estate.owner.name,
        "provisioner": estate.recorded("PROVISIONER"),
        "protected": estate.recorded("PROTECTED") == "YES",
        "endpoint": api_url(estate),
        "vms": vms,
        "hosts": [hosts[host_id] for host_id in sorted(hosts)],
        "report": vm_table(vms),
    }


INFO = Operation({**CONNECTION_OPTIONS, **FROM_VARIABLES, "name": {"type": "raw"}, "owner": {"type": "raw"}}, _describe)
