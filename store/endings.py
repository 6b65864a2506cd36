"""Hearing that a run has ended, so that those who wait for it need not keep asking."""

import asyncio
from typing import Any
from weakref import WeakValueDictionary

import asyncpg

CHANNEL = "longshift_endings"


class Endings:
    """One connection listens for all of a process's waiters. A notice can be lost, so they still look now and then."""

    def __init__(self, pool: asyncpg.Pool) -> None:
        self._pool = pool
        self._connecting = asyncio.Lock()
        self._is_listening = False
        self._awaited: WeakValueDictionary[str, asyncio.Event] = WeakValueDictionary()

    async def of(self, run: str) -> asyncio.Event:
        """Set if the run ends from now on."""
        async with self._connecting:
            if not self._is_listening:
                await self._listen()
        return self._awaited.setdefault(run, asyncio.Event())

    async def _listen(self) -> None:
        connection = await self._pool.acquire()  # Kept until it breaks, or the pool ends.
        try:
            connection.add_termination_listener(self._on_loss)
            await connection.add_listener(CHANNEL, self._on_notice)
        except BaseException:
            await self._pool.release(connection)
            raise
        self._is_listening = True

    def _on_loss(self, _connection: Any) -> None:
        self._is_listening = False

    def _on_notice(self, _connection: Any, _pid: int, _channel: str, run: object) -> None:
        if ended := self._awaited.pop(str(run), None):
            ended.set()
