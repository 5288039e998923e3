"""Addresses: leasing, holding and reserving them."""

from ipaddress import IPv4Address

from .cloud import Cloud
from .errors import ACTION, Refused
from .model import Account, AddressRange, Network
from .template import Vector, integer

HELD = ("VM", -1)
_LINK = ("VLAN_ID", "BRIDGE", "PHYDEV", "VN_MAD")
_NO_IPV4 = 0xF0000000  # No network has these IPv4 addresses, so they number the leases of the other types.


def ip(address: int) -> str:
    return str(IPv4Address(address))


def mac(address: int) -> str:
    return "02:00:" + address.to_bytes(4, "big").hex(":")


def number(text: str) -> int:
    """The address as a number; -1, which is in no network, if it is malformed."""
    try:
        return int(IPv4Address(text))
    except ValueError:
        return -1


def add_range(network: Network, given: Vector) -> None:
    attributes = {**given, "TYPE": given.get("TYPE", "").upper(), "SHARED": given.get("SHARED", "NO").upper()}
    range_id, size = len(network.ranges), integer(attributes.pop("SIZE", ""))
    has_ipv4 = attributes["TYPE"].startswith("IP4")
    first = number(attributes.pop("IP", "")) if has_ipv4 else _NO_IPV4 + (network.id << 20) + (range_id << 16)
    if first < 0 or size <= 0:
        raise Refused("Wrong or empty IP or SIZE attribute")
    network.ranges.append(AddressRange(range_id, first, size, attributes))
    network.touch()


def allocated(network: Network, span: AddressRange) -> str:
    """The leases as pools list them: an index, then the holder's kind and id packed into one number."""
    kinds = {"VM": 1 << 36, "VNET": 1 << 38, "VROUTER": 1 << 50}
    own = span.addresses
    held = sorted(item for item in network.leases.items() if item[0] in own)
    return "".join(f" {at - span.first} {kinds[kind] | holder & 0xFFFFFFFF}" for at, (kind, holder) in held)


def is_free(network: Network, address: int) -> bool:
    return any(address in span.addresses for span in network.ranges) and address not in network.leases


def take(network: Network, holder: tuple[str, int], wanted: str = "") -> Vector:
    """Lease the wanted address, or else the next free one of the first range that has one. Returns a NIC's part."""
    for span in (one for one in network.ranges if wanted or not one.shared):
        # A released address is the last to be used again.
        rotation = (span.first + (span.next_index + step) % span.size for step in range(span.size))
        for address in [number(wanted)] if wanted else rotation:
            if address in span.addresses and address not in network.leases:
                if not wanted:
                    span.next_index = (address - span.first + 1) % span.size
                network.leases[address] = holder
                network.touch()
                link = {key: span.attributes[key] for key in _LINK if key in span.attributes}
                return {**link, **shown(span, address), "AR_ID": str(span.id)}
    raise Refused(f"Cannot get IP/MAC lease from virtual network {network.id}.")


def shown(span: AddressRange, address: int) -> Vector:
    return {"IP": ip(address), "MAC": mac(address)} if span.has_ipv4 else {"MAC": mac(address)}


def give_back(network: Network, address: int, holder: tuple[str, int]) -> None:
    if network.leases.get(address) == holder:
        del network.leases[address]
        network.touch()


def give_back_all(cloud: Cloud, nics: list[Vector], key: str, holder: tuple[str, int]) -> None:
    """Release the address that each NIC has under that key."""
    for nic in nics:
        if network := cloud.networks.by_id.get(integer(nic.get("NETWORK_ID"))):
            hardware = nic.get(key.replace("IP", "MAC"), "").replace(":", "")  # Every type of range gives one.
            give_back(network, int(hardware[4:] or "0", 16), holder)


def reserve(
    cloud: Cloud, parent: Network, owner: Account, network_id: int, name: str, size: int, range_id: int = -1
) -> Network:
    """Carve a network of its own out of the first run of free addresses that is long enough."""
    for span in (one for one in parent.ranges if range_id in (-1, one.id) and not one.shared):
        run = 0
        for address in span.addresses:
            run = 0 if address in parent.leases else run + 1
            if run == size:
                own = AddressRange(0, address - size + 1, size, dict(span.attributes))
                parent.leases.update(dict.fromkeys(own.addresses, ("VNET", network_id)))
                span.next_index = (address - span.first + 1) % span.size
                parent.touch()
                reservation = Network(id=network_id, name=name, clusters=list(parent.clusters), ranges=[own])
                reservation.uid, reservation.gid, reservation.parent = owner.id, owner.gid, parent.id
                reservation.template.update(parent.template)
                return cloud.networks.add(reservation)
    raise Refused("Not enough free addresses in an address range", ACTION)
