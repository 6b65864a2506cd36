"""Which addresses an agent's fetch may go to."""

import asyncio
import ipaddress
import socket
from collections.abc import Collection

import httpx2

from ..workspace.folder import Refused

_NAT64 = ipaddress.ip_network("64:ff9b::/96")


def is_public(text: str) -> bool:
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address):  # These forms carry an IPv4 address, which is what counts.
        carried = ipaddress.IPv4Address(int(address) & 0xFFFFFFFF) if address in _NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or carried or address
    site_local = isinstance(address, ipaddress.IPv6Address) and address.is_site_local
    return address.is_global and not (address.is_multicast or address.is_reserved or site_local)


async def checked_addresses(url: httpx2.URL, allowed_hosts: Collection[str]) -> list[str]:
    """Where to connect. The caller must use these and not resolve the name again, for the answer could change."""
    if url.scheme not in ("http", "https") or not url.host:
        raise Refused("Only http and https addresses can be fetched.")
    port = url.port or (443 if url.scheme == "https" else 80)
    try:
        found = await asyncio.get_running_loop().getaddrinfo(url.raw_host.decode(), port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError, OverflowError):
        raise Refused(f"The host {url.host} was not found.") from None
    addresses = list(dict.fromkeys(str(entry[4][0]) for entry in found))
    allowed = {url.host, f"{url.host}:{port}"} & {host.lower() for host in allowed_hosts}
    if not allowed and not all(map(is_public, addresses)):
        raise Refused(f"{url.host} is a private address, which the operator has not listed in allowed_hosts.")
    return addresses
