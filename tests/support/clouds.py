"""The demonstration cloud, changes to it, and a deployment that fits it."""

import copy
from collections import Counter

import yaml

from .operator import ROOT

_DEMO = yaml.safe_load((ROOT / "sandbox/demo.yml").read_text())
_DEMO["networks"][0]["first_ip"] = "192.0.2.10"  # A test that needs Kubernetes takes an address of its own.
NETWORKS = {"public": {"id": 0}, "private": {"id": 1}}


def cloud(hosts=None, **changes):
    """`hosts` replaces the hosts by some in cluster 100. For other lists, {id: keys} changes items and a list adds."""
    result = copy.deepcopy(_DEMO)
    if hosts is not None:
        usual = {"cluster": 100, "cpu": 16, "memory": 65536}
        result["hosts"] = [{"id": n, "name": f"east-{n + 1}", **usual, **host} for n, host in enumerate(hosts)]
    for kind, change in changes.items():
        if isinstance(result.get(kind), list) and isinstance(change, dict):
            result[kind] = [
                {**item, **change.get(item["id"], {})}
                for item in result[kind]
                if change.get(item["id"], {}) is not None
            ]
        else:
            result[kind] = result[kind] + change if kind in result else change
    return result


def stretched(**changes):
    """The private network is in both clusters."""
    return cloud(networks={1: {"clusters": [100, 101]}}, **changes)


def deployment(cluster=100, **scheduling):
    return {"cluster": cluster, "networks": NETWORKS, "scheduling": scheduling}


def workers(count, name="general", **keys):
    scheduling = {key: keys.pop(key) for key in list(keys) if key in _SCHEDULING}
    return {"name": name, "count": count, "scheduling": scheduling, **keys}


_SCHEDULING = {"policy", "spread_by", "max_per_domain", "avoid", "hosts", "placed_by", "attributes", "requirements"}
_SCHEDULING |= {"rank", "arch", "hypervisor", "cpu_features"}


def ours(box, group=None):
    """The sandbox's own view of the tagged VMs."""
    tags = {vm.id: vm.user_template.vector("ONEKS_ANSIBLE") for vm in box.vms().values()}
    return [vm for vm in box.vms().values() if tags.get(vm.id) and group in (None, tags[vm.id]["GROUP"])]


def hosts_of(box, group):
    return Counter(vm.host_id for vm in ours(box, group))


def planned_hosts(result, group):
    return Counter(vm["host_id"] for vm in result["plan"]["vms"] if vm["group"] == group)


def named(box, name):
    (vm,) = [vm for vm in box.vms().values() if vm.name == name]
    return vm


def writes(box):
    return [call for call in box.calls if call.writes]


def migrate(box, vm, host_id):
    box.call("vm.migrate", vm.id, host_id, True, False, -1)
    box.settle()


def set_host(box, host_id, state):
    box.call("host.status", host_id, {"enabled": 0, "disabled": 1, "offline": 2}[state])


def terminate(box, vm):
    box.call("vm.action", "terminate-hard", vm.id)
    box.settle()


def occupy(box, host_id, cpu, memory=1024):
    vm_id = box.call("vm.allocate", f"NAME=other CPU={cpu} MEMORY={memory}", True)
    box.call("vm.deploy", vm_id, host_id, False, -1)


def copy_of(box, vm, is_started=True):
    """What restoring a backup gives: another VM with the same user template."""
    tag = ",".join(f'{key}="{value}"' for key, value in vm.user_template.vector("ONEKS_ANSIBLE").items())
    vm_id = box.call("vm.allocate", f"NAME=restored CPU={vm.cpu} MEMORY={vm.memory} ONEKS_ANSIBLE=[{tag}]", True)
    if is_started:
        box.call("vm.deploy", vm_id, 0, False, -1)
        box.settle()
    return box.vms()[vm_id]
