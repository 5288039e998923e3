"""What the stock server offers: its families of control planes and node groups, and their flavours."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

DEFAULT_FAMILY = "general"


@dataclass(frozen=True)
class Flavour:
    family: str
    name: str
    versions: tuple[str, ...]
    defaults: Mapping[str, Any]
    is_fixed: bool  # The server silently puts its defaults over what it is sent.
    bounds: Mapping[str, Mapping[str, float]]  # For each input, perhaps a `min` and a `max`.
    mandatory: frozenset[str]


def read_flavours(families: list[dict[str, Any]]) -> Iterator[Flavour]:
    """Those of the default family first."""
    for family in sorted(families, key=lambda family: family["family"] != DEFAULT_FAMILY):
        inputs = family["user_inputs"]
        for flavour in family["flavours"]:
            yield Flavour(
                family=family["family"],
                name=flavour["name"],
                versions=tuple(family["supported_k8s_versions"]),
                defaults=flavour["defaults"],
                is_fixed=not flavour["override_defaults"],
                bounds={i["name"]: i["match"]["values"] for i in inputs if i.get("match", {}).get("type") == "number"},
                mandatory=frozenset(i["name"] for i in inputs if i.get("mandatory") and "default" not in i),
            )
