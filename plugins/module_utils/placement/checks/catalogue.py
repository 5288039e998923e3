"""Every check that needs no solver. A new one is a function and a line here."""

from __future__ import annotations

from collections.abc import Callable

from ...findings import Findings
from ..roster import Roster
from ..survey import Survey
from .cluster_api import check_cluster_api
from .existing import advise_on_drift, advise_on_health, advise_on_rules, advise_on_strays
from .platform import check_etcd_survives, check_provisioner, check_roles, check_versions
from .rights import check_creation_rights, check_hidden_hosts, check_restricted_attributes
from .supplies import check_persistent_images, check_public_address, check_router_networks, check_targets

Checker = Callable[[Survey, Roster, Findings], None]

CHECKS: list[Checker] = [
    check_versions,
    check_provisioner,
    check_etcd_survives,
    check_roles,
    check_cluster_api,
    check_creation_rights,
    check_restricted_attributes,
    check_hidden_hosts,
    check_targets,
    check_persistent_images,
    check_public_address,
    check_router_networks,
    advise_on_rules,
    advise_on_health,
    advise_on_drift,
    advise_on_strays,
]
