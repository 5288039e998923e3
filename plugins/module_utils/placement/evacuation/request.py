"""What an evacuation is asked for, and what it is told about each cluster."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from ..resolve.context import Context


@dataclass(frozen=True)
class Request:
    evacuate: Collection[int]  # The hosts to empty,
    refill: Collection[int]  # or those that are back in service.
    allow_replace: bool
    domains: Sequence[str]  # The host attributes that are fault domains.
    unmigratable: Mapping[int, str] = field(default_factory=dict)  # Why a VM's migration failed in this run.
    origins: Mapping[int, int] = field(default_factory=dict)  # The host of each VM that has left one already.
    excluded: Collection[int] = ()


@dataclass(frozen=True)
class Known:
    context: Context | None = None  # Where the cluster's record holds its policy.
    obstacle: str = ""  # Why none of its VMs may move.
