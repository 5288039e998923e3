"""Virtual networks and routers."""

from __future__ import annotations

import re
import xml.etree.ElementTree as ET
from dataclasses import dataclass
from ipaddress import summarize_address_range

from .address_ranges import AddressRange
from .fields import Owned, ids, listed_ids, number, owned_fields, text

_READY = 1


@dataclass(frozen=True, eq=False)
class Network(Owned):
    is_ready: bool
    cluster_ids: frozenset[int]
    is_reservation: bool
    dns_servers: tuple[str, ...]
    ranges: tuple[AddressRange, ...]  # In the order in which OpenNebula leases from them.
    security_group_ids: frozenset[int]  # A NIC's user needs them all, those of every range too.
    leased: frozenset[str]  # Listed only where the network was read by itself.

    @classmethod
    def read(cls, element: ET.Element) -> Network:
        ranges = [AddressRange.read(item, element) for item in element.iterfind("AR_POOL/AR")]
        own_groups = listed_ids(text(element, "TEMPLATE/SECURITY_GROUPS"))
        return cls(
            **owned_fields(element),
            is_ready=number(element, "STATE", _READY) == _READY,
            cluster_ids=ids(element, "CLUSTERS"),
            is_reservation=bool(text(element, "PARENT_NETWORK_ID")),
            dns_servers=tuple(re.findall(r"[0-9A-Fa-f.:]{3,}", text(element, "TEMPLATE/DNS"))),
            ranges=tuple(sorted((item for item in ranges if item.size), key=lambda item: item.id)),
            security_group_ids=own_groups.union(*(item.security_group_ids for item in ranges)),
            leased=frozenset(text(lease, "IP") for lease in element.iter("LEASE")),
        )

    @property
    def free_leases(self) -> int:
        return sum(item.free for item in self.ranges)

    @property
    def ether_range_ids(self) -> frozenset[int]:
        """The address ranges that hold MAC addresses alone."""
        return frozenset(item.id for item in self.ranges if item.kind == "ETHER")

    @property
    def blocks(self) -> list[str]:
        """Its IPv4 addresses, in CIDR notation."""
        ends = ((item.first, item.first + item.size - 1) for item in self.ranges if item.first)
        return [str(block) for first, last in ends for block in summarize_address_range(first, last)]

    def range_of(self, address: str) -> AddressRange | None:
        return next((item for item in self.ranges if item.offset_of(address) is not None), None)

    def holds(self, address: str) -> bool:
        return self.range_of(address) is not None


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
