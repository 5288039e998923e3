"""Serve a cloud on loopback, with imitated guests and Kubernetes: until interrupted, or while one command runs."""

import argparse
import os
import secrets
import shlex
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import yaml

from .box import Sandbox
from .errors import Refused
from .kubernetes.clusters import Clusters


def _parser() -> argparse.ArgumentParser:
    usage = "%(prog)s CLOUD.yml [--port N] [--step S] [--password P] [-- COMMAND...]"
    parser = argparse.ArgumentParser(prog="python -m sandbox", usage=usage, description=__doc__)
    parser.add_argument("cloud", type=Path, help="a cloud, or a file with one under the key `cloud`")
    parser.add_argument("--port", type=int, default=0, help="default: any free port")
    parser.add_argument("--step", type=float, default=0.01, help="seconds for each VM state and scheduler round")
    # Whoever can log in can run a guest command, and that runs on this machine.
    parser.add_argument("--password", default=secrets.token_hex(), help="of oneadmin and tenant; default: a random one")
    return parser


def _run(command: list[str], variables: dict[str, str]) -> int:
    try:
        status = subprocess.run(command, env={**os.environ, **variables}, check=False).returncode
    except OSError as error:
        print(f"Cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return 127
    return status if status >= 0 else 128 - status


def main(argv: list[str]) -> int:
    split = argv.index("--") if "--" in argv else len(argv)
    parser, command = _parser(), argv[split + 1 :]
    options = parser.parse_args(argv[:split])
    try:
        document = yaml.load(options.cloud.read_text(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        box = Sandbox(document.get("cloud", document), options.step, options.password, options.port)
    except (OSError, yaml.YAMLError, Refused, AttributeError, KeyError, TypeError, ValueError) as error:
        parser.error(f"{options.cloud} is not a usable cloud: {type(error).__name__}: {error}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Clusters(box), box, suppress(KeyboardInterrupt):
        variables = {"ONE_URL": box.url, "ONE_USERNAME": "oneadmin", "ONE_PASSWORD": box.password}
        if command:
            return _run(command, variables)
        print(" ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items()), flush=True)
        threading.Event().wait()
    return 128 + signal.SIGINT if command else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
