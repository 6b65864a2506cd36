"""Serving the relay: each name and each connection is put to the rules."""

import asyncio
import json
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ....ontology.hosts import canonical
from ...network.rules import Denied, Rules
from ...network.trust import authorities
from ..relay.streams import CHUNK, Stream, splice
from .greetings import sites_in
from .orders import Incident, Journal, Orders

if TYPE_CHECKING:
    from .signing import Signer

_YES = b"+"
_CONNECT_SECONDS = 15
_LONGEST_GREETING = 1 << 16


class Gateway:
    def __init__(self, folder: Path, journal: Journal) -> None:
        self._folder, self._journal = folder, journal
        self._orders = Orders(Rules(((),)))
        self._signer: Signer | None = None
        self._open: set[asyncio.StreamWriter] = set()
        self.waiting: asyncio.Queue[Stream] = asyncio.Queue()  # The relay's connections for visitors.
        self._relay: Stream | None = None
        self._trust(b"")

    @property
    def has_relay(self) -> bool:
        return bool(self._relay and not self._relay[0].at_eof())

    def dismiss_relay(self) -> None:
        self._relay = None
        while not self.waiting.empty():
            self.waiting.get_nowait()[1].close()

    def follow(self, orders: Orders) -> None:
        if orders.rules != self._orders.rules:  # What was opened under other rules ends with them.
            for writer in self._open:
                writer.transport.abort()
        self._orders = orders
        if orders.credentials and not self._signer:
            from .signing import Signer

            self._signer = Signer(self._folder, lambda: self._orders.credentials)
            self._trust(self._signer.authority)

    def _trust(self, own: bytes) -> None:
        (draft := self._folder / "authorities.pem").write_bytes(authorities().read_bytes() + b"\n" + own)
        draft.replace(self._folder / "trust" / draft.name)

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, ValueError):
            verb, host, port = json.loads(await reader.readline())
            if verb == "wait":
                return self.waiting.put_nowait((reader, writer))
            if verb == "hello":
                self._relay = reader, writer
                return None
            self._open.add(writer)
            try:
                await self._act(verb, canonical(host), port, (reader, writer))
            except Denied as denied:
                self._journal.add(Incident(host=denied.host[:253], port=denied.port, reason=denied.reason))
            finally:
                self._open.remove(writer)
        return writer.close()

    async def _act(self, verb: str, host: str, port: int, near: Stream) -> None:
        if verb == "datagram":
            raise Denied(host, port, "only TCP leaves a sandbox")
        addresses = await self._orders.rules.addresses(host, port)
        schemes = (credential.scheme_at(host, port) for credential in self._orders.credentials)
        if verb == "resolve":
            near[1].write(_YES)
        elif self._signer and (scheme := next(filter(None, schemes), None)):
            near[1].write(_YES)
            await self._signer.serve(near, scheme, host, port, addresses)
        else:
            far = await _connect(addresses, port)
            near[1].write(_YES)
            is_limited = self._orders.rules.allowlists
            await splice(near, far, (lambda: self._check_greeting(near, far, host, port)) if is_limited else None)

    async def _check_greeting(self, near: Stream, far: Stream, host: str, port: int) -> None:
        greeting, sites = b"", None
        while sites is None:
            if not (chunk := await near[0].read(CHUNK)) or len(greeting) > _LONGEST_GREETING:
                return far[1].close() if greeting else None
            sites = sites_in(greeting := greeting + chunk)
        for site in set(sites) - {host}:
            self._orders.rules.require_listed(site, port)
        return far[1].write(greeting)


async def _connect(addresses: list[str], port: int) -> Stream:
    for address in addresses[:-1]:
        with suppress(OSError):
            return await asyncio.wait_for(asyncio.open_connection(address, port), _CONNECT_SECONDS / 3)
    return await asyncio.wait_for(asyncio.open_connection(addresses[-1], port), _CONNECT_SECONDS)
