"""Reply text as it streams. It is for watchers only: it is not stored, and it may be lost."""

import hashlib
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import asyncpg

from ..ontology.base import Frozen

_TAIL_CHARACTERS = 400  # Well within NOTIFY's 8,000 bytes.


class Fragment(Frozen):
    thread_id: str
    tokens: int
    tail: str


def _channel(run: str) -> str:
    return f"longshift_{hashlib.sha256(run.encode()).hexdigest()[:32]}"


class LiveText:
    def __init__(self, pool: asyncpg.Pool) -> None:
        self._pool = pool

    async def publish(self, run: str, thread: str, tokens: int, text: str) -> None:
        tail = text[-_TAIL_CHARACTERS:].encode(errors="replace").decode()
        fragment = Fragment(thread_id=thread, tokens=tokens, tail=tail)
        await self._pool.execute("SELECT pg_notify($1, $2)", _channel(run), fragment.model_dump_json())

    @asynccontextmanager
    async def subscribed(self, run: str, receive: Callable[[Fragment], None]) -> AsyncIterator[None]:
        def listener(_connection: object, _pid: int, _channel: str, payload: object) -> None:
            receive(Fragment.model_validate_json(str(payload)))

        async with self._pool.acquire() as connection:
            await connection.add_listener(_channel(run), listener)
            try:
                yield
            finally:
                connection.terminate()  # Never hand a listening connection back to the pool.
