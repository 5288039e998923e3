"""The provisioners by name."""

from __future__ import annotations

from collections.abc import Callable

from ..lifecycle.provisioner import Provisioner
from ..lifecycle.run import Run
from ..spec.parse import Parsed
from ..spec.traits import CLUSTER_API, DIRECT, NONE, Traits
from .cluster_api import ClusterApi
from .direct import Direct

_KINDS: dict[Traits, Callable[[Run], Provisioner]] = {DIRECT: Direct, CLUSTER_API: ClusterApi, NONE: Provisioner}


def provisioner_for(parsed: Parsed, run: Run) -> Provisioner:
    return _KINDS[parsed.deployment.provisioner if parsed.deployment else NONE](run)
