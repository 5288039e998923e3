"""Changes single values in the variables: the flat variables of a survey, and the fixes that a hint tries."""

from __future__ import annotations

from typing import Any

from ..findings import Path

TARGETS: dict[str, Path] = {
    "cluster": ("deployment", "cluster"),
    "public_network": ("deployment", "networks", "public"),
    "private_network": ("deployment", "networks", "private"),
    "policy": ("deployment", "scheduling", "policy"),
    "spread_by": ("deployment", "scheduling", "spread_by"),
    "control_plane_flavour": ("control_plane", "flavour"),
    "worker_count": ("workers", 0, "count"),
    "worker_flavour": ("workers", 0, "flavour"),
}


def with_value(container: Any, path: Path, value: Any) -> Any:
    """A copy with `value` at `path`. A container of the wrong kind stays as it is, for the schema to refuse."""
    if not path:
        return value
    step, rest = path[0], path[1:]
    if isinstance(step, int) and isinstance(container, list):
        return [*container[:step], with_value(container[step], rest, value), *container[step + 1 :]]
    if isinstance(step, str) and isinstance(container, dict):
        return {**container, step: with_value(container.get(step, {}), rest, value)}
    return container


def overridden(variables: dict[str, Any]) -> dict[str, Any]:
    result = {key: value for key, value in variables.items() if key not in TARGETS}
    for key, path in TARGETS.items():
        if key in variables:
            if path[0] == "workers" and not result.get("workers"):
                result["workers"] = [{"name": "general"}]
            result = with_value(result, path, variables[key])
    return result
