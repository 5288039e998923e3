"""Plays the guests. A command runs on this machine, with a scratch root for each VM, and with imitations of the
programs that would download or start something."""

import os
import subprocess
from pathlib import Path

from ..agent import GuestResult
from ..model import Vm
from .endpoint import Endpoint
from .rke2 import Rke2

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


class Guests(Rke2):
    """The VMs of one cluster, as a sandbox's `guest`. Put a VM's name in one of the three sets to make it fail so."""

    def __init__(self, folder: Path, kubernetes: Endpoint) -> None:
        super().__init__(kubernetes)
        self.folder = folder
        self.without_agent: set[str] = set()
        self.never_starting: set[str] = set()
        self.never_ready: set[str] = set()
        for name in ("bin", "faults"):
            (folder / name).mkdir(parents=True)
        for name in ("curl", "systemctl", "journalctl", "nslookup", "ping", "rke2", "flock"):
            (folder / "bin" / name).write_text(_PROGRAM)
            (folder / "bin" / name).chmod(0o755)

    def root(self, vm: Vm) -> Path:
        return self.folder / f"vm-{vm.id}"

    def commands(self, vm: Vm) -> list[str]:
        return (self.root(vm) / "commands").read_text().splitlines()

    def fail(self, program: str, when: str = "") -> None:
        (self.folder / "faults" / program).write_text(when)

    def mend(self) -> None:
        for fault in (self.folder / "faults").iterdir():
            fault.unlink()
        for names in (self.without_agent, self.never_starting, self.never_ready):
            names.clear()

    def give_a_kubeconfig(self, vm: Vm) -> None:
        """For a server that something other than the collection's scripts has set up."""
        self.write_server_files(self.root(vm))

    def __call__(self, vm: Vm, command: str, stdin: bytes) -> GuestResult | None:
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
                self.start(vm, root)
            self.kubernetes.set_ready(vm.name, vm.name not in self.never_ready)
        return GuestResult(done.returncode, done.stdout, done.stderr)
