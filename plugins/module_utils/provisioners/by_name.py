"""The provisioners by name."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

from ..findings import Findings
from ..lifecycle.provisioner import Provisioner
from ..lifecycle.run import Run
from ..membership.owned import OwnedObjects
from ..membership.ownership_error import OwnershipError
from ..placement.existing.defaults import keep_what_exists
from ..spec.build import is_stock
from ..spec.parse import Parsed, parse
from ..spec.traits import CLUSTER_API, DIRECT, NONE, ONEKS, Traits
from .cluster_api import ClusterApi
from .direct import Direct
from .stock.provisioner import Stock
from .stock.request import Requests

_KINDS: dict[Traits, Callable[[Run], Provisioner]] = {
    DIRECT: Direct,
    CLUSTER_API: ClusterApi,
    ONEKS: Stock,
    NONE: Provisioner,
}


def read_input(run: Run, may_order: bool = True) -> Parsed:
    """The stock server's documents complete the variables. `may_order` is for work that may have to call it."""
    return Requests(run, may_order).parsed(run.peek()) if is_stock(run.options) else parse(run.options)


def provisioner_for(parsed: Parsed, run: Run) -> Provisioner:
    """The one that the variables name. Where they name none, the one that built the deployment."""
    if (deployment := parsed.deployment) is None or parsed.findings.errors:
        return Provisioner(run)  # Planning will refuse, and say all that is wrong.
    if "provisioner" not in deployment.variables:
        with suppress(OwnershipError):
            deployment = keep_what_exists(deployment, OwnedObjects.find(deployment.identity, run.peek()), Findings())
    return _KINDS[deployment.provisioner](run)
