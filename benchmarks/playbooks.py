"""Times whole runs of ansible-playbook."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .front_ends import FrontEnd
from .validation import REPEATS

_NAME = "oneks-bench"
_DEPLOYMENTS = 3


def _in_turns(work: Callable[[], float], peer: Callable[[], float]) -> tuple[float, float]:
    """Returns the median time of each. They take turns, so that a machine whose speed drifts slows both alike."""
    pairs = [(work(), peer()) for _repeat in range(REPEATS)]
    return statistics.median(pair[0] for pair in pairs), statistics.median(pair[1] for pair in pairs)


@dataclass(frozen=True)
class Playbooks:
    front_end: FrontEnd

    def refusal(self) -> tuple[float, float]:
        wrong = {**self._variables(1), "oneks_private_network": "no-such-network"}
        return self._beside_a_ping(lambda: self._run("oneks.cluster.site", wrong, status=2))

    def deploy(self, workers: int) -> float:
        return statistics.median(self._deploy_once(workers) for _repeat in range(_DEPLOYMENTS))

    def deploy_beside(self, peer: Playbooks, workers: int) -> tuple[float, float]:
        return _in_turns(lambda: self._deploy_once(workers), lambda: peer._deploy_once(workers))

    def repeat(self, workers: int) -> tuple[float, float]:
        with self._deployed(workers):
            return self._beside_a_ping(lambda: self._run("oneks.cluster.site", self._variables(workers)))

    def plan(self, workers: int) -> tuple[float, float]:
        """Times `plan` and `validate`, for a deployment whose workers all get another size, and one more worker."""
        larger = [{"name": "general", "count": workers + 1, "memory": "5G"}]
        variables = {**self._variables(workers), "oneks_workers": larger, "oneks_allow_replace": True}
        with self._deployed(workers):
            return _in_turns(
                lambda: self._run("oneks.cluster.plan", variables),
                lambda: self._run("oneks.cluster.validate", variables),
            )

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

        times = []
        for _repeat in range(_DEPLOYMENTS):
            try:
                times.append(self._play(tasks(("servers", 3), ("workers", workers))))
            finally:
                self._play(tasks(("servers", 0), ("workers", 0)))
        return statistics.median(times)

    def _deploy_once(self, workers: int) -> float:
        with self._deployed(workers) as seconds:
            return seconds

    @contextmanager
    def _deployed(self, workers: int) -> Iterator[float]:
        variables = self._variables(workers)
        try:
            yield self._run("oneks.cluster.site", variables)
        finally:
            self._run("oneks.cluster.destroy", variables)

    def _beside_a_ping(self, work: Callable[[], float]) -> tuple[float, float]:
        return _in_turns(work, lambda: self._play([{"ansible.builtin.ping": {}}]))

    def _variables(self, workers: int) -> dict[str, Any]:
        return {
            "oneks_name": _NAME,
            "oneks_provisioner": "none",
            "deployment": self.front_end.deployment,
            "oneks_control_plane": {"flavour": "ha"},
            "oneks_workers": [{"name": "general", "count": workers}],
        }

    def _play(self, tasks: list[dict[str, Any]]) -> float:
        with tempfile.TemporaryDirectory() as folder:
            playbook = Path(folder, "play.yml")
            playbook.write_text(json.dumps([{"hosts": "localhost", "gather_facts": False, "tasks": tasks}]))
            return self._run(str(playbook), {})

    def _run(self, playbook: str, variables: dict[str, Any], status: int = 0) -> float:
        command = [str(Path(sys.executable).with_name("ansible-playbook")), playbook, "-e", json.dumps(variables)]
        environment = {**os.environ, **self.front_end.environment}
        started = time.perf_counter()
        done = subprocess.run(
            command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
        )
        if done.returncode != status:
            sys.exit(done.stdout + done.stderr)
        return time.perf_counter() - started
