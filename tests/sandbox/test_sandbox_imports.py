"""The sandbox's modules import each other in one direction, and none imports the collection."""

import ast
import graphlib
from importlib.util import resolve_name
from pathlib import Path

ROOT = Path(__file__).parents[2]


def imported_by(path):
    package = ".".join(path.relative_to(ROOT).parent.parts)
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            yield from [source] if node.module else (f"{source}.{alias.name}" for alias in node.names)


IMPORTS = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): set(imported_by(path))
    for path in (ROOT / "sandbox").rglob("*.py")
}


def test_there_is_no_import_circle():
    order = list(graphlib.TopologicalSorter(IMPORTS).static_order())
    assert order.index("sandbox.cloud") < order.index("sandbox.lifecycle") < order.index("sandbox.box")


def test_no_code_is_shared_with_the_collection_or_the_tests():
    packages = {name.partition(".")[0] for names in IMPORTS.values() for name in names}
    assert packages.isdisjoint({"plugins", "ansible_collections", "tests"})
