"""A group in one cluster: all that its VMs would be made of there."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from ...cloud.networks import Network
from ...cloud.snapshot import Snapshot
from ...cloud.storage import Datastore
from ...findings import Findings
from ...spec.model import ROUTER, SEED, Deployment, Group
from ...wording import listed, size
from .images import ImageChoice, ImageFinder
from .references import resolve
from .sites import Site


@dataclass(frozen=True)
class TargetDisk:
    source: ImageChoice | None  # None for an empty disk.
    size: int

    @property
    def is_persistent(self) -> bool:
        return bool(self.source and self.source.image and self.source.image.is_persistent)


@dataclass(frozen=True)
class Store:
    """A system datastore that would do, and the space that one VM takes there and on image datastores."""

    datastore: Datastore
    size: int
    beside_images: Mapping[int, int]


@dataclass(frozen=True)
class Target:
    group: Group
    site: Site
    networks: tuple[Network, ...]  # One for each NIC.
    disks: tuple[TargetDisk, ...]  # The boot disk first.
    security_group_ids: tuple[int, ...]
    stores: tuple[Store, ...]

    @property
    def boot(self) -> ImageChoice | None:
        return self.disks[0].source


def network_kinds(deployment: Deployment, group: Group) -> tuple[str, ...]:
    if group.role == SEED and deployment.provisioner.seed_builds_cluster:
        return ("public",)
    return ("public", "private") if group.role in (ROUTER, SEED) else ("private",)


def find_target(deployment: Deployment, group: Group, site: Site, snapshot: Snapshot, findings: Findings) -> Target:
    finder = ImageFinder(site, snapshot, findings)
    disks = [_disk(finder.for_role(group.image_role, group.scheduling.arch), group.disk_size)]
    disks += [_disk(finder.referenced(disk.image) if disk.image else None, disk.size) for disk in group.disks]
    paths = [(*group.path, "disk_size"), *((*disk.path, "size") for disk in group.disks)]
    for disk, path in zip(disks, paths, strict=True):
        if disk.source and disk.size < disk.source.size and not disk.is_persistent:
            message = (
                f"A disk of {size(disk.size)} is smaller than its image {disk.source}, of {size(disk.source.size)}."
            )
            findings.error("image", path, message, f"Make it at least {disk.source.size} MB.")
    pool = snapshot.security_groups if group.security_groups else {}
    security_groups = (
        resolve("security group", reference, pool, pool.values(), snapshot, findings)
        for reference in group.security_groups
    )
    stores = tuple(store for datastore in site.system_datastores if (store := _store(datastore, disks)))
    if site.system_datastores and not stores:
        sources = dict.fromkeys(str(disk.source.datastore) for disk in disks if disk.source and disk.source.datastore)
        message = (
            f"Images from datastore {listed(sources)} cannot run on system datastore "
            f"{listed(site.system_datastores, 'or')}: its driver or COMPATIBLE_SYS_DS rules that out."
        )
        findings.error("datastore", site.path, message, "Use images from another datastore, or add a compatible one.")
    return Target(
        group=group,
        site=site,
        networks=tuple(site.networks[kind] for kind in network_kinds(deployment, group) if kind in site.networks),
        disks=tuple(disks),
        security_group_ids=tuple(item.id for item in security_groups if item),
        stores=stores,
    )


def _disk(source: ImageChoice | None, wanted: int | None) -> TargetDisk:
    return TargetDisk(source, wanted or (source.size if source else 0))


def _store(system: Datastore, disks: list[TargetDisk]) -> Store | None:
    own, beside_images = 0, Counter[int]()
    for disk in disks:
        origin = disk.source.datastore if disk.source else None
        target = origin.copy_target(system, disk.is_persistent) if origin else "SYSTEM"
        if target is None:
            return None
        if target == "SYSTEM":
            own += disk.size
        elif target == "SELF" and origin:
            beside_images[origin.id] += disk.size
    return Store(system, own, beside_images)
