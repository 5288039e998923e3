"""What Cluster API's provider holds in OpenNebula: a login token, and objects that carry no tag of ours."""

from __future__ import annotations

import hashlib
import secrets
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from ..cloud.networks import Network
from ..cloud.tags import Key
from ..errors import Refused
from ..membership.owned import OwnedObjects
from ..placement.checks.provider_limits import provider_networks, provider_routers
from .changes import Change, Step
from .record import remember

_NEVER_EXPIRES, _REVOKE = -1, 0


def issue_token(owned: OwnedObjects) -> str:
    """The record keeps a digest, written first, by which the token is found again among the user's."""
    for step in revocation_steps(owned):
        step.apply()
    token = secrets.token_hex(32)
    remember(owned, {Key.TOKEN: _digest(token)})
    owned.snapshot.client.assign("user.login", owned.owner.name, token, _NEVER_EXPIRES, -1)
    return token


def revocation_steps(owned: OwnedObjects) -> Iterator[Step]:
    for token in owned.owner.login_tokens:
        if _digest(token) == owned.recorded(Key.TOKEN):
            revoke = partial(owned.snapshot.client.write, "user.login", owned.owner.name, token, _REVOKE, -1)
            yield Step([Change("remove", "token", owned.name)], revoke, outdates_plan=True)


def provider_steps(owned: OwnedObjects, kind: str) -> Iterator[Step]:
    """Validation refuses these names where they are taken, so once a token was issued they are the provider's."""
    if not owned.recorded(Key.TOKEN):
        return
    client = owned.snapshot.client
    for item in provider_routers(owned) if kind == "vrouter" else provider_networks(owned):
        if item.uid == owned.owner.id:
            is_network = isinstance(item, Network)
            remove = (
                partial(_remove_reservation, owned, item.id) if is_network else partial(client.delete, kind, item.id)
            )
            yield Step([Change("remove", "network" if is_network else kind, item.name)], remove)


def _remove_reservation(owned: OwnedObjects, network_id: int) -> None:
    client = owned.snapshot.client
    # The cloud controller holds the address of each Service, and a network with a lease cannot be deleted.
    for address in sorted(owned.snapshot.leases(network_id)):
        with suppress(Refused):
            client.write("vn.release", network_id, {"LEASES": {"IP": address}})
    client.delete("vn", network_id)


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()[:32]
