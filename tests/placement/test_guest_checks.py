"""What validation says of the things that would stop a guest, RKE2 or Cluster API."""

import pytest

from plugins.module_utils.spec.appliance_text import readable_key
from sandbox import render
from tests.support.clouds import cloud, deployment, named

KEY = "ssh-ed25519 AAAAC3Nz"


def messages(findings):
    return " ".join(f"{finding['message']} {finding['hint']}" for finding in findings)


@pytest.mark.parametrize(
    ("line", "kept"),
    [
        (f'{KEY} "José" ssh-rsa AAAA', KEY),
        (f"no-pty {KEY} José", f"no-pty {KEY}"),
        (f'from="192.0.2.1" {KEY} me', ""),
        ("# José's key", ""),
    ],
)
def test_a_key_loses_its_comment_and_never_its_options(line, kept):
    assert readable_key(line) == kept


@pytest.mark.parametrize(("given", "own"), [("José", "me"), ("me", 'the "admin"')])
def test_the_router_gets_ssh_keys_without_a_comment_that_would_stop_it(serve, given, own):
    box, operator = serve(kubernetes={"ssh_keys": [f"{KEY} {given}"]})
    box._cloud.users[0].template["SSH_PUBLIC_KEY"] = f"ssh-rsa AAAAB3 {own}"
    operator.site()
    router, server = (named(box, f"shop-{name}-0").template.vector("CONTEXT") for name in ("router", "control-plane"))
    assert router["SSH_PUBLIC_KEY"] == f"{KEY}\nssh-rsa AAAAB3"
    assert server["SSH_PUBLIC_KEY"] == f"{KEY} {given}\nssh-rsa AAAAB3 {own}"


@pytest.mark.parametrize("cni", ["flannel", "none"])
def test_cluster_api_refuses_a_network_plugin_that_it_cannot_take(serve, cni):
    _box, operator = serve(provisioner="cluster_api", kubernetes={"cni": cni})
    assert [error["path"] for error in operator.validate()["errors"]] == ["oneks_kubernetes.cni"]
    assert operator.validate(provisioner="direct")["valid"]


def test_cluster_api_is_told_what_load_balancers_need(serve, monkeypatch):
    spec = cloud(networks=[{"id": 9, "name": "mine", "reserved_from": 0, "size": 5}])
    _box, operator = serve(spec, provisioner="cluster_api")
    reserved = {**deployment(), "networks": {"public": 9, "private": 1}}
    assert "mine (9) is a reservation" in messages(operator.validate(deployment=reserved)["advice"])
    assert "no address range of type ETHER with AR_ID 1" in messages(operator.validate()["advice"])

    element, ether = render.element, "<AR><AR_ID>1</AR_ID><TYPE>ETHER</TYPE><SIZE>9</SIZE></AR>"
    monkeypatch.setattr(render, "element", lambda tag, *parts: element(tag, *parts, ether if tag == "AR_POOL" else ""))
    assert "LoadBalancer" not in messages(operator.validate()["advice"])
