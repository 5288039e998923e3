"""The imitation of the stock OneKS server, against what the real one said and left."""

import json
import re
import xml.etree.ElementTree as ET

import pytest

from sandbox.oneks.api import Rejection
from tests.support.shared import SHARED, needs_shared
from tests.support.stock import start_stock, tenant_cloud

# The history has times in it, and a state depends on the moment at which it was read.
PASSING = {"historic", "state", "vms", "dependencies", "kubeconfig"}


def agrees(ours, real):
    """The imitation may leave a key out, and may not have another key or value."""
    if isinstance(ours, dict):
        return isinstance(real, dict) and all(
            k in real and (k in PASSING or agrees(v, real[k])) for k, v in ours.items()
        )
    if isinstance(ours, list):
        return len(ours) == len(real) and all(map(agrees, ours, real))
    return re.sub(r"-[0-9a-f]{12}$", "", str(ours)) == re.sub(r"-[0-9a-f]{12}$", "", str(real))


@pytest.fixture
def recording():
    return json.loads((SHARED / "recordings/stock-oneks.json").read_text())


def replay(stock, exchange):
    if not exchange["path"].endswith("scale"):  # The second of those came while the first was under way.
        stock.server.settle()
    try:
        return 200, stock.server.call(exchange["method"], exchange["path"], exchange["body"], exchange["user"])
    except Rejection as rejection:
        return rejection.status, rejection.message


def give_the_tenant_its_own(box):
    box.call("vn.reserve", 0, "NAME=mine-public SIZE=4", user="tenant")
    box.call("vn.reserve", 1, "NAME=mine-private SIZE=20", user="tenant")
    path = "https://market.example/appliance/c3ecb387-e726-49fe-975d-fa39c6d40d05/download/0"
    image = box.call("image.allocate", f'NAME=mine PATH="{path}"', 101, user="tenant")
    box.call("template.allocate", f"NAME=mine CPU=1 MEMORY=128 DISK=[IMAGE_ID={image}]", user="tenant")
    box.settle()


@needs_shared
def test_it_answers_each_recorded_request_as_the_real_server_did(stack, recording):
    stock = start_stock(stack, recording["cloud"], step=0.3)
    compared = 0
    for exchange in (item for item in recording["rest"] if item["reply"] != "Invalid credentials"):
        status, reply = replay(stock, exchange)
        assert status == exchange.get("status", 200), exchange["path"]
        if exchange["path"].endswith("validate"):
            give_the_tenant_its_own(stock.box)
        if status == 400:
            assert reply == json.loads(exchange["reply"])["message"]
        elif status == 200:
            assert agrees(reply, exchange["reply"]), exchange["path"]
            compared += 1
    assert compared > 20


@needs_shared
def test_it_leaves_the_documents_and_marks_that_the_real_server_left(stack, recording):
    stock = start_stock(stack, recording["cloud"])
    stock.create(general=2)
    real = recording["pools"]["oneadmin"]

    def of_the_administrator(text, path, read):
        items = sorted(ET.fromstring(text), key=lambda item: int(item.findtext("ID")))
        return [
            read(item, found)
            for item in items
            if item.findtext("UID") == "0" and (found := item.find(path)) is not None
        ]

    def body(_item, element):
        return json.loads(element.text)

    def mark(item, element):
        return {"name": item.findtext("NAME") if item.tag == "VMTEMPLATE" else "", **{c.tag: c.text for c in element}}

    pools = [
        ("documentpool.info(120,)", ("documentpool.info", -2, -1, -1, 120), "TEMPLATE/CLUSTER_BODY", body),
        ("documentpool.info(121,)", ("documentpool.info", -2, -1, -1, 121), "TEMPLATE/GROUP_BODY", body),
        ("templatepool.info", ("templatepool.info", -2, -1, -1), "TEMPLATE/ONEKS", mark),
        ("vmpool.infoextended", ("vmpool.infoextended", -2, -1, -1, -1), "USER_TEMPLATE/ONEKS", mark),
    ]
    for key, call, path, read in pools:
        ours = of_the_administrator(stock.box.call(*call), path, read)
        assert ours
        assert agrees(ours, of_the_administrator(real[key], path, read)), key


def test_a_group_that_is_created_empty_cannot_be_scaled(stack):
    stock = start_stock(stack)
    stock.create(general=0)
    stock.scale("general", 1)
    assert stock.group("general").body["state"] == "SCALING_FAILURE"


def test_a_deleted_cluster_leaves_only_its_images(stack):
    stock = start_stock(stack, tenant_cloud())
    before = stock.box.objects()
    stock.server.call("DELETE", f"/clusters/{stock.create(user='tenant', general=1)}")
    stock.server.settle()
    assert stock.box.objects() == {
        **before,
        "images": [*before["images"], "oneks-general-router", "oneks-general-node"],
    }
