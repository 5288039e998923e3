"""The seams that docs/architecture.md describes."""

import ast
import re
import subprocess
import sys
from pathlib import Path

from plugins.module_utils.cloud.tags import Key
from plugins.module_utils.spec.traits import PROVISIONERS
from tests.support.operator import ROOT

SOURCE = ROOT / "plugins/module_utils"
TREES = {str(path.relative_to(SOURCE)): ast.parse(path.read_text()) for path in SOURCE.rglob("*.py")}


def files_with(is_found):
    return {name for name, tree in TREES.items() if any(map(is_found, ast.walk(tree)))}


def texts_in(nodes):
    return {node.value for root in nodes for node in ast.walk(root) if isinstance(node, ast.Constant)}


def is_call_of(node, *names):
    return isinstance(node, ast.Call) and getattr(node.func, "attr", getattr(node.func, "id", "")) in names


def test_each_layer_imports_only_what_it_may():
    command = [Path(sys.executable).with_name("lint-imports"), "--no-cache"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_only_cloud_names_an_rpc_method():
    method = re.compile(
        r"(vm|vn|vrouter|vmgroup|template|document|image|user|group|host|cluster|system)(pool)?\.(?!local$)[a-z]+"
    )
    found = files_with(lambda node: isinstance(node, ast.Constant) and method.fullmatch(str(node.value)))
    assert {name.partition("/")[0] for name in found} == {"cloud"}


def test_a_tag_is_read_by_its_keys_alone():
    assert not files_with(
        lambda node: is_call_of(node, "marked", "recorded", "changed") and texts_in(node.args[:1]) & set(Key)
    )


def test_no_code_compares_a_provisioners_name():
    names = set(PROVISIONERS) - {"none"}  # That word also means no pinning and no network plugin.
    assert not files_with(lambda node: isinstance(node, ast.Compare) and texts_in([node]) & names)


def test_only_the_gate_ends_a_vm():
    def ends_a_vm(node):
        is_deletion = is_call_of(node, "delete") and "kinds.ROUTER" in map(ast.unparse, node.args)
        return is_deletion or (isinstance(node, ast.Attribute) and node.attr in ("terminate_vm", "DELETE"))

    assert files_with(ends_a_vm) == {"lifecycle/gate.py"}
