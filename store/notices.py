"""Postgres notifications. One connection hears them for the whole process."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import asyncpg

# Gets each payload, and None when the connection is lost.
Hear = Callable[[str | None], None]


class Notices:
    """A notice can always be lost, so whoever listens also looks for themselves now and then."""

    def __init__(self, pool: asyncpg.Pool) -> None:
        self._pool = pool
        self._changing = asyncio.Lock()
        self._connection: Any = None
        self._hearers: dict[str, set[Hear]] = {}

    async def listen(self, channel: str, hear: Hear) -> bool:
        """Free to repeat, which is how to recover from an outage. True if `hear` was not listening until now."""
        if hear in self._hearers.get(channel, ()):
            return False
        async with self._changing:
            if self._connection is None:
                self._connection = await self._pool.acquire()  # Kept until it breaks, or the pool ends.
            with self._dropped_on_failure():
                self._connection.add_termination_listener(self._on_loss)
                await self._connection.add_listener(channel, self._on_notice)
            self._hearers.setdefault(channel, set()).add(hear)
        return True

    async def stop(self, channel: str, hear: Hear) -> None:
        async with self._changing:
            self._hearers.get(channel, set()).discard(hear)
            if self._hearers.get(channel) == set():
                del self._hearers[channel]
                with self._dropped_on_failure():
                    await self._connection.remove_listener(channel, self._on_notice)

    async def send(self, channel: str, *payloads: str) -> None:
        """Each payload must be under 8,000 bytes."""
        await self._pool.execute("SELECT pg_notify($1, payload) FROM unnest($2::text[]) payload", channel, payloads)

    @contextmanager
    def _dropped_on_failure(self) -> Iterator[None]:
        """The driver does not always report the end of a connection that fails in use."""
        try:
            yield
        except Exception:
            if self._connection is not None:
                with suppress(asyncpg.InterfaceError):  # The pool has taken it back.
                    self._connection.remove_termination_listener(self._on_loss)
                    self._connection.terminate()
                self._on_loss(None)
            raise

    def _on_notice(self, _connection: Any, _pid: int, channel: str, payload: object) -> None:
        for hear in self._hearers.get(channel, ()):
            hear(str(payload))

    def _on_loss(self, _connection: Any) -> None:
        lost, self._hearers, self._connection = self._hearers, {}, None
        for hear in set().union(*lost.values()):
            hear(None)
