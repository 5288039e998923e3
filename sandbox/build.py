"""Filling a cloud from its description. Ids are taken as given; memory and disk are in MB."""

from collections.abc import Mapping
from typing import Any

from . import creation, leases, lifecycle, quotas, storage
from .cloud import Cloud
from .model import (
    HOST_DISABLED,
    HOST_OFFLINE,
    IMAGE_DISABLED,
    IMAGE_ERROR,
    IMAGE_TYPES,
    Account,
    Datastore,
    Host,
    Image,
    MarketApp,
    Network,
    NumaNode,
    Record,
)
from .pool import Pool, R
from .template import Template, Vector, parse

Spec = Mapping[str, Any]

IMAGE_SIZE = 4096
_STOCK_DATASTORES = [
    {"id": 0, "name": "system", "type": "system", "driver": "local", "clusters": [0]},
    {"id": 1, "name": "default", "type": "image", "driver": "local", "clusters": [0]},
    {"id": 2, "name": "files", "type": "file", "driver": "local", "clusters": [0]},
]


def build(cloud: Cloud, spec: Spec) -> None:
    cloud.version = str(spec.get("version", cloud.version))
    cloud.conf = parse(spec.get("conf", ""))
    if not spec.get("onegate", True):
        cloud.onegate = ""
    _install(cloud)
    steps = {
        "clusters": _cluster,
        "hosts": _host,
        "datastores": _datastore,
        "security_groups": _security_group,
        "networks": _network,
        "images": _image,
        "templates": _template,
        "marketapps": _marketapp,
        "vms": _vm,
    }
    for kind, add in steps.items():
        for item in spec.get(kind) or []:
            add(cloud, item)
    # Last, so that these limit only what comes later.
    for item in spec.get("hosts") or []:
        host = next(one for one in cloud.hosts if one.name == item["name"]) if "state" in item else None
        if host and item["state"] == "error":
            lifecycle.set_reachable(cloud, host, False)
        elif host:
            host.state = {"disabled": HOST_DISABLED, "offline": HOST_OFFLINE}.get(item["state"], host.state)
    _tenant(cloud, spec.get("tenant") or {})


def _install(cloud: Cloud) -> None:
    """What a new front end starts with, and the one ordinary user."""
    for gid, name in enumerate(["oneadmin", "users"]):
        cloud.groups.add(Account(id=gid, gid=gid, name=name))
    for uid, (name, gid) in enumerate([("oneadmin", 0), ("serveradmin", 0), ("tenant", 1)]):
        cloud.users.add(Account(id=uid, uid=uid, gid=gid, name=name))
    _cluster(cloud, {"id": 0, "name": "default"})
    _security_group(cloud, {"id": 0, "name": "default"})
    for datastore in _STOCK_DATASTORES:
        _datastore(cloud, datastore)
    cloud.clusters.next_id = cloud.datastores.next_id = cloud.security_groups.next_id = 100


def _owner(cloud: Cloud, spec: Spec) -> Account:
    return {user.name: user for user in cloud.users}[spec.get("owner", "oneadmin")]


def _common(cloud: Cloud, pool: Pool[R], spec: Spec, attributes: Spec) -> dict[str, Any]:
    owner = _owner(cloud, spec)
    template = Template.of({**attributes, **spec.get("attributes", {})})
    record_id = spec.get("id", pool.next_id)
    return {"id": record_id, "name": str(spec["name"]), "uid": owner.id, "gid": owner.gid, "template": template}


def _is_public(spec: Spec) -> bool:
    return not spec.get("private_to_admin")


def _cluster(cloud: Cloud, spec: Spec) -> None:
    cloud.clusters.add(Record(**_common(cloud, cloud.clusters, spec, {"RESERVED_CPU": "", "RESERVED_MEM": ""})))


