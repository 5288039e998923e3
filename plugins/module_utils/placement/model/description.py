"""An object as it is sent to OpenNebula. Creation sends this, and validation judges it."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from ...cloud.settings import Restrictions
from ...cloud.snapshot import Snapshot
from ...cloud.storage import Template
from ...cloud.template import Attributes, values_of


@dataclass(frozen=True)
class Description:
    attributes: Attributes = field(repr=False)  # They may hold secrets.
    template: Template | None = None  # The attributes are merged over it.
    left_out: tuple[str, ...] = ()  # Restricted, and only niceties.
    refused: tuple[str, ...] = ()  # Restricted, and needed: OpenNebula will not take the object.

    @classmethod
    def within(
        cls,
        restrictions: Restrictions,
        attributes: Attributes,
        niceties: Collection[str],
        template: Template | None = None,
    ) -> Description:
        """`niceties` names, as KEY or VECTOR/MEMBER, what the object can do without."""
        base = template.attributes if template else None
        left_out = tuple(name for name in restrictions.broken_by(attributes, base) if name in niceties)
        for name in left_out:
            attributes = _without(attributes, name)
        return cls(attributes, template, left_out, tuple(restrictions.broken_by(attributes, base)))

    @property
    def addresses(self) -> list[str]:
        """Those that its NICs ask for."""
        return [nic["IP"] for nic in values_of(self.attributes, "NIC") if nic.get("IP")]


def vm_restrictions(snapshot: Snapshot) -> Restrictions:
    return Restrictions() if snapshot.caller.is_admin else snapshot.settings.vm_restrictions


def _without(attributes: Attributes, name: str) -> Attributes:
    key, _slash, member = name.partition("/")
    if not member or name == "GRAPHICS/TYPE":  # The rest of a console is of no use without its type.
        return {**attributes, key: None}
    if isinstance(attributes[key], Mapping):
        return {**attributes, key: {**attributes[key], member: None}}
    return {**attributes, key: [{**item, member: None} for item in attributes[key]]}
