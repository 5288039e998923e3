"""Chooses the image that a group boots in a cluster: one that is there, or one to import."""

from __future__ import annotations

import hashlib
import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from ...cloud.snapshot import Snapshot
from ...cloud.storage import Datastore, Image, MarketApp, Template
from ...cloud.tags import Key
from ...findings import Findings, Path
from ...spec.model import Reference
from ...wording import did_you_mean, listed
from .references import matches, report_ambiguity, resolve
from .sites import Site

APPLIANCE_MARK = "/appliance/c3ecb387-e726-49fe-975d-fa39c6d40d05/"
DEFAULT_NAMES = {"node": "Ubuntu 24.04", "router": "Service Virtual Router"}


@dataclass(frozen=True)
class Import:
    """A copy to make. `source` identifies it in the tag without giving away a signed URL."""

    title: str
    source: str
    datastore: Datastore
    app: MarketApp | None
    url: str | None = field(repr=False)
    failed: Image | None = None  # An earlier attempt, which holds the name.

    @property
    def name(self) -> str:
        slug = re.sub(r"[^a-z0-9.]+", "-", self.title.lower()).strip("-")[:60]
        return f"oneks-{slug}-{self.source[:8]}-ds{self.datastore.id}"


@dataclass(frozen=True)
class ImageChoice:
    path: Path
    datastore: Datastore | None  # None where the user may use the image but not read its datastore.
    image: Image | None = None
    pending: Import | None = None
    template: Template | None = None

    @property
    def size(self) -> int:
        """0 for a URL, until it is imported."""
        return self.image.size if self.image else self.pending.app.size if self.pending and self.pending.app else 0

    def __str__(self) -> str:
        return str(self.image or (self.pending and self.pending.title))


