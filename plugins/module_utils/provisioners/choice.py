"""The provisioners by name."""

from __future__ import annotations

from collections.abc import Callable

from ..lifecycle.provisioner import Provisioner
from ..lifecycle.run import Run
from ..spec.parse import Parsed
from .cluster_api import ClusterApi
from .direct import Direct

_KINDS: dict[str, Callable[[Run], Provisioner]] = {"direct": Direct, "cluster_api": ClusterApi, "none": Provisioner}


def provisioner_for(parsed: Parsed, run: Run) -> Provisioner:
    return _KINDS[parsed.deployment.provisioner if parsed.deployment else "none"](run)
