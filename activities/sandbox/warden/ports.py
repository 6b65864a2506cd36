"""Published ports. The warden itself holds each one from the moment it is chosen, so two runs cannot race for it."""

import asyncio
import json
import socket
from contextlib import suppress
from functools import partial

from ..protocol import SandboxError, SandboxSpec
from ..relay.streams import Stream, splice
from .orders import door_of


class Ports:
    def __init__(self, spec: SandboxSpec, waiting: asyncio.Queue[Stream]) -> None:
        self._spec, self._waiting = spec, waiting
        self._servers: dict[int, asyncio.Server] = {}
        self._doors: dict[int, asyncio.Server] = {}

    async def publish(self) -> list[tuple[int, int]]:
        """A sandbox that slept gets its old ports back if they are free."""
        record = self._spec.folder / "ports"
        if new := [port for port in self._spec.ports if port not in self._servers]:
            earlier = dict(json.loads(record.read_text() or "[]")) if record.exists() else {}
            for port in new:
                listener = self._listen(port, earlier.get(port, 0))
                self._servers[port] = await asyncio.start_server(partial(self._visit, port), sock=listener)
        published = [(port, server.sockets[0].getsockname()[1]) for port, server in self._servers.items()]
        if new:
            record.write_text(json.dumps(published))
        return published

    async def open_doors(self, ports: tuple[int, ...]) -> None:
        """Unlike a published port, a door is only for the home's owner, who serves it behind checks of their own."""
        for port in set(ports) - self._doors.keys():
            self._doors[port] = await asyncio.start_unix_server(partial(self._visit, port), door_of(port), backlog=1024)

    def _listen(self, port: int, earlier: int) -> socket.socket:
        wanted = self._spec.ports[port]
        for choice in [wanted] if wanted else [earlier, 0]:
            with suppress(OSError):
                return socket.create_server(("127.0.0.1", choice))
        raise SandboxError(f"Port {wanted} of this machine is taken. Free it, or list {port} in container_ports.")

    async def _visit(self, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(10):
                while (relay := await self._waiting.get())[0].at_eof():
                    pass
            relay[1].write(b"%d\n" % port)
            await splice((reader, writer), relay)
        writer.close()
