"""Under Cluster API the provider creates the VMs, so only what fits in one VM template can be promised."""

from __future__ import annotations

import re
from urllib.parse import urlsplit

from ...cloud.fields import Owned
from ...findings import Findings, Path
from ...spec.model import LOAD_BALANCER, ROUTER, SEED
from ..estate import Estate
from ..roster import Roster
from ..rules import is_held_in_its_domain
from ..survey import Survey

_OR_DIRECT = "or set oneks_provisioner to direct."


def check_cluster_api(survey: Survey, roster: Roster, findings: Findings) -> None:
    if survey.deployment.provisioner == "cluster_api":
        _rules_fit_a_template(survey, findings)
        _has_what_the_seed_needs(survey, roster, findings)
        _names_are_free(survey, findings)
        _settings_apply(survey, findings)


def provider_routers(estate: Estate) -> list[Owned]:
    """The provider and its cloud controller find these by name alone."""
    names = f"{estate.name}-cp", f"{estate.name}-lb"
    return [router for router in estate.snapshot.routers.values() if router.name in names]


def provider_networks(estate: Estate) -> list[Owned]:
    names = f"{estate.name}-vr", f"{estate.name}-lb"
    return [item for item in estate.snapshot.networks.values() if item.name in names and item.is_reservation]


def _names_are_free(survey: Survey, findings: Findings) -> None:
    estate = survey.estate
    names = {estate.template_name(name) for name in (LOAD_BALANCER, *(g.name for g in survey.deployment.groups))}
    taken: list[Owned] = [
        t for t in survey.snapshot.templates.values() if t.name in names and t not in estate.templates
    ]
    if not estate.recorded("TOKEN"):
        taken += [*provider_routers(estate), *provider_networks(estate)]
    for item in taken:
        message = f"Cluster API would take over {item} of user {item.owner_name}, which it finds by its name."
        findings.error("access", ("name",), message, "Rename that object, or choose another oneks_name.")
    if not estate.is_callers and not estate.recorded("TOKEN"):
        message = f"Cluster API would act as user {estate.owner.name}, whose rights cannot be checked by another."
        findings.error("access", ("owner",), message, f"Run as that user, {_OR_DIRECT}")


def _settings_apply(survey: Survey, findings: Findings) -> None:
    deployment = survey.deployment
    unsupported: list[Path] = [
        ("kubernetes", key) for key in ("proxy", "mirror") if getattr(deployment.kubernetes, key)
    ]
    unsupported += [(*group.path, "rke2_config") for group in deployment.groups if group.is_node and group.rke2_config]
    unsupported += [(*group.path, "user_data") for group in deployment.groups if group.is_node and group.user_data]
    unsupported += [(ROUTER, "security_groups")] if deployment.group(ROUTER).security_groups else []
    for path in unsupported:
        message = f"Provisioner cluster_api cannot pass {path[-1]} on."
        findings.error("input", path, message, f"Remove it, {_OR_DIRECT}")
    url = deployment.kubernetes.opennebula_url or survey.snapshot.client.connection.url
    if not survey.estate.recorded("TOKEN") and re.fullmatch(r"localhost|127\..*|::1", urlsplit(url).hostname or ""):
        message = "The guests would be told to reach OpenNebula at a loopback address, which is their own."
        findings.advise("access", ("kubernetes", "opennebula_url"), message, "Give a URL that they can reach.")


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
    owner = survey.estate.owner
    for kind, network in survey.home.networks.items() if roster.wanted[SEED] else ():
        if network.uid != owner.id:
            message = f"Cluster API looks a network up by name among user {owner.name}'s own, and {network} is not one."
            hint = f"Use a reservation, from `onevnet reserve {network.id} -n NAME -s SIZE`, {_OR_DIRECT}"
            findings.error("network", survey.home.location.networks[kind].path, message, hint)
