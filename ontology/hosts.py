"""Lists of hosts, as in `allowed_domains`: `name`, `*.name`, an address or a range, each with an optional `:port`."""

import ipaddress
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

Network = ipaddress.IPv4Network | ipaddress.IPv6Network

_ENTRY = re.compile(r"(?:\[(?P<bracketed>[^]]+)\]|(?P<plain>[^:]+))(?::(?P<port>[0-9]{1,5}))?")
_NAME = re.compile(r"([a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}")


def canonical(host: str) -> str:
    """Raises UnicodeError if it is no name or address. A resolver would read only the start of some such texts."""
    name = host.removesuffix(".").encode("idna").decode().lower()
    if not (_NAME.fullmatch(name) or is_address(name)):
        raise UnicodeError(f"{host!r} is not a host name")
    return name


def is_address(host: str) -> bool:
    with suppress(ValueError):
        return bool(ipaddress.ip_address(host).version)
    return False


class HostPattern(NamedTuple):
    host: str | Network
    port: int | None

    def covers(self, host: str, port: int | None) -> bool:
        """With no port, whether it covers any port of the host."""
        if None not in (port, self.port) and port != self.port:
            return False
        if not isinstance(self.host, str):
            return is_address(host) and ipaddress.ip_address(host) in self.host
        if self.host.startswith("*."):
            return host.endswith(self.host[1:]) and not is_address(host)
        return host == self.host


@lru_cache(maxsize=4096)
def pattern(entry: str) -> HostPattern:
    written = entry.strip()
    with suppress(ValueError):
        return HostPattern(ipaddress.ip_network(written), None)
    if (match := _ENTRY.fullmatch(written)) and 0 < int(match["port"] or 1) < 2**16:
        host, port = match["bracketed"] or match["plain"], int(match["port"]) if match["port"] else None
        with suppress(ValueError):
            return HostPattern(ipaddress.ip_network(host), port)
        with suppress(UnicodeError):
            return HostPattern("*." * host.startswith("*.") + canonical(host.removeprefix("*.")), port)
    raise ValueError(f"{entry!r} is not a host. Write it like example.org, *.example.org or example.org:8443.")


def checked_entry(entry: str) -> str:
    pattern(entry)
    return entry.strip()


def covering(entries: Iterable[str], host: str, port: int | None) -> list[HostPattern]:
    return [found for found in map(pattern, entries) if found.covers(host, port)]
