"""A deployment set against the cloud, with one cluster taken as its home."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from ...cloud.hosts import Host
from ...cloud.networks import Network
from ...cloud.snapshot import Snapshot
from ...cloud.vms import Vm
from ...clusters.control_plane import ControlPlane
from ...clusters.owned import OwnedObjects
from ...clusters.ownership import closed_hosts
from ...clusters.stock.objects import StockObjects
from ...findings import Findings
from ...spec.model import Deployment, Group, Location, Reference
from ..solver.problem import Spot
from .addressing import Addressing, find_addressing
from .sites import Site, find_cluster, find_site, reachable_cluster_ids
from .targets import Target, find_target
from .templates import with_templates


@dataclass
class Context:
    """Looks up a group's sites and targets when they are first needed, and keeps what is wrong with each."""

    deployment: Deployment
    owned: OwnedObjects
    home: Site
    shortlist: Collection[int] | None = None  # The only hosts that are tried, for a quick plan on a large cloud.
    _sites: dict[str, tuple[list[Site], Findings]] = field(default_factory=dict)
    _targets: dict[tuple[str, int], Target] = field(default_factory=dict)
    _addressings: dict[int, Addressing] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.deployment, findings = with_templates(self.deployment, self.owned)
        # A group with a faulty template gets no site, so that no other error follows from that one.
        self._sites |= {name: ([], found) for name, found in findings.items() if found.errors}

    @property
    def snapshot(self) -> Snapshot:
        return self.owned.snapshot

    @cached_property
    def control_plane(self) -> ControlPlane:
        """As OpenNebula alone sees it. A provisioner adds what Kubernetes says."""
        return ControlPlane.of(self.snapshot, self.owned.as_cluster(), self.deployment)

    @property
    def is_a_claim(self) -> bool:
        """Whether another than the caller may have written the variables. They then get only the owner's rights."""
        owned = self.owned
        is_trusted = owned.is_callers or owned.owner.is_admin
        return self.deployment.is_stored and bool(owned.team or not is_trusted)

    @cached_property
    def closed_hosts(self) -> frozenset[int]:
        """The hosts outside the owner's VDC. Only an administrator can read which they are."""
        return closed_hosts(self.snapshot, self.owned.owner)

    def sites(self, group: Group) -> list[Site]:
        return self._looked_up_sites(group)[0]

    @property
    def sites_in_use(self) -> list[Site]:
        return [site for group in self.deployment.groups_with_vms for site in self.sites(group)]

    def hosts_to_try(self, site: Site) -> Sequence[Host]:
        if self.shortlist is None:
            return site.hosts
        hosts = (self.snapshot.hosts[host_id] for host_id in self.shortlist)
        return [host for host in hosts if host.cluster_id == site.cluster.id]

    def is_left_to_the_scheduler(self, group: Group) -> bool:
        """Whether OpenNebula's scheduler deploys the group's VMs. Only an administrator's own run can bypass it."""
        is_ours = self.deployment.provisioner.makes_vms and group.scheduling.placed_by == "plan"
        return not (is_ours and self.snapshot.caller.is_admin)

    def site_findings(self, group: Group) -> Findings:
        return self._looked_up_sites(group)[1]

    def target(self, group: Group, site: Site) -> Target:
        key = group.name, site.cluster.id
        if key not in self._targets:
            self._targets[key] = find_target(self.deployment, group, site, self.owned)
        return self._targets[key]

    def target_findings(self, group: Group, site: Site) -> Findings:
        return self.target(group, site).findings

    def targets(self, group: Group) -> list[Target]:
        return [self.target(group, site) for site in self.sites(group)]

    def site_in(self, group: Group, cluster_id: int | None) -> Site | None:
        return next((site for site in self.sites(group) if site.cluster.id == cluster_id), None)

    def site_at(self, group: Group, spot: Spot | None) -> Site:
        """The group's first site, where the spot is unknown or in none of them."""
        return (spot and self.site_in(group, spot.cluster)) or self.sites(group)[0]

    def target_at(self, group: Group, spot: Spot | None) -> Target:
        return self.target(group, self.site_at(group, spot))

    def addressing(self, network: Network) -> Addressing:
        if network.id not in self._addressings:
            self._addressings[network.id] = find_addressing(network, self.deployment, self.owned, self.home)
        return self._addressings[network.id]

    def weights(self, group: Group) -> dict[int, int]:
        sites = self.sites(group)
        return {site.cluster.id: site.location.weight for site in sites} if len(sites) > 1 else {}

    def spot(self, group: Group, cluster_id: int, host_id: int, datastore_id: int | None) -> Spot:
        """That place, with the domain that it is in for the group's policy."""
        scheduling = group.scheduling
        domain: str | int | None = host_id
        if attribute := scheduling.domain_attribute:
            host = self.snapshot.hosts.get(host_id)
            domain = (host and host.attribute(attribute)) or None
        elif scheduling.uses_domains and scheduling.spread_by != "host":
            domain = cluster_id if scheduling.spread_by == "cluster" else datastore_id
        return Spot(cluster_id, host_id, datastore_id, domain)

    def spot_of(self, group: Group, vm: Vm) -> Spot | None:
        if vm.host_id is None or vm.cluster_id is None:
            return None
        return self.spot(group, vm.cluster_id, vm.host_id, vm.datastore_id)

    def _looked_up_sites(self, group: Group) -> tuple[list[Site], Findings]:
        if group.name not in self._sites:
            findings = Findings()
            locations = group.locations or self._spanned_candidates(group)
            found = [self._site(location, findings) for location in locations] if locations else [self.home]
            sites: dict[int, Site] = {}
            for site in filter(None, found):
                if sites.setdefault(site.cluster.id, site) is not site:
                    findings.error("input", site.path, f"Cluster {site.cluster} is listed twice.", "Use a weight.")
            self._sites[group.name] = list(sites.values()), findings
        return self._sites[group.name]

    def _spanned_candidates(self, group: Group) -> list[Location]:
        """A group that spreads by cluster, and names none, takes each candidate that has the private network."""
        by_cluster = group.scheduling.uses_domains and group.scheduling.spread_by == "cluster"
        if not (by_cluster and group.is_node and self.deployment.chooses_cluster):
            return []
        sound = []
        for location in candidate_locations(self.deployment, self.snapshot):
            findings = Findings()
            if (site := self._site(location, findings)) and site.system_datastores and not findings.errors:
                sound.append(location)
        return sound

    def _site(self, location: Location, findings: Findings) -> Site | None:
        if (cluster := find_cluster(location, self.snapshot, findings)) is None:
            return None
        usual = self.home.location
        inherited = replace(
            location,
            networks={**usual.networks, **location.networks},
            datastores={**(usual.datastores if cluster.id == self.home.cluster.id else {}), **location.datastores},
            images={**usual.images, **location.images},
        )
        return find_site(inherited, self.snapshot, findings, ("private",))


def candidate_locations(deployment: Deployment, snapshot: Snapshot) -> list[Location]:
    """The deployment's candidates, with `auto` spelt out."""
    first = deployment.candidates[0]
    if first.cluster is not None:
        return list(deployment.candidates)
    cluster_ids = sorted({*snapshot.clusters, *reachable_cluster_ids(snapshot)})
    return [replace(first, cluster=Reference(("deployment", "cluster"), id=cluster_id)) for cluster_id in cluster_ids]


def stock_of(context: Context) -> StockObjects:
    if not isinstance(context.owned, StockObjects):
        raise TypeError(f"{context.owned.name} is not a cluster of the OneKS server.")
    return context.owned
