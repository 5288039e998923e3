"""Prints a Markdown table of one run. With --variables it makes VMs on the real front end in ONE_URL."""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from . import front_ends
from .fleet import fleet_rows
from .front_ends import FrontEnd, sandbox
from .guest_commands import guest_command_rows
from .maintenance import maintenance_rows
from .playbooks import Playbooks
from .server_call import measure_calls
from .validation import measure_validation
from .whole_cloud import whole_cloud_rows

Row = tuple[str, str, str, str]
_FEW_WORKERS = [{"name": "general", "count": 3}]
_POLICIES = ("any", "spread", "balance", "pack", "least_loaded")
_USUAL_WORKERS = 30


def _row(work: str, seconds: float, peer: str, peer_seconds: float) -> Row:
    return work, f"{seconds:.3f} s", f"{peer}: {peer_seconds:.3f} s", f"{seconds / peer_seconds:.2f}"


def _pool_row(front_end: FrontEnd, what: str) -> Row:
    found = measure_validation(front_end, _FEW_WORKERS)
    return _row(f"Validate {what}, in {found.calls} calls", found.seconds, "the same calls, bare", found.bare_seconds)


def _validation_rows() -> Iterator[Row]:
    for images in (100, 1000):
        with sandbox(images=images) as front_end:
            yield _pool_row(front_end, f"with {images:,} images and templates")
    with sandbox() as quiet, sandbox(others=10_000) as busy:
        small, crowded = (measure_validation(front_end, _FEW_WORKERS).seconds for front_end in (quiet, busy))
        yield _row("Validate beside 10,000 VMs of another user", crowded, "with none", small)
    for hosts in (250, 2500):
        groups = [
            {
                "name": f"g{n}",
                "count": hosts // 5,
                "scheduling": {"policy": _POLICIES[n % 5], "spread_by": "RACK" if n == 2 else "host"},
            }
            for n in range(10)
        ]
        with sandbox(hosts=hosts) as front_end:
            found = measure_validation(front_end, groups)
        work = f"Validate {2 * hosts:,} VMs on {hosts:,} hosts, less a small run, in {found.megabytes} MB"
        yield _row(work, found.seconds - small, "the host pool, read and parsed", found.host_pool_seconds)


def _playbook_rows(front_end: FrontEnd, sizes: Sequence[int], template: str | None = None) -> Iterator[Row]:
    playbooks = Playbooks(front_end)
    refusal, ping = playbooks.refusal()
    yield _row("A refusal", refusal, "one ping task", ping)
    for workers in sizes:
        peer = ("one_vm", playbooks.one_vm(template, workers)) if template else ("one ping task", ping)
        yield _row(f"Deploy 3 servers and {workers} workers", playbooks.deploy(workers), *peer)
        again, ping = playbooks.repeat(workers)
        yield _row(f"Nothing to change, with {workers} workers", again, "one ping task", ping)
        plan, validate = playbooks.plan(workers)
        yield _row(f"Plan new VMs for {workers} workers", plan, "validate", validate)


def _deployment_rows() -> Iterator[Row]:
    with sandbox(cpus=256) as front_end:
        yield from _playbook_rows(front_end, (_USUAL_WORKERS, 10 * _USUAL_WORKERS))


def _crowd_rows() -> Iterator[Row]:
    for images in (100, 1000):
        with sandbox(images=images) as crowded, sandbox() as empty:
            seconds, alone = Playbooks(crowded).deploy_beside(Playbooks(empty), _USUAL_WORKERS)
        yield _row(f"Deploy 33 nodes among {images:,} images and templates", seconds, "with none", alone)
    for vms in (200, 2000):
        with sandbox(others=vms, their_owner="oneadmin") as front_end:
            again, ping = Playbooks(front_end).repeat(_USUAL_WORKERS)
        yield _row(f"Nothing to change, beside {vms:,} other VMs of the same owner", again, "one ping task", ping)


def _server_rows() -> Iterator[Row]:
    with sandbox(hosts=100) as front_end:
        calls = measure_calls(front_end)
    for what, seconds in (("accepted", calls.accepted), ("refused", calls.refused)):
        yield _row(f"The OneKS server's call on 100 hosts, {what}", seconds, "the program's start", calls.start)


def _real_rows(front_end: FrontEnd, sizes: Sequence[int], template: str | None) -> Iterator[Row]:
    yield _pool_row(front_end, "on this cloud")
    yield from _playbook_rows(front_end, sizes, template)


_PARTS: dict[str, Callable[[], Iterator[Row]]] = {
    "validation": _validation_rows,
    "deployment": _deployment_rows,
    "crowds": _crowd_rows,
    "maintenance": maintenance_rows,
    "fleet": fleet_rows,
    "server": _server_rows,
    "guests": guest_command_rows,
    "whole-cloud": whole_cloud_rows,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=_PARTS, default=_PARTS, help="the parts to run on the sandbox")
    real = parser.add_argument_group("on a real front end")
    real.add_argument("--variables", type=Path, help="a YAML file with a `deployment` that has room for 35 small VMs")
    real.add_argument("--template", help="a VM template, with which to time community.general.one_vm too")
    real.add_argument("--workers", nargs="+", type=int, default=(3, _USUAL_WORKERS), help="the sizes to deploy")
    options = parser.parse_args()
    # Many container images set it. pip has compiled the peers' code, so only ours would be compiled in every run.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    if options.variables:
        rows = _real_rows(front_ends.real(options.variables), options.workers, options.template)
    else:
        rows = (row for part in options.only for row in _PARTS[part]())
    print("| work | time | peer | ratio |\n| --- | --- | --- | --- |")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
