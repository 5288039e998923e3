"""What each provisioner can do. Other code asks for a trait, and never compares a provisioner's name."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Traits:
    name: str
    makes_vms: bool  # The collection creates, replaces and removes the nodes' VMs. Otherwise Cluster API does.
    has_kubernetes: bool
    installs_rke2: bool = False  # The collection joins each node to the cluster, and drains it before it ends.
    seed_builds_cluster: bool = False  # The seed starts Cluster API, with manifests and a login token from us.
    has_server: bool = False  # The stock OneKS server owns the cluster. We set rules, and only ever migrate live.

    def __str__(self) -> str:
        return self.name


DIRECT = Traits("direct", makes_vms=True, has_kubernetes=True, installs_rke2=True)
CLUSTER_API = Traits("cluster_api", makes_vms=False, has_kubernetes=True, seed_builds_cluster=True)
ONEKS = Traits("oneks", makes_vms=False, has_kubernetes=True, has_server=True)
NONE = Traits("none", makes_vms=True, has_kubernetes=False)
PROVISIONERS = {traits.name: traits for traits in (DIRECT, CLUSTER_API, ONEKS, NONE)}
