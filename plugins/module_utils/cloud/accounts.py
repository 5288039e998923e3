"""Users, groups and their quotas."""

from __future__ import annotations

import xml.etree.ElementTree as ET
from collections.abc import Iterator
from dataclasses import dataclass, field

from .fields import Named, ids, named_fields, number
from .template import vector

_USE_DEFAULT = -1
_ADMINISTRATORS = 0


@dataclass(frozen=True)
class Quota:
    """One limit. `scope` holds the ids of the clusters, network, image or datastore; it is empty for all VMs."""

    holder: str
    kind: str
    scope: frozenset[int]
    metric: str
    limit: float
    used: float
    is_default: bool


@dataclass(frozen=True, eq=False)
class User(Named):
    gid: int
    is_admin: bool
    quotas: tuple[Quota, ...]
    login_tokens: tuple[str, ...] = field(repr=False)
    ssh_keys: tuple[str, ...] = ()

    @classmethod
    def read(cls, element: ET.Element) -> User:
        user = named_fields(element)
        return cls(
            **user,
            gid=number(element, "GID"),
            is_admin=_ADMINISTRATORS in ids(element, "GROUPS") or user["id"] == _ADMINISTRATORS,
            quotas=() if user["id"] == _ADMINISTRATORS else tuple(read_quotas(element)),
            login_tokens=tuple(token.text or "" for token in element.iterfind("LOGIN_TOKEN/TOKEN")),
            ssh_keys=tuple((element.findtext("TEMPLATE/SSH_PUBLIC_KEY") or "").splitlines()),
        )


def read_quotas(account: ET.Element) -> Iterator[Quota]:
    """The limits that bind a user or a group, with the defaults filled in."""
    holder = f"{account.tag.lower()} {account.findtext('NAME')}"
    for kind in ("VM", "NETWORK", "IMAGE", "DATASTORE"):
        own = _by_scope(account.findall(f"{kind}_QUOTA/{kind}"))
        defaults = _by_scope(account.findall(f"DEFAULT_{account.tag}_QUOTAS/{kind}_QUOTA/{kind}"))
        for scope in {**own, **defaults}:
            mine, usual = own.get(scope, {}), defaults.get(scope, {})
            for metric in {**mine, **usual}:
                if metric.endswith("_USED"):
                    continue
                limit = float(mine.get(metric, _USE_DEFAULT))
                if is_default := limit == _USE_DEFAULT:
                    limit = float(usual.get(metric, _USE_DEFAULT))
                if limit >= 0:
                    yield Quota(holder, kind, scope, metric, limit, float(mine.get(f"{metric}_USED", 0)), is_default)


def _by_scope(elements: list[ET.Element]) -> dict[frozenset[int], dict[str, str]]:
    result = {}
    for values in map(vector, elements):
        scope = (values.pop("CLUSTER_IDS", "") + values.pop("ID", "")).replace(",", " ").split()
        result[frozenset(map(int, scope))] = {key: value for key, value in values.items() if value}
    return result