def _host(cloud: Cloud, spec: Spec) -> None:
    common = _common(
        cloud, cloud.hosts, spec, {"IM_MAD": "kvm", "VM_MAD": "kvm", "RESERVED_CPU": "", "RESERVED_MEM": ""}
    )
    host = cloud.hosts.add(Host(**common, cluster=cloud.clusters[spec["cluster"]]))
    if spec.get("state") == "error":
        return  # It has never reported what it has.
    host.total_cpu, host.total_kb = round(spec["cpu"] * 100), spec["memory"] * 1024
    host.free_disk, host.used_disk = spec.get("disk", 900000), 10000
    host.pci = [_pci_device(bus, name) for bus, name in enumerate(spec.get("pci", []), 1)]
    if numa := spec.get("numa"):
        for node in range(numa["nodes"]):
            cores = dict.fromkeys(range(node * numa["cores"], (node + 1) * numa["cores"]), -1)
            host.numa.append(NumaNode(cores, host.total_kb // numa["nodes"], numa.get("hugepages", 0)))
    reported = {
        "HYPERVISOR": spec.get("hypervisor", "kvm"),
        "ARCH": spec.get("arch", "x86_64"),
        "KVM_CPU_FEATURES": ",".join(spec.get("cpu_features", ["vmx", "aes", "avx2"])),
        "HOSTNAME": host.name,
        "CPUSPEED": "3000",
        "TOTALCPU": str(host.total_cpu),
        "TOTALMEMORY": str(host.total_kb),
    }
    host.template = Template(reported | host.template)


def _pci_device(bus: int, name: str) -> Vector:
    device = dict(zip(("VENDOR", "DEVICE", "CLASS"), name.split(":"), strict=True))
    device.update(TYPE=name, DOMAIN="0000", BUS=f"{bus:02x}", SLOT="00", FUNCTION="0", NUMA_NODE="0", VMID="-1")
    device.update(ADDRESS=f"0000:{bus:02x}:00:0", SHORT_ADDRESS=f"{bus:02x}:00.0")
    return device


def _datastore(cloud: Cloud, spec: Spec) -> None:
    kind, driver = spec["type"], spec.get("driver", "shared")
    common = _common(cloud, cloud.datastores, spec, {"TYPE": f"{kind.upper()}_DS", "TM_MAD": driver})
    datastore = cloud.datastores.add(Datastore(**common, kind=kind, driver=driver, clusters=list(spec["clusters"])))
    datastore.enabled = spec.get("state") != "disabled"
    if not datastore.on_hosts:
        datastore.free, datastore.used = spec.get("free", 4000000), 100000
    if kind == "system":
        datastore.template["SHARED"] = "NO" if datastore.on_hosts else "YES"
    else:
        datastore.template = Template({"DS_MAD": "fs", **datastore.template, **storage.targets_of(driver)})


def _security_group(cloud: Cloud, spec: Spec) -> None:
    rules = [{"PROTOCOL": "ALL", "RULE_TYPE": way} for way in ("OUTBOUND", "INBOUND")]
    common = _common(cloud, cloud.security_groups, spec, {"RULE": rules})
    cloud.security_groups.add(Record(**common, public=_is_public(spec)))


def _network(cloud: Cloud, spec: Spec) -> None:
    common = _common(cloud, cloud.networks, spec, {"BRIDGE": "br0", "VN_MAD": "bridge", "SECURITY_GROUPS": 0})
    if "reserved_from" in spec:
        parent = cloud.networks[spec["reserved_from"]]
        leases.reserve(cloud, parent, _owner(cloud, spec), common["id"], common["name"], spec["size"])
        return
    network = Network(**common, public=_is_public(spec), clusters=list(spec["clusters"]))
    plain = [{"TYPE": "IP4", "IP": spec["first_ip"], "SIZE": spec["size"]}] if spec.get("size") else []
    for given in Template.of({"AR": [*plain, *spec.get("ranges", [])]}).vectors("AR"):
        leases.add_range(network, given)
    for span in network.ranges[:1]:
        network.leases.update(dict.fromkeys(span.addresses[: spec.get("held", 0)], leases.HELD))
    cloud.networks.add(network)


def _image(cloud: Cloud, spec: Spec) -> None:
    datastore = cloud.datastores[spec["datastore"]]
    common = _common(cloud, cloud.images, spec, {"DEV_PREFIX": "vd"})
    image = cloud.images.add(Image(**common, datastore=datastore, path=spec["path"], size=spec.get("size", IMAGE_SIZE)))
    image.public, image.persistent = _is_public(spec), bool(spec.get("persistent"))
    image.type, image.format = IMAGE_TYPES.index(spec.get("type", "OS")), spec.get("format", image.format)
    image.state = {"error": IMAGE_ERROR, "disabled": IMAGE_DISABLED}.get(spec.get("state", ""), image.state)
    if image.state == IMAGE_ERROR:
        image.template["ERROR"] = lifecycle.stamped("Error copying image in the datastore: download failed", " : ")
    datastore.images.add(image.id)
    quotas.charge(cloud, image, quotas.image_charges(datastore, image.size))


def _template(cloud: Cloud, spec: Spec) -> None:
    body = {
        "CPU": 2,
        "MEMORY": 4096,
        "DISK": {"IMAGE_ID": spec["image"]},
        "CONTEXT": {"NETWORK": "YES", "TOKEN": "YES"},
    }
    cloud.templates.add(Record(**_common(cloud, cloud.templates, spec, body), public=_is_public(spec)))


def _marketapp(cloud: Cloud, spec: Spec) -> None:
    common = _common(cloud, cloud.marketapps, spec, {})
    source = spec.get("source", f"https://marketplace.example/appliance/{common['id']}/download/0")
    cloud.marketapps.add(MarketApp(**common, public=True, size=spec.get("size", IMAGE_SIZE), source=source))


def _vm(cloud: Cloud, spec: Spec) -> None:
    """Another workload, already running."""
    host = cloud.hosts[spec["host"]]
    common = _common(cloud, cloud.vms, spec, {"NAME": spec["name"], "CPU": spec["cpu"], "MEMORY": spec["memory"]})
    cloud.vms.next_id = max(cloud.vms.next_id, common["id"])
    vm = creation.create_vm(cloud, _owner(cloud, spec), common["template"], hold=True)
    systems = (one for one in cloud.datastores if one.kind == "system" and host.cluster.id in one.clusters)
    lifecycle.deploy(cloud, vm, host, next(systems, cloud.datastores[0]))
    vm.deploy_id = f"one-{vm.id}"
    while vm.state != "RUNNING":
        lifecycle.succeed(cloud, vm)


def _tenant(cloud: Cloud, spec: Spec) -> None:
    cloud.sees_hosts = bool(spec.get("sees_hosts"))
    cloud.creates_routers = bool(spec.get("creates_routers", True))
    cloud.withheld_clusters = set(spec.get("withheld_clusters", []))
    cloud.withheld_hosts = set(spec.get("withheld_hosts", []))
    accounts = {"quota": cloud.users[2], "group_quota": cloud.groups[1], "default_quota": cloud.default_quota}
    for key, account in accounts.items():
        quotas.set_limits(cloud, account, Template.of(spec.get(key, {})))
