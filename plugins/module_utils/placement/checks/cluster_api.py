"""Under Cluster API the provider creates the VMs, so only what fits in one VM template can be promised."""

from __future__ import annotations

from ...findings import Findings
from ...spec.model import ROUTER, SEED
from ..roster import Roster
from ..rules import is_held_in_its_domain
from ..survey import Survey

_OR_DIRECT = "or set oneks_provisioner to direct."


def check_cluster_api(survey: Survey, roster: Roster, findings: Findings) -> None:
    if survey.deployment.provisioner == "cluster_api":
        _rules_fit_a_template(survey, findings)
        _has_what_the_seed_needs(survey, roster, findings)


def _rules_fit_a_template(survey: Survey, findings: Findings) -> None:
    for group in (group for group in survey.deployment.groups if group.count):
        scheduling, sites = group.scheduling, survey.sites(group)
        if len(sites) > 1 or any(site.networks.get("private") != survey.home.networks.get("private") for site in sites):
            message = f"A VM template cannot give group {group.name} several clusters, or a network of its own."
            findings.error("input", sites[0].path, message, f"Use one cluster and private network, {_OR_DIRECT}")
        elif is_held_in_its_domain(group):
            key = "max_per_domain" if scheduling.spread_by == "host" else "spread_by"
            message = (
                f"A VM template cannot carry group {group.name}'s rule of at most {scheduling.max_per_domain} "
                f"for each {scheduling.spread_by}, so Cluster API would not keep it."
            )
            findings.error("input", group.origin(key), message, f"Spread one to a host, {_OR_DIRECT}")


def _has_what_the_seed_needs(survey: Survey, roster: Roster, findings: Findings) -> None:
    for name in (SEED, ROUTER):
        if not survey.deployment.group(name).count:
            message = f"Provisioner cluster_api cannot work without the {name}."
            findings.error("input", (name, "enabled"), message, f"Enable it, {_OR_DIRECT}")
    if roster.wanted[SEED] and not survey.snapshot.settings.onegate_endpoint:
        message = "The front end has no ONEGATE_ENDPOINT, through which the seed reports its progress."
        findings.error("access", ("provisioner",), message, f"Have an administrator set it, {_OR_DIRECT}")
    for kind, network in survey.home.networks.items():
        if sum(other.name == network.name for other in survey.snapshot.networks.values()) > 1:
            message = f"Cluster API finds network {network} by its name, which another network also has."
            findings.error("network", survey.home.location.networks[kind].path, message, f"Rename one, {_OR_DIRECT}")
