"""Resolves a host, and says whether its addresses are on the public internet."""

import asyncio
import socket
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from podium_servers.errors import Forbidden

_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# Python's own tables miss some of these, depending on the release. The single address is Azure's host agent.
_SPECIAL = tuple(
    map(
        ip_network,
        ("192.0.0.0/24", "192.88.99.0/24", "168.63.129.16/32", "2001::/23", "2002::/16", "3fff::/20"),
    )
)


async def resolve(host: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(info[4][0]) for info in found))


def is_public(text: str) -> bool:
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        if address in _NAT64:
            address = IPv4Address(int(address) & 0xFFFFFFFF)
        elif address not in _UNICAST:
            return False
    return address.is_global and not address.is_multicast and not any(address in net for net in _SPECIAL)


def check(host: str, addresses: Sequence[str]) -> None:
    """Refuses a host unless every address that it resolved to is public."""
    for address in addresses:
        if not is_public(address):
            named = host if host == address else f"{host} ({address})"
            raise Forbidden(
                f"{named} is a private address. The user can allow those with `allow_private = true` "
                "under [web] in podium.toml."
            )
