"""Runs Ansible's own commands on this checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path

import yaml

from .operator import ROOT


class Project:
    """A user's folder, with the collection where Ansible looks for it."""

    def __init__(self, folder, box=None, user="oneadmin"):
        self.folder = folder
        link = folder / "collections/ansible_collections/oneks/cluster"
        link.parent.mkdir(parents=True)
        link.symlink_to(ROOT)
        self.environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith("ANSIBLE_")},
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "ANSIBLE_COLLECTIONS_PATH": str(folder / "collections"),
            "ANSIBLE_ASYNC_DIR": str(folder / "async"),
            "ANSIBLE_REMOTE_TMP": str(folder / "tmp"),
            "ANSIBLE_LOCALHOST_WARNING": "false",
            "ANSIBLE_INVENTORY_UNPARSED_WARNING": "false",
        }
        if box:
            self.environment |= {"ONE_URL": box.url, "ONE_USERNAME": user, "ONE_PASSWORD": box.password}

    def write(self, name, data):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(data if isinstance(data, str) else yaml.safe_dump(data))
        return path

    def run(self, *command, status=0):
        done = subprocess.run(
            list(map(str, command)),
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == status, done.stdout + done.stderr
        self.errors = done.stderr
        return done.stdout

    def playbook(self, name, variables, *arguments, status=0):
        playbook = name if name.endswith(".yml") else f"oneks.cluster.{name}"
        return self.run(
            "ansible-playbook",
            playbook,
            "-e",
            f"@{self.write('variables.json', json.dumps(variables))}",
            *arguments,
            status=status,
        )

    def tasks(self, tasks, *arguments, status=0, **play):
        self.write("play.yml", [{"hosts": "localhost", "gather_facts": False, "tasks": tasks, **play}])
        return self.run("ansible-playbook", "play.yml", *arguments, status=status)
