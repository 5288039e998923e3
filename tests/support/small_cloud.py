"""A cloud of two hosts, for the tests of the sandbox itself."""

import xml.etree.ElementTree as ET

from sandbox import Sandbox

MANUAL = 3600  # A step so long that only settle() moves the clock.


def host(host_id, **more):
    return {"id": host_id, "name": f"kvm{host_id}", "cluster": 100, "cpu": 4, "memory": 8192, **more}


def datastore(datastore_id, kind, **more):
    return {"id": datastore_id, "name": f"store{datastore_id}", "type": kind, "clusters": [100], **more}


def sandbox(step=MANUAL, **changes):
    cloud = {
        "clusters": [{"id": 100, "name": "lab"}],
        "hosts": [host(0), host(1)],
        "datastores": [datastore(100, "system"), datastore(101, "image")],
        "networks": [{"id": 0, "name": "lan", "first_ip": "10.0.0.1", "size": 8, "clusters": [100]}],
        "images": [{"id": 0, "name": "linux", "datastore": 101, "path": "/linux.qcow2", "size": 1000}],
    }
    return Sandbox(cloud | changes, step=step)


def submit(box, extra="", cpu=1, user="oneadmin", hold=False):
    text = f"CPU={cpu} MEMORY=1024 DISK=[IMAGE_ID=0] NIC=[NETWORK_ID=0] {extra}"
    vm_id = box.call("vm.allocate", text, hold, user=user)
    return box.vms()[vm_id]


def run(box, extra="", **options):
    vm = submit(box, extra, **options)
    box.settle()
    return vm


def read(box, method, *args, user="oneadmin"):
    return ET.fromstring(box.call(method, *args, user=user))
