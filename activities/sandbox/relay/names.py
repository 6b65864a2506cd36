"""The sandbox's DNS server. Each name gets a made-up address, by which the relay knows the name again."""

import asyncio
import ipaddress
import struct
from collections.abc import Awaitable, Callable
from contextlib import suppress

SERVER = "127.0.0.53"
_MADE_UP = ipaddress.IPv4Network("198.18.0.0/16")
_A, _REVERSE, _NO_SUCH_NAME = 1, 12, 3
_MOST_PENDING = 256


def question(query: bytes) -> tuple[str, int, int]:
    """The name, the type of record, and where the question ends. Raises ValueError."""
    labels, at = [], 12
    try:
        while length := query[at]:
            labels.append(query[at + 1 : at + 1 + length].decode("ascii"))
            at += 1 + length
        return ".".join(labels).lower(), struct.unpack_from("!HH", query, at + 1)[0], at + 5
    except (IndexError, struct.error) as error:
        raise ValueError("not a DNS question") from error


class Names(asyncio.DatagramProtocol):
    def __init__(self, may_resolve: Callable[[str], Awaitable[bool]]) -> None:
        self._may_resolve = may_resolve
        self._addresses: dict[str, ipaddress.IPv4Address] = {}
        self._names: dict[str, str] = {}
        self._pending: set[asyncio.Task[None]] = set()

    async def start(self) -> None:
        loop = asyncio.get_running_loop()
        self._transport, _ = await loop.create_datagram_endpoint(lambda: self, local_addr=(SERVER, 53))

    def host_at(self, address: str) -> str:
        return self._names.get(address, address)

    def datagram_received(self, data: bytes, addr: tuple[str, int]) -> None:
        if len(self._pending) < _MOST_PENDING:
            self._pending.add(task := asyncio.create_task(self._answer(data, addr)))
            task.add_done_callback(self._pending.remove)

    async def _answer(self, query: bytes, asker: tuple[str, int]) -> None:
        with suppress(ValueError, IndexError):
            name, kind, end = question(query)
            exists, record = kind != _REVERSE and await self._may_resolve(name), b""
            if exists and kind == _A:
                address = self._addresses.setdefault(name, _MADE_UP[len(self._addresses) + 1])
                self._names[str(address)] = name
                record = struct.pack("!HHHIH", 0xC00C, _A, 1, 0, 4) + address.packed
            header = struct.pack("!HHHHH", 0x8180 | (0 if exists else _NO_SUCH_NAME), 1, bool(record), 0, 0)
            self._transport.sendto(query[:2] + header + query[12:end] + record, asker)
