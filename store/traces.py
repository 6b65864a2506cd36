"""Which runs are traced, and how far each one's log has been exported."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import asyncpg

_BEGIN = """
WITH added AS (
    INSERT INTO traces (run_id, seed, parent, sealed_slot, exported_seq, finished)
    SELECT id, gen_random_uuid()::text, $2, CASE WHEN $3 THEN sealed_slot END, 0, false FROM build_runs WHERE id = $1
    ON CONFLICT DO NOTHING RETURNING seed, parent
)
SELECT seed, parent FROM added UNION ALL SELECT seed, parent FROM traces WHERE run_id = $1
"""
_BEHIND = "FROM traces t JOIN build_runs r ON r.id = t.run_id WHERE NOT t.finished AND t.exported_seq < r.last_seq"
_CLAIM = f"""
SELECT t.seed, t.parent, t.exported_seq,
    (SELECT min(seq) FROM events WHERE run_id = r.id AND position = 'workspace'),
    array_remove(ARRAY[t.sealed_slot, r.sealed_slot], NULL)
{_BEHIND} AND t.run_id = $1 FOR UPDATE OF t SKIP LOCKED
"""
_ADVANCE = """
UPDATE traces SET exported_seq = $2, finished = $3, sealed_slot = CASE WHEN NOT $3 THEN sealed_slot END
WHERE run_id = $1
"""


@dataclass(frozen=True)
class Trace:
    seed: str  # The ids of the trace and of its spans are derived from this.
    parent: str | None  # The W3C traceparent of whoever started the run.


@dataclass(frozen=True)
class Claim:
    """The sole right to export a run's next events."""

    run: str
    trace: Trace
    exported_seq: int
    began_seq: int | None  # Threads logged before this were inherited by a fork.
    sealed_slots: list[str]
    _connection: asyncpg.pool.PoolConnectionProxy

    async def advance(self, seq: int, *, finished: bool) -> None:
        await self._connection.execute(_ADVANCE, self.run, seq, finished)


class Traces:
    def __init__(self, pool: asyncpg.Pool) -> None:
        self._pool = pool

    async def begin(self, run: str, parent: str | None, *, keep_key: bool) -> Trace | None:
        """The run's trace, which the first call settles.

        A run forgets its API key as it ends. With `keep_key` the trace holds it, sealed, until all is exported,
        so that it can still be blanked out of the run's last words.
        """
        row = await self._pool.fetchrow(_BEGIN, run, parent, keep_key)
        return Trace(*row) if row else None

    async def behind(self) -> list[str]:
        return [row["run_id"] for row in await self._pool.fetch(f"SELECT t.run_id {_BEHIND}")]

    @asynccontextmanager
    async def claimed(self, run: str) -> AsyncIterator[Claim | None]:
        """None if there is nothing new, or another worker is at it. A worker that dies or freezes loses its claim."""
        async with self._pool.acquire() as connection, connection.transaction():
            await connection.execute("SET LOCAL idle_in_transaction_session_timeout = '60s'")
            row = await connection.fetchrow(_CLAIM, run)
            yield Claim(run, Trace(*row[:2]), *row[2:], _connection=connection) if row else None
