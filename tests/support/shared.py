"""The reference material beside the repository, for the tests that can use it."""

import importlib.util

import pytest
import yaml

from .operator import ROOT

SHARED = ROOT.parent / "shared"
CASES = sorted((SHARED / "cases").glob("*.yml"))
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the recordings of a real front end are not in ../shared")


def load(path):
    return yaml.load(path.read_text(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))


def replay_module():
    spec = importlib.util.spec_from_file_location("replay", SHARED / "lab/replay.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
