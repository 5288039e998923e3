"""Times whole runs of ansible-playbook."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .front_ends import FrontEnd
from .validation import REPEATS, median_seconds

_NAME = "oneks-bench"


@dataclass(frozen=True)
class Playbooks:
    front_end: FrontEnd

    def ping(self) -> float:
        return self._play([{"ansible.builtin.ping": {}}], REPEATS)

    def refusal(self) -> float:
        wrong = {**self._variables(1), "oneks_private_network": "no-such-network"}
        return median_seconds(lambda: self._run("oneks.cluster.site", wrong, status=2))

    def deploy_and_repeat(self, workers: int) -> tuple[float, float]:
        variables = self._variables(workers)
        try:
            first = median_seconds(lambda: self._run("oneks.cluster.site", variables), 1)
            return first, median_seconds(lambda: self._run("oneks.cluster.site", variables))
        finally:
            self._run("oneks.cluster.destroy", variables)

    def one_vm(self, template: str, workers: int) -> float:
        """The same VMs by community.general's module, from a template of the user's."""
        common = {"template_name": template, "cpu": 2, "vcpu": 2, "memory": "4 GB"}

        def tasks(*counts: tuple[str, int]) -> list[dict[str, Any]]:
            tags = ({"bench": f"{_NAME}-{group}"} for group, _count in counts)
            return [
                {
                    "community.general.one_vm": {
                        **common,
                        "attributes": tag,
                        "count_attributes": tag,
                        "exact_count": count,
                    }
                }
                for tag, (_group, count) in zip(tags, counts, strict=True)
            ]

        try:
            return self._play(tasks(("servers", 3), ("workers", workers)), 1)
        finally:
            self._play(tasks(("servers", 0), ("workers", 0)), 1)

    def _variables(self, workers: int) -> dict[str, Any]:
        return {
            "oneks_name": _NAME,
            "oneks_provisioner": "none",
            "deployment": self.front_end.deployment,
            "oneks_control_plane": {"flavour": "ha"},
            "oneks_workers": [{"name": "general", "count": workers}],
        }

    def _play(self, tasks: list[dict[str, Any]], repeats: int) -> float:
        with tempfile.TemporaryDirectory() as folder:
            playbook = Path(folder, "play.yml")
            playbook.write_text(json.dumps([{"hosts": "localhost", "gather_facts": False, "tasks": tasks}]))
            return median_seconds(lambda: self._run(str(playbook), {}), repeats)

    def _run(self, playbook: str, variables: dict[str, Any], status: int = 0) -> None:
        command = [str(Path(sys.executable).with_name("ansible-playbook")), playbook, "-e", json.dumps(variables)]
        environment = {**os.environ, **self.front_end.environment}
        done = subprocess.run(
            command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
        )
        if done.returncode != status:
            sys.exit(done.stdout + done.stderr)
