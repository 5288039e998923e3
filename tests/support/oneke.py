"""A OneKE cluster, with the document and the marks that OneFlow leaves."""

import json


def create_service(box, name="legacy", user="oneadmin", context="", **hosts_by_role):
    """Returns the document's id, and the ids of the VMs by role."""
    service = box.call("document.allocate", f'NAME="{name}" BODY="{{}}"', 100, user=user)
    vms = {role: [] for role in hosts_by_role}
    for role, hosts in hosts_by_role.items():
        for index, host_id in enumerate(hosts):
            template = f'NAME="{role}_{index}_(service_{service})" CPU=1 MEMORY=1024 {context}'
            vm_id = box.call("vm.allocate", f"{template} SERVICE_ID={service} ROLE_NAME={role}", True, user=user)
            box.call("vm.deploy", vm_id, host_id, False, -1, "")
            vms[role].append(vm_id)
    roles = [{"name": role, "nodes": [{"deploy_id": n} for n in ids]} for role, ids in vms.items()]
    body = json.dumps({"name": name, "state": 2, "roles": roles}).replace('"', '\\"')
    box.call("document.update", service, f'BODY="{body}"', 0)
    return service, vms
