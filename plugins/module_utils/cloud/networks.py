"""Virtual networks and routers."""

from __future__ import annotations

import ipaddress
import xml.etree.ElementTree as ET
from dataclasses import dataclass

from .fields import Owned, ids, number, owned_fields, text

_READY = 1


@dataclass(frozen=True, eq=False)
class Network(Owned):
    is_ready: bool
    cluster_ids: frozenset[int]
    free_leases: int
    ranges: tuple[tuple[str, int], ...]  # The first IPv4 address of each, and its size.
    leased: frozenset[str]  # Listed only where the network was read by itself.

    @classmethod
    def read(cls, element: ET.Element) -> Network:
        ranges = [(text(item, "IP"), number(item, "SIZE")) for item in element.iterfind("AR_POOL/AR")]
        return cls(
            **owned_fields(element),
            is_ready=number(element, "STATE", _READY) == _READY,
            cluster_ids=ids(element, "CLUSTERS"),
            free_leases=sum(size for _first, size in ranges) - number(element, "USED_LEASES"),
            ranges=tuple((first, size) for first, size in ranges if first),
            leased=frozenset(text(lease, "IP") for lease in element.iter("LEASE")),
        )

    def holds(self, address: str) -> bool:
        wanted = int(ipaddress.IPv4Address(address))
        return any(0 <= wanted - int(ipaddress.IPv4Address(first)) < size for first, size in self.ranges)


@dataclass(frozen=True, eq=False)
class Router(Owned):
    vm_ids: frozenset[int]
    network_ids: tuple[int, ...]
    addresses: tuple[str, ...]  # The floating address of each NIC: public, then private.

    @classmethod
    def read(cls, element: ET.Element) -> Router:
        nics = element.findall("TEMPLATE/NIC")
        return cls(
            **owned_fields(element),
            vm_ids=ids(element, "VMS"),
            network_ids=tuple(number(nic, "NETWORK_ID") for nic in nics),
            addresses=tuple(text(nic, "VROUTER_IP") for nic in nics),
        )
