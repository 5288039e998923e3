"""What Cluster API's provider holds in OpenNebula: a login token, and objects that carry no tag of ours."""

from __future__ import annotations

import hashlib
import secrets
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from ..cloud.networks import Network
from ..errors import Refused
from ..placement.checks.cluster_api import provider_networks, provider_routers
from ..placement.estate import Estate
from .changes import Change, Step
from .record import remember

_NEVER_EXPIRES, _REVOKE = -1, 0


def issue_token(estate: Estate) -> str:
    """The record keeps a digest, written first, by which the token is found again among the user's."""
    for step in revocation_steps(estate):
        step.apply()
    token = secrets.token_hex(32)
    remember(estate, TOKEN=_digest(token))
    estate.snapshot.client.assign("user.login", estate.owner.name, token, _NEVER_EXPIRES, -1)
    return token


def revocation_steps(estate: Estate) -> Iterator[Step]:
    for token in estate.owner.login_tokens:
        if _digest(token) == estate.recorded("TOKEN"):
            revoke = partial(estate.snapshot.client.write, "user.login", estate.owner.name, token, _REVOKE, -1)
            yield Step([Change("remove", "token", estate.name)], revoke, outdates_plan=True)


def provider_steps(estate: Estate, kind: str) -> Iterator[Step]:
    """Validation refuses these names where they are taken, so once a token was issued they are the provider's."""
    if not estate.recorded("TOKEN"):
        return
    client = estate.snapshot.client
    for item in provider_routers(estate) if kind == "vrouter" else provider_networks(estate):
        if item.uid == estate.owner.id:
            is_network = isinstance(item, Network)
            remove = (
                partial(_remove_reservation, estate, item.id) if is_network else partial(client.delete, kind, item.id)
            )
            yield Step([Change("remove", "network" if is_network else kind, item.name)], remove)


def _remove_reservation(estate: Estate, network_id: int) -> None:
    client = estate.snapshot.client
    # The cloud controller holds the address of each Service, and a network with a lease cannot be deleted.
    for address in sorted(estate.snapshot.leases(network_id)):
        with suppress(Refused):
            client.write("vn.release", network_id, {"LEASES": {"IP": address}})
    client.delete("vn", network_id)


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()[:32]