@dataclass(frozen=True)
class ImageFinder:
    site: Site
    snapshot: Snapshot
    findings: Findings

    def for_role(self, role: str, arch: str) -> ImageChoice | None:
        reference = self.site.location.images.get(role)
        if reference is None and role == "appliance":
            return self._any_appliance()
        if reference is None:
            reference = Reference(("images", role), name=DEFAULT_NAMES[role])
            if not any(map(self._is_reachable, matches(reference, self.snapshot.images))):
                return self._imported(Reference(reference.path, marketapp=reference.name), arch, is_default=True)
        if reference.marketapp or reference.url:
            return self._imported(reference, arch, is_default=False)
        choice = self.referenced(reference)
        if choice and choice.image and role == "appliance":
            return ImageChoice(choice.path, choice.datastore, choice.image, template=self._template(choice.image))
        return choice

    def referenced(self, reference: Reference) -> ImageChoice | None:
        # Each cluster may have its own copy under one name, and only the one within reach can be meant.
        reachable = [image for image in matches(reference, self.snapshot.images) if self._is_reachable(image)]
        if len(reachable) > 1:
            report_ambiguity("image", reference, reachable, self.findings)
            return None
        offers = (image for image in self.snapshot.images.values() if not self._problem(image))
        pool = self.snapshot.images
        image = reachable[0] if reachable else resolve("image", reference, pool, offers, self.snapshot, self.findings)
        if image and (problem := self._problem(image)):
            self.findings.error("image", reference.path, *problem)
            return None
        return self._choice(reference.path, image) if image else None

    def appliances(self) -> list[Image]:
        return [image for image in self.snapshot.images.values() if APPLIANCE_MARK in image.source]

    def usable_appliance(self) -> ImageChoice | None:
        for image in sorted(self.appliances(), key=lambda image: (image.is_persistent, -image.id)):
            if not self._problem(image) and (template := self._template(image)):
                return self._choice(("images", "appliance"), image, template)
        return None

    def _any_appliance(self) -> ImageChoice | None:
        if choice := self.usable_appliance():
            return choice
        cluster, cure = self.site.cluster, "set oneks_images.appliance to {marketapp: NAME} to import it"
        if copies := sorted(self.appliances(), key=lambda image: not self._is_reachable(image)):
            message, hint = self._problem(copies[0]) or (
                f"No VM template that user {self.snapshot.caller.name} may use boots image {copies[0]}.",
                "Export the appliance from the marketplace with its template.",
            )
            message, hint = f"The OneKS appliance cannot be used. {message}", f"{hint} Or {cure}."
        else:
            message = f"There is no OneKS appliance, which the seed boots, for cluster {cluster}."
            hint = f"Export it from the marketplace to an image datastore of that cluster, or {cure}."
        self.findings.error("image", ("images", "appliance"), message, hint)
        return None

    def _choice(self, path: Path, image: Image, template: Template | None = None) -> ImageChoice:
        datastore = self.snapshot.datastores.get(image.datastore_id)
        if datastore is None:
            user = self.snapshot.caller.name
            self.findings.skip("image", f"User {user} may not read the datastore of image {image}, nor its clusters.")
        return ImageChoice(path, datastore, image, template=template)

    def _template(self, image: Image) -> Template | None:
        return next((template for template in self.snapshot.templates.values() if template.uses(image)), None)

    def _is_reachable(self, image: Image) -> bool:
        datastore = self.snapshot.datastores.get(image.datastore_id)
        return datastore is None or self.site.cluster.id in datastore.cluster_ids

    def _problem(self, image: Image) -> tuple[str, str] | None:
        if not self._is_reachable(image):
            where, cluster = f"{image.datastore_name} ({image.datastore_id})", self.site.cluster
            hint = f"Run `onecluster adddatastore {cluster.id} {image.datastore_id}`."
            if own := self.site.import_datastores:
                hint = f"Copy it with `oneimage clone {image.id} NAME -d {own[0].id}` and use the copy."
            return f"Image {image} is in datastore {where}, which is not in cluster {cluster}.", hint
        if not image.is_disk:
            return f"Image {image} is a file or a backup, not a disk.", "Use an image of type OS or DATABLOCK."
        if image.is_ready:
            return None
        cures = {"DISABLED": f"Run `oneimage enable {image.id}`.", "ERROR": "Delete it and import it again."}
        reason = f": {image.error.rstrip('.')}" if image.error else ""
        return f"Image {image} is in state {image.state}{reason}.", cures.get(image.state, "Wait until it is READY.")

    def _imported(self, reference: Reference, arch: str, is_default: bool) -> ImageChoice | None:
        origin = reference.url or f"marketapp:{reference.marketapp}:{arch}"
        source = hashlib.sha256(origin.encode()).hexdigest()[:32]
        earlier = [image for image in self.snapshot.images.values() if self._is_import_of(source, image)]
        if usable := next((image for image in earlier if image.is_ready or image.is_arriving), None):
            return self._choice(reference.path, usable)
        if blocked := next((image for image in earlier if image.state != "ERROR"), None):
            return self.referenced(Reference(reference.path, id=blocked.id))
        app = self._app(reference, arch, is_default) if reference.marketapp else None
        if reference.marketapp and app is None:
            return None
        title = reference.marketapp or urlsplit(reference.url or "").path.rpartition("/")[2] or "image"
        if not self.site.import_datastores:
            if "image" not in self.site.location.datastores:
                message = f"Cluster {self.site.cluster} has no working image datastore to import {title} into."
                hint = f"Add one with `onecluster adddatastore {self.site.cluster.id} DATASTORE`."
                self.findings.error("datastore", self.site.path, message, hint)
            return None
        datastore = max(self.site.import_datastores, key=lambda item: (self._feeds_a_system_datastore(item), item.free))
        failed = next((i for i in earlier if (i.uid, i.datastore_id) == (self.snapshot.caller.id, datastore.id)), None)
        return ImageChoice(
            reference.path, datastore, pending=Import(title, source, datastore, app, reference.url, failed)
        )

    def _feeds_a_system_datastore(self, datastore: Datastore) -> bool:
        return any(datastore.copy_target(system, is_persistent=False) for system in self.site.system_datastores)

    def _is_import_of(self, source: str, image: Image) -> bool:
        # Anyone can write the tag, so only the caller's own copies and the administrator's are trusted.
        is_trusted = image.uid in (0, self.snapshot.caller.id)
        return image.marked(Key.SOURCE) == source and is_trusted and self._is_reachable(image)

    def _app(self, reference: Reference, arch: str, is_default: bool) -> MarketApp | None:
        apps = self.snapshot.market_apps.values()
        named = [app for app in apps if app.name == reference.marketapp]
        usable = [app for app in named if app.is_usable and app.arch in ("", arch)]
        if len(usable) == 1:
            return usable[0]
        name = reference.marketapp or ""
        hint = "Give an image by id or name, another {marketapp: NAME}, or {url: URL}."
        if usable:
            message = (
                f"{len(usable)} marketplace apps are called {name}: {listed(f'{a} in {a.market}' for a in usable)}."
            )
        elif named:
            message = f"Marketplace app {named[0]} is not a ready image for {arch}."
        elif is_default:
            elsewhere = matches(Reference(reference.path, name=name), self.snapshot.images)
            where = f" Image {elsewhere[0]} is in datastore {elsewhere[0].datastore_name}." if elsewhere else ""
            message = f"Cluster {self.site.cluster} has no image called {name}, and no marketplace offers one.{where}"
        else:
            message = f"There is no marketplace app called {name}."
            hint = did_you_mean(name, (app.name for app in apps)) or hint
        self.findings.error("image", reference.path, message, hint)
        return None
