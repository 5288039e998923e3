"""What a node is given beside RKE2 itself: registries, manifests and labels."""

import base64
import io
import json
import tarfile

import pytest

from tests.support.clouds import named, ours, workers
from tests.support.operator import Failed

PEM = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
PASSWORD = "pa$$ 'wörd\" of the registry"
MAP = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s}\ndata: {sign: =}\n"


def manifests_on(made, vm):
    folder = made.guests.root(vm) / "var/lib/rancher/rke2/server/manifests/oneks"
    return {path.name: path.read_text() for path in folder.glob("*")}


def written(folder, name, text):
    (folder / name).write_text(text)
    return str(folder / name)


@pytest.mark.slow
def test_registries_reach_every_node_and_their_secrets_no_record(world, tmp_path):
    config = {"auth": {"username": "me", "password": PASSWORD}, "tls": {"ca_file": written(tmp_path, "ca.pem", PEM)}}
    mirrors = {"docker.io": {"endpoint": "https://harbor.example.org"}, "*": None}
    made = world(workers=[workers(1)], kubernetes={"registries": {"mirrors": mirrors, "configs": {"harbor": config}}})
    shown = json.dumps([made.operator.site(), made.operator.validate(), made.operator.audit()], ensure_ascii=False)
    for vm in (*ours(made.box, "control_plane"), *ours(made.box, "general")):
        document = json.loads((made.guests.root(vm) / "etc/rancher/rke2/registries.yaml").read_text())
        assert document["mirrors"] == {"docker.io": {"endpoint": ["https://harbor.example.org"]}, "*": {}}
        assert document["configs"]["harbor"]["auth"]["password"] == PASSWORD
        assert (made.guests.root(vm) / document["configs"]["harbor"]["tls"]["ca_file"][1:]).read_text() == PEM
    shown += "".join(str(call.args) for call in made.box.calls)
    shown += "".join(base64.b64decode(call.args[2]).decode() for call in made.box.calls if call.method == "vm.exec")
    assert "of the registry" not in shown
    assert "H4sI" not in shown  # How the base64 of any gzip starts.

    written(tmp_path, "ca.pem", PEM * 2)
    assert "from the variables: kubernetes.registries changed" in json.dumps(made.operator.validate()["advice"])


@pytest.mark.slow
def test_manifests_are_kept_in_step_on_the_servers(world, tmp_path):
    paths = [written(tmp_path, "My_Ingress.v2.yml", MAP % "one"), written(tmp_path, "gone.yaml", MAP % "two")]
    made = world(control_plane={"count": 2}, workers=[workers(1)], kubernetes={"manifests": paths})
    made.operator.site()
    servers = ours(made.box, "control_plane")
    assert manifests_on(made, servers[1]) == {"oneks-my-ingress-v2.yaml": MAP % "one", "oneks-gone.yaml": MAP % "two"}
    assert not manifests_on(made, named(made.box, "shop-general-0"))
    assert not made.operator.site()["changed"]

    made.setting(manifests=written(tmp_path, "My_Ingress.v2.yml", MAP % "changed"))
    for check in (True, False):
        assert [change["kind"] for change in made.operator.site(check=check)["changes"]] == ["manifests"] * 2
    assert [manifests_on(made, vm) for vm in servers] == [{"oneks-my-ingress-v2.yaml": MAP % "changed"}] * 2
    assert not made.operator.upgrade()["changed"]


def test_a_packaged_chart_becomes_a_helm_chart(world, tmp_path):
    with tarfile.open(tmp_path / "web-1.2.3.tgz", "w:gz") as archive:
        member = tarfile.TarInfo("web/Chart.yaml")
        member.size = len(text := b"name: web\nversion: 1.2.3\n")
        archive.addfile(member, io.BytesIO(text))
    made = world(kubernetes={"manifests": [str(tmp_path / "web-1.2.3.tgz")]})
    made.operator.site()
    chart = json.loads(manifests_on(made, named(made.box, "shop-control-plane-0"))["oneks-web.yaml"])
    assert (chart["kind"], chart["metadata"]["name"]) == ("HelmChart", "web")
    assert base64.b64decode(chart["spec"]["chartContent"]) == (tmp_path / "web-1.2.3.tgz").read_bytes()


@pytest.mark.slow
def test_rke2_is_given_only_the_labels_that_never_change(world):
    made = world(workers=[workers(1, labels={"tier": "web"}, policy="balance", spread_by="RACK")])
    made.operator.site()
    vm = named(made.box, "shop-general-0")
    lasting = ["topology.opennebula.io/system-ds=100", "oneks.cluster/group=general", f"oneks.cluster/vm-id={vm.id}"]
    assert made.guests.joined[vm.id]["node-label"] == lasting
    assert {"tier", "oneks.cluster/host", "attribute.oneks.cluster/rack"} < made.labels(vm.name).keys()


@pytest.mark.slow
def test_a_node_that_is_not_ready_is_said_to_lack_images(world):
    made = world(kubernetes={"mirror": "http://mirror.example", "cni": "cilium", "ready_timeout": 2})
    curl = made.guests.folder / "bin/curl"
    curl.write_text(curl.read_text().replace("\n", "\ncase $* in *images-cilium*) printf 404; exit 22 ;; esac\n", 1))
    made.guests.never_ready.add("shop-control-plane-0")
    with pytest.raises(Failed, match="The mirror lacks rke2-images-cilium"):
        made.operator.site()
