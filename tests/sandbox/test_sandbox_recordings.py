"""The sandbox against what a real front end answered."""

import gzip
import json
import re
import xml.etree.ElementTree as ET
import xmlrpc.client
from pathlib import Path

import pytest
import yaml

from sandbox import Refused, Sandbox

SHARED = Path(__file__).resolve().parents[3] / "shared"
if not SHARED.is_dir():
    pytest.skip("the recordings of a real front end are not beside the repository", allow_module_level=True)

MANUAL = 3600  # A step so long that only settle() moves the clock.
NOT_SERVED = {"vm.resize", "vmgroup.roleupdate", "vmgroup.roledelete", "vmgroup.update"}
NOT_SERVED_READS = re.compile(r"\w+quota\.|acl\.|market(pool)?\.|grouppool\.|vdc|zone\.")

OWNER = "ID NAME UID GID UNAME GNAME PERMISSIONS/*"
QUOTAS = "VM_QUOTA/VM/* NETWORK_QUOTA/*/* DATASTORE_QUOTA/*/* IMAGE_QUOTA/*/*"
FIELDS = {
    "CLUSTER": "ID NAME HOSTS/ID DATASTORES/ID VNETS/ID TEMPLATE/*",
    "HOST": "ID NAME STATE CLUSTER_ID CLUSTER VM_MAD VMS/ID HOST_SHARE//* TEMPLATE/*",
    "DATASTORE": f"{OWNER} TYPE STATE DS_MAD TM_MAD CLUSTERS/ID TOTAL_MB FREE_MB USED_MB IMAGES/ID TEMPLATE/SHARED "
    "TEMPLATE/CLONE_TARGET TEMPLATE/LN_TARGET",
    "VNET": f"{OWNER} STATE CLUSTERS/ID PARENT_NETWORK_ID USED_LEASES VROUTERS/ID AR_POOL//*",
    "IMAGE": f"{OWNER} TYPE STATE PERSISTENT PATH SIZE DATASTORE_ID RUNNING_VMS TEMPLATE/*",
    "VMTEMPLATE": f"{OWNER} TEMPLATE//*",
    "SECURITY_GROUP": "ID NAME",
    "OPENNEBULA_CONFIGURATION": "API_LIST_ORDER ONEGATE_ENDPOINT VM_ENCRYPTED_ATTR",
    "ZONE": "ID NAME STATE",
    "USER": f"ID NAME GID GNAME GROUPS/ID {QUOTAS} DEFAULT_USER_QUOTAS//*",
    "GROUP": f"ID NAME {QUOTAS}",
    "VM_GROUP": f"{OWNER} ROLES/ROLE/ID ROLES/ROLE/NAME ROLES/ROLE/VMS ROLES/ROLE[1]/POLICY TEMPLATE/*",
    "VROUTER": f"{OWNER} VMS/ID TEMPLATE//*",
    "VM": f"{OWNER} STATE LCM_STATE RESCHED USER_TEMPLATE//* TEMPLATE/CPU TEMPLATE/MEMORY TEMPLATE/VMGROUP/* "
    "TEMPLATE/AUTOMATIC_REQUIREMENTS TEMPLATE/AUTOMATIC_DS_REQUIREMENTS TEMPLATE/CONTEXT/* TEMPLATE/VROUTER_ID "
    "TEMPLATE/TEMPLATE_ID TEMPLATE/NIC/IP TEMPLATE/NIC/VROUTER_IP TEMPLATE/NIC/NETWORK_ID TEMPLATE/DISK/IMAGE_ID "
    "TEMPLATE/DISK/SIZE TEMPLATE/QEMU_GA_EXEC/COMMAND TEMPLATE/QEMU_GA_EXEC/STDIN "
    "HISTORY_RECORDS/HISTORY[last()]/HID HISTORY_RECORDS/HISTORY[last()]/CID HISTORY_RECORDS/HISTORY[last()]/DS_ID",
}


def comparable(node):
    """The text without what differs between two true answers: times, ciphertext and random MAC addresses."""
    text = re.sub(r"^\w{3} \w{3} [ \d]\d [\d:]{8} \d{4}", "TIME", node.text or "")
    if node.tag in ("PASSWORD", "ONEAPP_ONEKS_CLUSTER_SPEC") and text.endswith("=="):
        return "ENCRYPTED"
    return "MAC" if node.tag == "ETH0_MAC" else text


