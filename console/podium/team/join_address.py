"""Checks the address that a joining agent names, so that it cannot aim the team at a private service."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

from podium.core.errors import UsageError
from podium.workspace.settings import check_url
from podium_servers.shared.public_address import is_public, resolve

_MAX_URL = 500
_RESOLVE_SECONDS = 5.0


def _address(text: str) -> IPv4Address | IPv6Address:
    address = ip_address(text)
    return (address.ipv4_mapped if isinstance(address, IPv6Address) else None) or address


def permitted(host: str, address: str, sender: str | None, allowed: Collection[str]) -> bool:
    """Whether it is public, the sender's own, or in a host or network that the operator named."""
    target = _address(address)
    for entry in allowed:
        with suppress(ValueError):
            if entry == host or target in ip_network(entry, strict=False):
                return True
    own = sender and _address(sender)
    return bool(own and (target == own or (target.is_loopback and own.is_loopback))) or is_public(str(target))


async def check(url: str, sender: str | None, allowed: Collection[str]) -> tuple[str, list[str]]:
    """The URL to keep, and the IP addresses that it may be reached at.

    `sender` is the address that the request came from, or None if a proxy hides it.
    """
    if len(url) > _MAX_URL or not (url.isascii() and url.isprintable()) or " " in url:
        raise UsageError(f"`url` must be at most {_MAX_URL} ASCII characters, with no spaces.")
    try:
        parts = urlsplit(check_url(url))
    except ValueError as error:
        raise UsageError(f"`url` cannot be used. {error}") from error
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise UsageError("`url` must have no user name, query or fragment. Send a credential as `token`.")
    host = parts.hostname or ""
    if host in ("0.0.0.0", "::"):
        if not sender:
            raise UsageError(
                f"{host} is no address to call. Give the agent's own, with --public-url in Podium."
            )
        host = str(_address(sender))
        parts = parts._replace(
            netloc=(f"[{host}]" if ":" in host else host) + f":{parts.port}" * bool(parts.port)
        )
    try:
        addresses = await asyncio.wait_for(resolve(host), _RESOLVE_SECONDS)
    except (OSError, UnicodeError) as error:
        raise UsageError(
            f"The team cannot resolve the host '{host}'. Give a name or address that it can."
        ) from error
    if not (usable := [each for each in addresses if permitted(host, each, sender, allowed)]):
        raise UsageError(
            f"{host} is a private address, and the team did not see this request come from it. "
            f"Give the agent's own address, or have the team's operator add --allow-join {host}"
        )
    return parts.geturl().rstrip("/"), usable
