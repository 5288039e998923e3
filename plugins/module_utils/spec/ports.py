"""The ports of an RKE2 server, which the router balances."""

from __future__ import annotations

API_PORT, JOIN_PORT = 6443, 9345
