"""One address on loopback. Nothing else is served from its origin."""

import random
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress

from aiohttp import web

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]

_PORTS = range(15000, 32000)  # Below those of outgoing connections, so that one is still free after a restart.
_GOODBYE_SECONDS = 0.2


def plain(status: int, text: str) -> web.Response:
    headers = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
    return web.Response(status=status, text=f"{text}\n", headers=headers)


def _bound(port: int | None) -> socket.socket:
    *others, last = [port] if port else random.SystemRandom().sample(_PORTS, 50)
    for choice in others:
        with suppress(OSError):
            return socket.create_server(("127.0.0.1", choice))
    return socket.create_server(("127.0.0.1", last))


class Listener:
    def __init__(self, label: str, handle: Handler) -> None:
        self._names, self._handle = (f"{label}.localhost", "localhost", "127.0.0.1"), handle
        self._runner: web.ServerRunner | None = None
        self.port = 0

    async def open(self, port: int | None) -> int:
        """On any port, if none is given. Raises OSError."""
        if not self._runner:
            listening = _bound(port)
            server = web.Server(self._admit, access_log=None, auto_decompress=False, handler_cancellation=True)
            self._runner = web.ServerRunner(server, shutdown_timeout=_GOODBYE_SECONDS)
            self.port = listening.getsockname()[1]
            await self._runner.setup()
            await web.SockSite(self._runner, listening).start()
        return self.port

    async def close(self) -> None:
        if self._runner:
            await self._runner.cleanup()

    async def _admit(self, request: web.BaseRequest) -> web.StreamResponse:
        """Another site could point a name of its own at this port, and then read what it serves."""
        if request.headers.get("Host", "").lower() not in (f"{name}:{self.port}" for name in self._names):
            return plain(403, "This server does not go by that Host.")
        return await self._handle(request)
