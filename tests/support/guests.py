"""Plays the guests. The collection's own scripts run in a scratch root for each VM, with imitations of the
programs that would leave this machine, and what RKE2 would then do is done here."""

import json
import os
import secrets
import subprocess
import threading

from plugins.module_utils.kubernetes.kubeconfig import Kubeconfig
from sandbox import GuestResult

# Each fails while $FAULTS has a file of its name whose text is part of its arguments, or of the VM's name.
_PROGRAM = """#!/bin/sh
name=${0##*/}
echo "$name $*" >>"$ONEKS_ROOT/commands"
if [ -f "$FAULTS/$name" ]; then
    case "$* $VM_NAME" in *"$(cat "$FAULTS/$name")"*) echo "$name: it did not work" >&2; exit 1 ;; esac
fi
case $name in
    curl) while [ $# -gt 1 ]; do
        [ "$1" = --output ] && echo 'echo "$INSTALL_RKE2_VERSION" >"$ONEKS_ROOT/version"' >"$2"; shift; done ;;
    journalctl) echo "fatal: token $(cat "$ONEKS_ROOT/etc/rancher/rke2/token") on $VM_NAME was refused" ;;
    systemctl) case $2 in *start) touch "$ONEKS_ROOT/started" ;; esac ;;
esac
exit 0
"""


class Guests:
    def __init__(self, folder, kubernetes):
        self.folder, self.kubernetes = folder, kubernetes
        self.secrets, self.joined, self.etcd_removals = [], {}, []
        self.without_agent, self.never_starting, self.never_ready = set(), set(), set()
        self._tokens, self._stopped = {}, threading.Event()
        for name in ("bin", "faults"):
            (folder / name).mkdir(parents=True)
        for name in ("curl", "systemctl", "journalctl", "nslookup", "ping", "rke2", "flock"):
            (folder / "bin" / name).write_text(_PROGRAM)
            (folder / "bin" / name).chmod(0o755)

    def __enter__(self):
        self._thread = threading.Thread(target=self._watch_etcd)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopped.set()
        self._thread.join()

    def root(self, vm):
        return self.folder / f"vm-{vm.id}"

    def commands(self, vm):
        return (self.root(vm) / "commands").read_text().splitlines()

    def fail(self, program, when=""):
        (self.folder / "faults" / program).write_text(when)

    def mend(self):
        for fault in (self.folder / "faults").iterdir():
            fault.unlink()
        for names in (self.without_agent, self.never_starting, self.never_ready):
            names.clear()

    def __call__(self, vm, command, stdin):
        if vm.name in self.without_agent:
            return None
        root = self.root(vm)
        (root / "var/log/one-appliance").mkdir(parents=True, exist_ok=True)
        (root / "var/log/one-appliance/configure.log").write_text("kind could not pull its image\n")
        path = f"{self.folder}/bin:{os.environ['PATH']}"
        environment = {"PATH": path, "ONEKS_ROOT": str(root), "FAULTS": f"{self.folder}/faults", "VM_NAME": vm.name}
        done = subprocess.run(command.split(), input=stdin, env=environment, capture_output=True, check=False)
        if (root / "started").exists() and vm.name not in self.never_starting:
            if vm.id not in self.joined:
                self._start_rke2(vm, root)
            self.kubernetes.set_ready(vm.name, vm.name not in self.never_ready)
        return GuestResult(done.returncode, done.stdout, done.stderr)

    def give_a_kubeconfig(self, vm):
        """As RKE2 does on a server."""
        if not self._tokens:
            self._tokens = {
                name: f"K10{secrets.token_hex(32)}::{name}:{secrets.token_hex(8)}" for name in ("server", "node")
            }
            self.secrets += [*self._tokens.values(), self.kubernetes.kubeconfig.key]
        local = Kubeconfig(**{**vars(self.kubernetes.kubeconfig), "server": "https://127.0.0.1:6443"})
        files = {
            "etc/rancher/rke2/rke2.yaml": local.text("default"),
            "var/lib/rancher/rke2/server/token": self._tokens["server"],
            "var/lib/rancher/rke2/server/agent-token": self._tokens["node"],
        }
        for name, text in files.items():
            (self.root(vm) / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root(vm) / name).write_text(text + "\n")

    def _start_rke2(self, vm, root):
        config = json.loads((root / "etc/rancher/rke2/config.yaml").read_text())
        token, is_server = (root / config["token-file"][1:]).read_text().strip(), "agent-token-file" in config
        assert ("server" in config) == bool(self._tokens), "Only the first server may start a cluster."
        assert not self._tokens or token == self._tokens["server" if is_server else "node"]
        assert vm.name not in self.kubernetes.nodes(), "RKE2 refuses a name that another node has."
        self.secrets.append(token)
        if is_server:
            secret = (root / config["agent-token-file"][1:]).read_text().strip()
            assert self._tokens.get("secret", secret) == secret, "The servers must agree on the agent token."
            self.give_a_kubeconfig(vm)
            self._tokens["secret"] = secret
            self.secrets.append(secret)
        labels = dict(label.split("=") for label in config["node-label"])
        assert not any("node-role.kubernetes.io" in key for key in labels), "Such a label stops the kubelet."
        self.kubernetes.register(
            vm.name, labels, annotations={"etcd.rke2.cattle.io/node-name": vm.name} if is_server else {}
        )
        self.joined[vm.id] = {**config, "version": (root / "version").read_text().strip()}

    def _watch_etcd(self):
        while not self._stopped.wait(0.05):
            for name, node in self.kubernetes.nodes().items():
                notes = node["metadata"].get("annotations", {})
                if "etcd.rke2.cattle.io/remove" in notes and "etcd.rke2.cattle.io/removed-node-name" not in notes:
                    self.etcd_removals.append(name)
                    done = {"metadata": {"annotations": {"etcd.rke2.cattle.io/removed-node-name": name}}}
                    self.kubernetes.api.patch(f"/api/v1/nodes/{name}", done)
