"""The copies of blobs that all hosts share. Postgres lists them, so no host asks the bucket what it holds.

A sweep only marks a copy as unused, and removes it once it has stayed so for a day. That leaves a writer on another
host ample time to log what it has stored. Each upload has a key of its own, so a delete that a stalled sweep sends late
cannot hit a copy that was made since.
"""

import asyncio
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import TypeVar

import asyncpg

from .s3 import S3

_GRACE = timedelta(days=1)
_AT_ONCE = 16
_BATCH = 500

_CLAIM = """
INSERT INTO bucket_blobs (digest, key, is_stored)
SELECT digest, left(digest, 2) || '/' || digest || '.' || $2, false FROM unnest($1::text[]) AS digest
ON CONFLICT (digest) DO UPDATE SET unused_since = NULL
RETURNING digest, key, is_stored
"""
_WANTED_AGAIN = "UPDATE bucket_blobs SET unused_since = NULL WHERE unused_since IS NOT NULL AND digest = ANY($1)"
# A row without a digest is no longer a copy of anything. It stays until its object is gone.
_UNUSED = """
UPDATE bucket_blobs
SET unused_since = coalesce(unused_since, now()),
    digest = CASE WHEN unused_since < now() - $2::interval THEN NULL ELSE digest END
WHERE key IN (
    SELECT key FROM bucket_blobs WHERE NOT EXISTS (SELECT FROM unnest($1::text[]) AS kept WHERE kept = digest)
    FOR UPDATE SKIP LOCKED
)
"""

T = TypeVar("T")


async def several_at_once(work: Callable[[T], Awaitable[object]], items: Iterable[T]) -> None:
    """The first failure ends the rest."""
    remaining = iter(items)

    async def take_turns() -> None:
        for item in remaining:
            await work(item)

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(_AT_ONCE):
                group.create_task(take_turns())
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


class Bucket:
    def __init__(self, url: str, pool: asyncpg.Pool) -> None:
        self._s3, self._pool = S3(url), pool

    async def check(self) -> None:
        """Raises unless this machine can write there."""
        await self._s3.put("write-test", b"")

    async def lacks(self, digests: Collection[str]) -> set[str]:
        rows = await self._pool.fetch("SELECT digest FROM bucket_blobs WHERE is_stored AND digest = ANY($1)", digests)
        return set(digests) - {row["digest"] for row in rows}

    async def store(self, digests: Collection[str], locate: Callable[[str], Path]) -> None:
        ordered = sorted(set(digests))  # Or two writers could each wait for the other's rows.
        for start in range(0, len(ordered), _BATCH):
            claimed = await self._pool.fetch(_CLAIM, ordered[start : start + _BATCH], secrets.token_hex(4))
            await several_at_once(lambda row: self._upload(row, locate), (r for r in claimed if not r["is_stored"]))

    async def read(self, digest: str) -> AsyncIterator[bytes]:
        """Raises FileNotFoundError."""
        if not (key := await self._pool.fetchval("SELECT key FROM bucket_blobs WHERE digest = $1", digest)):
            raise FileNotFoundError(digest)
        async for chunk in self._s3.get(key):
            yield chunk

    async def forget(self, digest: str) -> None:
        """Its copy is missing or damaged, so the next host that stores this content uploads it again."""
        await self._pool.execute("UPDATE bucket_blobs SET is_stored = false WHERE digest = $1", digest)

    async def sweep(self, keep: Collection[str]) -> None:
        await self._pool.execute(_WANTED_AGAIN, keep)
        await self._pool.execute(_UNUSED, keep, _GRACE)
        given_up = await self._pool.fetch("SELECT key FROM bucket_blobs WHERE digest IS NULL")
        with suppress(ConnectionError):  # The next sweep finds them again.
            await several_at_once(self._remove, (row["key"] for row in given_up))

    async def _upload(self, row: asyncpg.Record, locate: Callable[[str], Path]) -> None:
        await self._s3.put(row["key"], locate(row["digest"]))
        await self._pool.execute("UPDATE bucket_blobs SET is_stored = true WHERE key = $1", row["key"])

    async def _remove(self, key: str) -> None:
        await self._s3.delete(key)
        await self._pool.execute("DELETE FROM bucket_blobs WHERE key = $1", key)
