"""Where a webhook may go. An operator's receiver is often on this machine or its network, so those are allowed."""

import asyncio
import socket
from contextlib import suppress
from ipaddress import ip_address

import httpx2

from ...ontology.errors import BadInput
from ...ontology.webhooks import AddedTarget, NewTarget
from ...store.database import Store
from ..network.rules import meant_address

# Clouds' metadata services that are not link-local.
_METADATA = {*map(ip_address, ("100.100.100.200", "168.63.129.16", "192.0.0.192", "fd00:ec2::254", "fd20:ce::254"))}


def refuse_if_special(text: str) -> None:
    address = meant_address(text)
    is_reserved = address.is_reserved and not address.is_loopback
    if address.is_link_local or address in _METADATA or address.is_multicast or address.is_unspecified or is_reserved:
        raise BadInput(f"{text} is a link-local, metadata or reserved address, where no webhook may go.")


def checked(text: str) -> httpx2.URL:
    malformed = BadInput("A webhook's address must look like https://example.org/path.")
    try:
        url = httpx2.URL(text)
        is_sound = url.scheme in ("http", "https") and url.host and (url.port or 0) in range(2**16) and " " not in text
        url.raw_host.decode().encode("idna")  # As the resolver will.
    except (httpx2.InvalidURL, ValueError):
        raise malformed from None
    if not is_sound:
        raise malformed
    if url.userinfo:
        raise BadInput("A webhook's address cannot hold a user or a password. Its receiver checks the signature.")
    with suppress(ValueError):
        refuse_if_special(url.host)
    return url


async def addresses_of(url: httpx2.URL) -> list[str]:
    """Checked at each attempt. The caller must not resolve the name again, for the answer could change."""
    found = await asyncio.get_running_loop().getaddrinfo(url.raw_host.decode(), None, type=socket.SOCK_STREAM)
    addresses = list(dict.fromkeys(str(entry[4][0]) for entry in found))
    for address in addresses:
        refuse_if_special(address)
    return addresses


async def add_target(store: Store, new: NewTarget) -> AddedTarget:
    url = checked(new.url)
    return await store.webhooks.add(new, f"{url.scheme}://{url.netloc.decode()}")
