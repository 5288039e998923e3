"""Virtual networks and routers."""

from __future__ import annotations

import ipaddress
import re
import xml.etree.ElementTree as ET
from collections.abc import Iterator
from dataclasses import dataclass

from .fields import Owned, ids, number, owned_fields, text

_READY = 1


@dataclass(frozen=True, eq=False)
class Network(Owned):
    is_ready: bool
    cluster_ids: frozenset[int]
    is_reservation: bool
    dns_servers: tuple[str, ...]
    free_leases: int
    ranges: tuple[tuple[str, int], ...]  # The first IPv4 address of each, and its size.
    leased: frozenset[str]  # Listed only where the network was read by itself.
    ether_range_ids: frozenset[int]  # The address ranges that hold MAC addresses alone.

    @classmethod
    def read(cls, element: ET.Element) -> Network:
        ranges = [(text(item, "IP"), number(item, "SIZE")) for item in element.iterfind("AR_POOL/AR")]
        return cls(
            **owned_fields(element),
            is_ready=number(element, "STATE", _READY) == _READY,
            cluster_ids=ids(element, "CLUSTERS"),
            is_reservation=bool(text(element, "PARENT_NETWORK_ID")),
            dns_servers=tuple(re.findall(r"[0-9A-Fa-f.:]{3,}", text(element, "TEMPLATE/DNS"))),
            free_leases=sum(size for _first, size in ranges) - number(element, "USED_LEASES"),
            ranges=tuple((first, size) for first, size in ranges if first),
            leased=frozenset(text(lease, "IP") for lease in element.iter("LEASE")),
            ether_range_ids=frozenset(
                number(item, "AR_ID") for item in element.iterfind("AR_POOL/AR") if text(item, "TYPE") == "ETHER"
            ),
        )

    @property
    def blocks(self) -> list[str]:
        """Its addresses, in CIDR notation."""
        firsts = ((ipaddress.IPv4Address(first), size) for first, size in self.ranges if size)
        return [
            str(block) for first, size in firsts for block in ipaddress.summarize_address_range(first, first + size - 1)
        ]

    def addresses(self) -> Iterator[str]:
        return (str(ipaddress.IPv4Address(first) + offset) for first, size in self.ranges for offset in range(size))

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
