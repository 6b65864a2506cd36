"""Where a connection may go."""

import asyncio
import ipaddress
import socket
from contextlib import suppress
from dataclasses import dataclass

from ...ontology.hosts import covering, is_address

THIS_MACHINE = "host.internal"  # In a sandbox, `localhost` is the sandbox.

Address = ipaddress.IPv4Address | ipaddress.IPv6Address

_NAT64 = ipaddress.ip_network("64:ff9b::/96")
# Nobody's ranges, which VPNs and filtering resolvers hand out in place of public addresses.
_STAND_INS = ("192.0.2.0/24", "198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24")


class Denied(Exception):
    def __init__(self, host: str, port: int | None, reason: str) -> None:
        super().__init__(f"{host}{f':{port}' if port else ''} was refused: {reason}.")
        self.host, self.port, self.reason = host, port, reason


def meant_address(text: str) -> Address:
    """Some IPv6 forms carry an IPv4 address, which is what counts."""
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv4Address):
        return address
    carried = ipaddress.IPv4Address(int(address) & 0xFFFFFFFF) if address in _NAT64 else None
    return address.ipv4_mapped or address.sixtofour or carried or address


def is_public(text: str) -> bool:
    address = meant_address(text)
    site_local = isinstance(address, ipaddress.IPv6Address) and address.is_site_local
    return address.is_global and not (address.is_multicast or address.is_reserved or site_local)


def _is_own(text: str) -> bool:
    address = meant_address(text)
    family = socket.AF_INET if address.version == 4 else socket.AF_INET6
    with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.connect((str(address), 9))  # Sends nothing. The kernel only picks a route.
        if probe.getsockname()[0] == probe.getpeername()[0]:
            return True
    return address.is_loopback or address.is_unspecified


@dataclass(frozen=True)
class Rules:
    allowlists: tuple[tuple[str, ...], ...]  # A host must be on every one. So none is no limit, and () is no network.
    private_hosts: tuple[str, ...] = ()  # The operator's `allowed_hosts`.

    @property
    def is_closed(self) -> bool:
        return () in self.allowlists

    def require_listed(self, host: str, port: int | None) -> None:
        if self.is_closed:
            raise Denied(host, port, "the network_policy allows no connections")
        if not all(covering(allowlist, host, port) for allowlist in self.allowlists):
            raise Denied(host, port, "it is not in allowed_domains")

    async def addresses(self, host: str, port: int | None) -> list[str]:
        """Where to connect. The caller must not resolve the name again, for the answer could change.

        Raises Denied, or OSError if there is no such host. An unlisted name is not even looked up.
        """
        self.require_listed(host, port)
        name = "127.0.0.1" if host == THIS_MACHINE else host
        found = await asyncio.get_running_loop().getaddrinfo(name, None, type=socket.SOCK_STREAM)
        addresses = list(dict.fromkeys(str(entry[4][0]) for entry in found))
        for address in addresses:
            self._require_reachable(host, port, address)
        return addresses

    def _require_reachable(self, host: str, port: int | None, address: str) -> None:
        listed = [*covering(self.private_hosts, host, port), *covering(self.private_hosts, address, port)]
        if _is_own(address):
            if not any(entry.port for entry in listed):
                raise Denied(host, port, "it is this machine, and allowed_hosts does not list it with that port")
        elif not (listed or is_public(address) or (not is_address(host) and covering(_STAND_INS, address, port))):
            raise Denied(host, port, "it is a private address, which the operator has not listed in allowed_hosts")
