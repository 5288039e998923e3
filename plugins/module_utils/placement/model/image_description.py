"""What an imported image is made of."""

from __future__ import annotations

from dataclasses import replace

from ...cloud.snapshot import Snapshot
from ...cloud.tags import Key, Tag
from ...cloud.template import TO_COME
from ..resolve.image_imports import Import
from .description import Description

# OpenNebula adds these itself, and holds them against the user all the same.
_ADDED = ("SIZE",)
_ADDED_FROM_AN_APP = ("SIZE", "PATH", "FORMAT", "FROM_APP_NAME", "FROM_APP_MD5")


def describe_image(snapshot: Snapshot, item: Import) -> Description:
    """It states whatever a site's default could change."""
    attributes = {
        "TYPE": "OS",
        "DEV_PREFIX": "vd",
        **(item.app.image_attributes if item.app else {}),
        "NAME": item.name,
        **({"FROM_APP": item.app.id} if item.app else {"PATH": item.url}),
        "PERSISTENT": "NO",
        **Tag("", "", None).changed({Key.SOURCE: item.source}).attributes(),
    }
    if snapshot.caller.is_admin:
        return Description(attributes)
    restrictions, defaults = snapshot.settings.image_restrictions, dict(snapshot.settings.image_defaults)
    defaults["PERSISTENT"] = snapshot.caller.persistent_by_default or defaults["PERSISTENT"]
    niceties = {"DEV_PREFIX", *(key for key, value in defaults.items() if value.upper() == attributes[key])}
    description = Description.within(restrictions, attributes, niceties)
    added = dict.fromkeys(_ADDED_FROM_AN_APP if item.app else _ADDED, TO_COME)
    return replace(description, refused=(*description.refused, *restrictions.broken_by(added)))
