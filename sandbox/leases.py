"""Addresses: leasing, holding and reserving them. Each network has one IPv4 range."""

from ipaddress import IPv4Address

from .cloud import Cloud
from .errors import ACTION, Refused
from .model import Account, Network
from .template import Vector, integer

HELD = ("VM", -1)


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


def allocated(network: Network) -> str:
    """The leases as pools list them: an index, then the holder's kind and id packed into one number."""
    kinds = {"VM": 1 << 36, "VNET": 1 << 38, "VROUTER": 1 << 50}
    held = sorted(network.leases.items())
    return "".join(f" {at - network.first} {kinds[kind] | holder & 0xFFFFFFFF}" for at, (kind, holder) in held)


def is_free(network: Network, address: int) -> bool:
    return network.first <= address < network.first + network.size and address not in network.leases


def take(network: Network, holder: tuple[str, int], wanted: str = "") -> int:
    """Lease the wanted address, or else the next free one: a released address is the last to be used again."""
    rotation = (network.first + (network.next_index + step) % network.size for step in range(network.size))
    for address in [number(wanted)] if wanted else rotation:
        if is_free(network, address):
            if not wanted:
                network.next_index = (address - network.first + 1) % network.size
            network.leases[address] = holder
            network.touch()
            return address
    raise Refused(f"Cannot get IP/MAC lease from virtual network {network.id}.")


def give_back(network: Network, address: int, holder: tuple[str, int]) -> None:
    if network.leases.get(address) == holder:
        del network.leases[address]
        network.touch()


def give_back_all(cloud: Cloud, nics: list[Vector], key: str, holder: tuple[str, int]) -> None:
    """Release the address that each NIC has under that key."""
    for nic in nics:
        if network := cloud.networks.by_id.get(integer(nic.get("NETWORK_ID"))):
            give_back(network, number(nic.get(key, "")), holder)


def reserve(cloud: Cloud, parent: Network, owner: Account, network_id: int, name: str, size: int) -> Network:
    """Carve a network of its own out of the first run of free addresses that is long enough."""
    run = 0
    for address in range(parent.first, parent.first + parent.size):
        run = run + 1 if is_free(parent, address) else 0
        if run == size:
            first = address - size + 1
            parent.leases.update(dict.fromkeys(range(first, address + 1), ("VNET", network_id)))
            parent.next_index = (address - parent.first + 1) % parent.size
            parent.touch()
            reservation = Network(id=network_id, name=name, clusters=list(parent.clusters), first=first, size=size)
            reservation.uid, reservation.gid, reservation.parent = owner.id, owner.gid, parent.id
            reservation.template.update(parent.template)
            return cloud.networks.add(reservation)
    raise Refused("Not enough free addresses in an address range", ACTION)
