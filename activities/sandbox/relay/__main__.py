"""`python -m relay SOCKET`. Each connection to the warden opens with a line of JSON. It ends when the warden does."""

import asyncio
import json
import sys
from collections.abc import Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any

from .mirror import Mirror
from .names import Names
from .streams import Stream, splice


class Relay:
    def __init__(self, warden: str) -> None:
        self._warden = warden
        self._names = Names(self._may_resolve)
        self._tasks: set[asyncio.Task[Any]] = set()
        self._reported: set[tuple[str, int]] = set()

    async def run(self) -> None:
        await Mirror(self._dial, self._report_datagram).start()
        await self._names.start()
        with suppress(OSError):  # Docker sets this itself.
            Path("/proc/sys/net/ipv4/ip_unprivileged_port_start").write_text("0")
        self._sign_of_life = await self._say("hello")
        # One connection always waits, for the warden to send a visitor of a published port through.
        while port := await (waiting := await self._say("wait"))[0].readline():
            self._start(self._admit(waiting, int(port)))

    def _start(self, work: Coroutine[Any, Any, Any]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.remove)

    async def _say(self, verb: str, host: str = "", port: int | None = None) -> Stream:
        reader, writer = await asyncio.open_unix_connection(self._warden)
        writer.write(json.dumps([verb, host, port]).encode() + b"\n")
        return reader, writer

    async def _ask(self, verb: str, host: str, port: int | None = None) -> Stream | None:
        with suppress(OSError):
            stream = await self._say(verb, host, port)
            if await stream[0].read(1):
                return stream
            stream[1].close()
        return None

    async def _may_resolve(self, name: str) -> bool:
        if stream := await self._ask("resolve", name):
            stream[1].close()
        return bool(stream)

    async def _dial(self, address: str, port: int) -> Stream | None:
        return await self._ask("connect", self._names.host_at(address), port)

    def _report_datagram(self, address: str, port: int) -> None:
        if (address, port) not in self._reported and len(self._reported) < 100:
            self._reported.add((address, port))
            self._start(self._ask("datagram", self._names.host_at(address), port))

    async def _admit(self, visitor: Stream, port: int) -> None:
        for loopback in ("127.0.0.1", "::1"):
            with suppress(OSError):
                return await splice(visitor, await asyncio.open_connection(loopback, port))
        return visitor[1].close()


asyncio.run(Relay(sys.argv[1]).run())
