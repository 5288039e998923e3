"""The NICs of a group's VMs in one cluster."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ...cloud.networks import Network
from ...cloud.snapshot import Snapshot
from ...cloud.template import Attributes
from ...findings import Findings, Path
from ...spec.model import ROUTER, SEED, Deployment, ExtraNic, Group, Reference
from .references import resolve
from .sites import Site, find_network


@dataclass(frozen=True)
class TargetNic:
    network: Network
    path: Path  # Where the variables name the network.
    security_group_ids: tuple[int, ...]
    is_further: bool = False  # It is on neither of the deployment's two networks as such.
    model: str = ""
    inherited: Mapping[str, str] = field(default_factory=dict, repr=False)  # The rest of a VM template's NIC.

    @property
    def attributes(self) -> Attributes:
        groups = ",".join(map(str, self.security_group_ids))
        own = {"NETWORK_ID": self.network.id, "SECURITY_GROUPS": groups or None, "MODEL": self.model or None}
        return {**own, **self.inherited}


def network_kinds(deployment: Deployment, group: Group) -> tuple[str, ...]:
    if group.role == SEED and not deployment.provisioner.makes_vms:
        return ("public",)
    return ("public", "private") if group.role in (ROUTER, SEED) else ("private",)


def find_nics(
    deployment: Deployment, group: Group, site: Site, snapshot: Snapshot, findings: Findings
) -> tuple[TargetNic, ...]:
    usual = _security_group_ids(group.security_groups, snapshot, findings)
    kinds = (kind for kind in network_kinds(deployment, group) if kind in site.networks)
    nics = [TargetNic(site.networks[kind], site.location.networks[kind].path, usual) for kind in kinds]
    if not (group.nics and nics):
        return tuple(nics)

    def found(nic: ExtraNic) -> TargetNic | None:
        network = find_network(nic.network, site.cluster, snapshot, findings) if nic.network else nics[0].network
        own = usual if nic.security_groups is None else _security_group_ids(nic.security_groups, snapshot, findings)
        path = nic.network.path if nic.network else group.origin("template")
        return TargetNic(network, path, own, True, nic.model, nic.attributes or {}) if network else None

    private, inherited, further = nics[0], list[TargetNic](), list[TargetNic]()
    for given in group.nics:
        if (nic := found(given)) is None:
            continue
        is_inherited = given.attributes is not None
        if nic.network is not private.network:
            if not is_inherited and (same := next((item for item in inherited if item.network is nic.network), None)):
                inherited.remove(same)
                further[further.index(same)] = _merged(same, nic, given)
            else:
                further.append(nic)
                inherited += [nic] if is_inherited else []
        elif is_inherited and private is nics[0]:
            private = replace(nic, path=private.path, is_further=False)
        else:
            what = "a second NIC on" if given.network else "a second NIC with NETWORK_MODE auto. One serves as that on"
            message = f"Group {group.name} would have {what} its private network {private.network}."
            findings.error("network", nic.path, message, "Remove that NIC, or give it another network.")
    return private, *further


def _merged(inherited: TargetNic, own: TargetNic, given: ExtraNic) -> TargetNic:
    """An entry of `nics` for a network that the template is on too describes that same NIC."""
    groups = inherited.security_group_ids if given.security_groups is None else own.security_group_ids
    return replace(inherited, path=own.path, security_group_ids=groups, model=own.model or inherited.model)


def _security_group_ids(references: Sequence[Reference], snapshot: Snapshot, findings: Findings) -> tuple[int, ...]:
    pool = snapshot.security_groups if references else {}
    found = (resolve("security group", reference, pool, pool.values(), snapshot, findings) for reference in references)
    return tuple(item.id for item in found if item)
