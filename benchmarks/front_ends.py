"""The front ends to measure on: a sandbox in a process of its own, or a real one."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

ROOT = Path(__file__).parents[1]
DEPLOYMENT = {"cluster": {"id": 100}, "networks": {"public": {"id": 0}, "private": {"id": 1}}}


@dataclass(frozen=True)
class FrontEnd:
    environment: dict[str, str] = field(repr=False)  # ONE_URL, ONE_USERNAME and ONE_PASSWORD.
    deployment: dict[str, Any]


def real(variables: Path) -> FrontEnd:
    document = yaml.safe_load(variables.read_text())
    names = ("ONE_URL", "ONE_USERNAME", "ONE_PASSWORD")
    if missing := [name for name in names if name not in os.environ]:
        sys.exit(f"Set {', '.join(missing)} for the real front end.")
    return FrontEnd({name: os.environ[name] for name in names}, document.get("variables", document)["deployment"])


@contextmanager
def sandbox(
    hosts: int = 4, images: int = 0, others: int = 0, cpus: int = 64, rack_size: int = 25, their_owner: str = "tenant"
) -> Iterator[FrontEnd]:
    """`images` each have a template. `others` are running VMs of no deployment."""
    cloud = yaml.safe_load((ROOT / "sandbox/demo.yml").read_text())
    size = {"cluster": 100, "cpu": cpus, "memory": cpus * 8192}
    cloud["hosts"] = [{"name": f"host-{n}", **size, "attributes": {"RACK": f"r{n // rack_size}"}} for n in range(hosts)]
    cloud["networks"][1] |= {"first_ip": "10.0.0.1", "size": 60_000}
    cloud["datastores"][0]["free"] = 2**31 - 1
    cloud["images"] += [{"name": f"image-{n}", "datastore": 101, "path": f"/images/{n}"} for n in range(images)]
    # The appliance's template comes last, which is the stock validator's worst case.
    cloud["templates"] = [
        *({"name": f"template-{n}", "image": 3 + n} for n in range(images)),
        {"name": "OneKS", "image": 0},
    ]
    cloud["vms"] = [
        {"name": f"vm-{n}", "cpu": 0.01, "memory": 1, "host": n % hosts, "owner": their_owner} for n in range(others)
    ]
    with tempfile.NamedTemporaryFile("w", suffix=".yml") as file:
        json.dump(cloud, file)
        file.flush()
        command = [sys.executable, "-m", "sandbox", file.name, "--step", "0.01"]
        with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as server:
            try:
                settings = server.stdout.readline().split() if server.stdout else []
                yield FrontEnd(dict(setting.split("=", 1) for setting in settings), DEPLOYMENT)
            finally:
                server.terminate()