def digest(body):
    """The fields that matter, for each object in a reply."""
    if not str(body).startswith("<"):
        return body
    root = ET.fromstring(body)
    objects = [node for node in (root if root.tag.endswith("_POOL") else [root]) if node.tag in FIELDS]
    return [root.tag] + [
        (node.findtext("ID"), path, leaf.tag, comparable(leaf))
        for node in objects
        for path in FIELDS[node.tag].split()
        for leaf in node.findall(path)
    ]


def test_write_calls_have_the_recorded_outcomes():
    recording = json.loads((SHARED / "recordings/writes.json").read_text())
    with Sandbox(recording["cloud"], step=MANUAL) as box, xmlrpc.client.ServerProxy(box.url) as proxy:
        # The real front end never gave out VM id 0, which its first refused VM used up.
        box.call("vm.action", "terminate", box.call("vm.allocate", "CPU=1 MEMORY=1", True))
        for step in recording["steps"]:
            if wait := step.get("wait"):
                box.settle()
                value = ET.fromstring(box.call("vm.info", wait["vm"])).findtext(wait["field"])
                assert (value == wait["value"]) == step["reached"], step
            elif step["method"].removeprefix("one.") not in NOT_SERVED:
                session = step["user"] if ":" in step["user"] else f"{step['user']}:{box.password}"
                try:
                    reply = getattr(proxy, step["method"])(session, *step["args"])
                except xmlrpc.client.Fault as fault:
                    reply = {"fault": fault.faultCode, "message": fault.faultString}
                assert_same_reply(reply, step["reply"], step["about"])


def assert_same_reply(reply, real, about):
    if isinstance(real, dict):
        assert reply == real, about
    elif real[0]:
        assert (reply[0], reply[2]) == (True, 0), f"{about}: {reply[1]}"
        assert digest(reply[1]) == digest(real[1]), about
    elif re.search(r"syntax error|to XML|\] \d+$", real[1]):  # These quote the parser's position, or a time.
        assert [reply[0], *reply[2:]] == [False, *real[2:]], about
    else:
        assert reply == real, about


@pytest.mark.parametrize("path", sorted((SHARED / "cases").glob("*.yml")), ids=lambda path: path.stem)
def test_reads_match_the_recorded_replies(path):
    case = yaml.load(path.read_text(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    recorded = json.loads(gzip.decompress((SHARED / f"cases/replies/{path.stem}.json.gz").read_bytes()))
    with Sandbox(case["cloud"]) as box:
        for entry in recorded:
            method, args = entry["method"].removeprefix("one."), entry["args"]
            # The sandbox has its tenant even where the case does not.
            lists_users = method == "userpool.info" and "tenant" not in case["cloud"]
            if lists_users or NOT_SERVED_READS.match(method):
                continue
            try:
                reply = [True, box.call(method, *args, user=case["user"]), 0]
            except Refused as refusal:
                reply = [False, refusal.message, refusal.code, refusal.object_id, -1]
            assert_same_reply(reply, entry["reply"], f"{method} {args}")


EXPRESSIONS = yaml.safe_load((SHARED / "recordings/expressions.yml").read_text())


def scheduled_host(box, attribute, expression):
    quoted = expression.replace('"', '\\"')
    vm_id = box.call("vm.allocate", f'CPU=0.1 MEMORY=1 {attribute}="{quoted}"')
    box.settle()
    host = box.vms()[vm_id].host_id
    box.call("vm.action", "terminate-hard", vm_id)
    box.settle()
    return host


@pytest.mark.parametrize("entry", EXPRESSIONS["requirements"], ids=lambda entry: entry["expression"])
def test_requirements_accept_the_recorded_hosts(entry):
    with Sandbox(EXPRESSIONS["cloud"], step=MANUAL) as box:
        accepted = []
        while (host := scheduled_host(box, "SCHED_REQUIREMENTS", entry["expression"])) is not None:
            accepted.append(host)
            box.call("host.status", host, 1)
    assert sorted(accepted) == entry.get("hosts", [])


@pytest.mark.parametrize("entry", EXPRESSIONS["ranks"], ids=lambda entry: entry["expression"])
def test_ranks_pick_the_recorded_host(entry):
    with Sandbox(EXPRESSIONS["cloud"], step=MANUAL) as box:
        assert scheduled_host(box, "SCHED_RANK", entry["expression"]) == entry["first"]
