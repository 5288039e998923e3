"""The flavours that the server ships with, and the VM templates that it renders from them."""

from typing import Any

Object = dict[str, Any]

VERSIONS = ["v1.33.7", "v1.34.2"]
APPLIANCE = "c3ecb387-e726-49fe-975d-fa39c6d40d05"


def _flavour(name: str, cpu: int, memory: int, disk_size: int, **count: int) -> Object:
    defaults = {**count, "cpu": cpu, "vcpu": cpu, "memory": memory, "disk_size": disk_size}
    return {"name": name, "override_defaults": False, "defaults": defaults}


def _family(fewest: int, *flavours: Object) -> Object:
    least = {"count": fewest, "cpu": 1, "vcpu": 1, "memory": 2048, "disk_size": 4096}
    return {
        "family": "general",
        "supported_k8s_versions": list(VERSIONS),
        "user_inputs": [
            {"name": name, "type": "number", "mandatory": True, "match": {"type": "number", "values": {"min": low}}}
            for name, low in least.items()
        ],
        "flavours": [*flavours, _flavour("minimal", 1, 2048, 4096, count=1)],
    }


def shipped_families() -> dict[str, Object]:
    """By the type of group."""
    servers = [_flavour(name, 2, 4096, 16384, count=count) for name, count in (("standalone", 1), ("ha", 3))]
    workers = [_flavour(name, n, 2048 * n, 8192 * n) for name, n in (("small", 2), ("medium", 4), ("large", 8))]
    return {"ControlPlane": _family(1, *servers), "NodeGroup": _family(0, *workers)}


def template_text(cluster_id: int, cluster: Object, group_id: int, group: Object, kind: str) -> str:
    """`kind` is node or router."""
    sizes, mark = (
        group["user_inputs_values"],
        f'CLUSTER_ID={cluster_id},CLUSTER_NAME="{cluster["control_plane"]["uuid"]}"',
    )
    lines = [
        f'NAME="oneks-general-group-{group_id}-{kind}"',
        'CLUSTER_UID="of-the-provider"',
        'CONTEXT=[NETWORK="YES",SSH_PUBLIC_KEY="$USER[SSH_PUBLIC_KEY]"]',
        f'SCHED_REQUIREMENTS="CLUSTER_ID = {cluster["deployment"]["cluster"]["id"]}"',
    ]
    if kind == "router":
        lines += ['CPU=1 MEMORY=512 VROUTER="YES" DISK=[IMAGE="oneks-general-router"]']
        lines += [f'ONEKS=[{mark},TYPE="CLUSTER_ROUTER"]']
    else:
        lines += [f"CPU={sizes['cpu']} VCPU={sizes['vcpu']} MEMORY={sizes['memory']}"]
        lines += [f'DISK=[IMAGE="oneks-general-node",SIZE={sizes["disk_size"]}]']
        lines += [f'ONEKS=[{mark},GROUP_ID={group_id},TYPE="{group["type"]}"]']
    return "\n".join(lines)
