"""The provisioners by name."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

from ..findings import Findings
from ..lifecycle.provisioner import Provisioner
from ..lifecycle.run import Run
from ..membership.owned import OwnedObjects, OwnershipError
from ..placement.existing.defaults import keep_what_exists
from ..spec.parse import Parsed
from ..spec.traits import CLUSTER_API, DIRECT, NONE, Traits
from .cluster_api import ClusterApi
from .direct import Direct

_KINDS: dict[Traits, Callable[[Run], Provisioner]] = {DIRECT: Direct, CLUSTER_API: ClusterApi, NONE: Provisioner}


def provisioner_for(parsed: Parsed, run: Run) -> Provisioner:
    """The one that the variables name. Where they name none, the one that built the deployment."""
    if (deployment := parsed.deployment) is None or parsed.findings.errors:
        return Provisioner(run)  # Planning will refuse, and say all that is wrong.
    if "provisioner" not in deployment.variables:
        with suppress(OwnershipError):
            deployment = keep_what_exists(deployment, OwnedObjects.find(deployment.identity, run.peek()), Findings())
    return _KINDS[deployment.provisioner](run)
