"""The attributes of hosts and datastores that an expression can name."""

from .expressions import Facts
from .model import HOST_OFFLINE, Datastore, Host
from .template import Template


def _texts(template: Template) -> dict[str, list[str]]:
    return {key: template.texts(key) for key in template}


def host_share(host: Host) -> dict[str, int]:
    online = host.state != HOST_OFFLINE  # An offline host reports no capacity.
    return {
        "MEM_USAGE": host.used_kb,
        "CPU_USAGE": host.cpu_usage,
        "TOTAL_MEM": host.total_kb if online else 0,
        "TOTAL_CPU": host.total_cpu if online else 0,
        "MAX_MEM": host.max_kb if online else 0,
        "MAX_CPU": host.max_cpu if online else 0,
        "RUNNING_VMS": len(host.vms),
        "VMS_THREAD": 1,
    }


def host_disks(host: Host) -> dict[str, int]:
    free, used = host.free_disk, host.used_disk
    return {"DISK_USAGE": 0, "FREE_DISK": free, "MAX_DISK": free + used, "USED_DISK": used}


def of_host(host: Host) -> Facts:
    own: dict[str, object] = {"ID": host.id, "NAME": host.name, "STATE": host.state}
    own.update(CLUSTER_ID=host.cluster.id, CLUSTER=host.cluster.name, **host_disks(host), **host_share(host))
    # Later entries win: the host's template hides its cluster's, and even the built-in names.
    return {
        **_texts(host.cluster.template),
        **{key: [str(value)] for key, value in own.items()},
        **_texts(host.template),
        "CURRENT_VMS": [str(vm) for vm in host.vms],
    }


def of_datastore(datastore: Datastore) -> Facts:
    own = {"ID": datastore.id, "NAME": datastore.name, "FREE_MB": datastore.free, "USED_MB": datastore.used}
    own["TOTAL_MB"] = datastore.free + datastore.used
    return {
        **{key: [str(value)] for key, value in own.items()},
        **_texts(datastore.template),
        "CLUSTERS/ID": [str(cluster) for cluster in datastore.clusters],
    }
