"""Finds the files that oneks_kubernetes names by a relative path. A module does not know where Ansible was run."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ..module_utils.spec.node_files import TLS_FILES


def with_full_paths(settings: Any, variables: Mapping[str, Any]) -> Any:
    """It looks in the working folder, then beside the playbook, then beside each inventory."""
    if not isinstance(settings, dict):
        return settings
    inventories = map(Path, variables.get("ansible_inventory_sources", ()))
    folders = [
        Path.cwd(),
        Path(variables.get("playbook_dir", ".")),
        *(source if source.is_dir() else source.parent for source in inventories),
    ]
    settings = copy.deepcopy(settings)
    for holder, key in _places(settings):
        if isinstance(name := holder[key], str):
            holder[key] = next((str(folder / name) for folder in folders if os.path.isfile(folder / name)), name)
    return settings


def _places(settings: dict[str, Any]) -> Iterator[tuple[Any, Any]]:
    """The input has not met the schema yet, so any part may have any shape."""
    if isinstance(manifests := settings.get("manifests"), list):
        yield from ((manifests, number) for number in range(len(manifests)))
    elif manifests:
        yield settings, "manifests"
    configs = _inside(_inside(settings, "registries"), "configs")
    for holder in (_inside(settings, "backup_store"), *(_inside(config, "tls") for config in configs.values())):
        yield from ((holder, key) for key in TLS_FILES if key in holder)


def _inside(value: Any, key: str) -> dict[str, Any]:
    inner = value.get(key) if isinstance(value, dict) else None
    return inner if isinstance(inner, dict) else {}
