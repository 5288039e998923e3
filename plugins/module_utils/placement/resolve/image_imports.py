"""Where an image is imported from, and the copy that an earlier run has made."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from ...cloud.snapshot import Snapshot
from ...cloud.storage import Datastore, Image, MarketApp
from ...findings import Findings
from ...spec.model import Reference
from ...wording import did_you_mean, listed
from .architectures import arch_of_app, names_for
from .references import matches
from .sites import Site


def source_digest(origin: str) -> str:
    return hashlib.sha256(origin.encode()).hexdigest()[:32]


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
class ImportPlanner:
    site: Site
    snapshot: Snapshot
    findings: Findings
    arch: str

    def source_of(self, reference: Reference) -> str:
        return source_digest(reference.url or f"marketapp:{reference.marketapp}:{self.arch}")

    def apps_for(self, name: str) -> list[MarketApp]:
        """The ready builds for the architecture. One that is named for it comes before one with the plain name."""
        for spelling in names_for(name, self.arch):
            named = (app for app in self.snapshot.market_apps.values() if app.name == spelling)
            if usable := [app for app in named if app.is_usable and arch_of_app(app) in (None, self.arch)]:
                return usable
        return []

    def plan(self, reference: Reference, failures: Collection[Image], is_default: bool) -> Import | None:
        app = self._app(reference, is_default) if reference.marketapp else None
        if reference.marketapp and app is None:
            return None
        title = app.name if app else urlsplit(reference.url or "").path.rpartition("/")[2] or "image"
        if not self.site.import_datastores:
            if "image" not in self.site.location.datastores:
                message = f"Cluster {self.site.cluster} has no working image datastore to import {title} into."
                hint = f"Add one with `onecluster adddatastore {self.site.cluster.id} DATASTORE`."
                self.findings.error("datastore", self.site.path, message, hint)
            return None
        datastore = max(self.site.import_datastores, key=lambda item: (self._feeds_a_system_datastore(item), item.free))
        failed = next((i for i in failures if (i.uid, i.datastore_id) == (self.snapshot.caller.id, datastore.id)), None)
        return Import(title, self.source_of(reference), datastore, app, reference.url, failed)

    def _feeds_a_system_datastore(self, datastore: Datastore) -> bool:
        return any(datastore.copy_target(system, is_linked=False) for system in self.site.system_datastores)

    def _app(self, reference: Reference, is_default: bool) -> MarketApp | None:
        name, apps = reference.marketapp or "", self.snapshot.market_apps.values()
        if len(usable := self.apps_for(name)) == 1:
            return usable[0]
        hint = "Give an image by id or name, another {marketapp: NAME}, or {url: URL}."
        if usable:
            offers = listed(f"{app} in {app.market}" for app in usable)
            message = f"{len(usable)} marketplace apps are called {usable[0].name}: {offers}."
        elif named := next((app for app in apps if app.name in names_for(name, self.arch)), None):
            other = arch_of_app(named) if named.is_usable else None
            fault = f"is for {other}, and the VMs are" if other else "is not a ready image for"
            message = f"Marketplace app {named} {fault} {self.arch}."
        elif is_default:
            elsewhere = matches(Reference(reference.path, name=name), self.snapshot.images)
            where = f" Image {elsewhere[0]} is in datastore {elsewhere[0].datastore_name}." if elsewhere else ""
            name = names_for(name, self.arch)[0]
            message = f"Cluster {self.site.cluster} has no image called {name}, and no marketplace offers one.{where}"
        else:
            message = f"There is no marketplace app called {name}."
            hint = did_you_mean(name, (app.name for app in apps)) or hint
        self.findings.error("image", reference.path, message, hint)
        return None
