"""The guest scripts in a scratch root, with the real curl and a mirror on loopback."""

import os
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from plugins.module_utils.kubernetes.rke2 import download_values
from plugins.module_utils.kubernetes.script import compose
from plugins.module_utils.spec.build import build_kubernetes
from tests.support.operator import GUEST_SCRIPTS, ROOT

pytestmark = pytest.mark.kubernetes
INSTALLER = """ls "$INSTALL_RKE2_ARTIFACT_PATH" >"$ONEKS_ROOT/seen"
echo "$INSTALL_RKE2_TYPE $INSTALL_RKE2_VERSION" >>"$ONEKS_ROOT/installs"
"""
CONFIG = '{"x": "$(touch made) `touch made` \'; touch made; \' \\" %s é"}'


class Guest:
    def __init__(self, folder):
        self.root, self.release = folder / "root", folder / "mirror/v1.34.2+rke2r1"
        for path in (self.root / "bin", self.release):
            path.mkdir(parents=True)
        (self.release.parent / "install.sh").write_text(INSTALLER)
        for arch in ("amd64", "arm64"):
            for name in (f"sha256sum-{arch}.txt", f"rke2.linux-{arch}.tar.gz"):
                (self.release / name).write_text(name)
        (self.root / "bin/systemctl").write_text('#!/bin/sh\necho "$*" >>"$ONEKS_ROOT/systemctl"\n')
        (self.root / "bin/systemctl").chmod(0o755)
        self.server = ThreadingHTTPServer(
            ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=self.release.parent)
        )
        self.url = f"http://127.0.0.1:{self.server.server_port}"

    def run(self, script, **values):
        values = {**download_values(build_kubernetes({"kubernetes": {"mirror": self.url}}), "v1.34.2"), **values}
        environment = {"ONEKS_ROOT": self.root, "PATH": f"{self.root}/bin:{os.environ['PATH']}"}
        text = compose(GUEST_SCRIPTS, script, values)
        return subprocess.run(
            ["/bin/sh", "-s"], input=text, env=environment, cwd=self.root, capture_output=True, text=True, check=False
        )

    def install(self):
        return self.run("install", TYPE="server", VERSION="v1.34.2+rke2r1", CONFIG=CONFIG, TOKEN="", AGENT_SECRET="")

    def read(self, name):
        return (self.root / name).read_text()


@pytest.fixture
def guest(tmp_path):
    made = Guest(tmp_path)
    with made.server:
        threading.Thread(target=made.server.serve_forever, args=(0.01,), daemon=True).start()
        yield made
        made.server.shutdown()


def test_the_scripts_pass_shellcheck(tmp_path):
    for name in GUEST_SCRIPTS.keys() - {"common"}:
        (tmp_path / f"{name}.sh").write_text(compose(GUEST_SCRIPTS, name, {}))
    done = subprocess.run(
        ["shellcheck", *tmp_path.glob("*.sh"), *ROOT.glob("guest/*.sh")], capture_output=True, text=True, check=False
    )
    assert (done.returncode, done.stdout) == (0, "")


def test_a_second_install_changes_nothing(guest):
    assert guest.install().returncode == 0
    tokens = [guest.read(f"etc/rancher/rke2/{name}") for name in ("token", "agent-token")]
    assert guest.install().returncode == 0
    assert [guest.read(f"etc/rancher/rke2/{name}") for name in ("token", "agent-token")] == tokens
    assert [len(token) for token in set(tokens)] == [65, 65]
    assert {path.stat().st_mode & 0o777 for path in (guest.root / "etc/rancher/rke2").iterdir()} == {0o600}
    assert guest.read("etc/rancher/rke2/config.yaml") == CONFIG + "\n"
    assert not (guest.root / "made").exists()
    assert guest.read("installs") == "server v1.34.2+rke2r1\n"
    assert [name.partition("-")[0] for name in guest.read("seen").split()] == ["install.sh", "rke2.linux", "sha256sum"]
    assert [line.split()[1] for line in guest.read("systemctl").splitlines()] == [
        "enable",
        "restart",
        "enable",
        "start",
    ]


def test_a_failing_download_is_named_starts_nothing_and_can_be_tried_again(guest):
    hidden = guest.release.rename(guest.release.with_name("hidden"))
    failed = guest.install()
    assert failed.returncode == 1
    assert "404" in failed.stderr
    assert "Cannot download sha256sum" in failed.stderr
    assert not (guest.root / "systemctl").exists()
    hidden.rename(guest.release)
    assert guest.install().returncode == 0


def test_the_probe_reports_only_what_fails(guest):
    values = {"CHECKS": "onegate download", "SECONDS": 0, "ONEGATE_URL": f"{guest.url}/nothing-here"}
    assert guest.run("probe", **values).stdout == ""
    guest.release.rename(guest.release.with_name("hidden"))
    (line,) = guest.run("probe", **values).stdout.splitlines()
    assert line.startswith("download curl: (22)")
