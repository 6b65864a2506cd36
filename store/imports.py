"""Storing a whole finished run at once.

It is one transaction, so a run is there whole or not at all. It is never open and bypasses the append, so no webhook,
summary, trace or reconciler takes any notice of it.
"""

from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager
from datetime import datetime
from typing import Any, NamedTuple

import asyncpg

from ..ontology import events as ev
from ..ontology.imports import Source
from ..ontology.runs import Usage
from .log import Position
from .projections import LONGEST_STEP_RESULT, storable

_IMPORT_LOCK = 0x4C53_0009
_PATIENCE = "60s"  # Making the rows of a large transcript takes longer than a transaction may usually rest.
_EVENT_COLUMNS = ("run_id", "seq", "position", "part", "thread_id", "type", "schema_version", "processed_at", "body")
_STEP_COLUMNS = (
    *("run_id", "thread_id", "seq", "agent_id", "kind", "parent_thread_id", "attempt", "started_at"),
    *("status", "absence", "result", "error", "finished_at"),
)
_ENDING_COLUMNS = ("status", "result", "error", "finished_at", "last_seq", *Usage.model_fields)


class Entry(NamedTuple):
    """The events of one position, with the time that they had elsewhere."""

    thread: str | None
    name: str
    at: datetime
    events: Sequence[ev.Event]


class ImportedRun:
    """One run's place in the store, held against other imports."""

    def __init__(self, connection: Any, run: str) -> None:
        self._connection, self._run = connection, run
        self._seq = 0
        self._steps: dict[str | None, list[object]] = {}
        self._spent: list[Usage] = []

    async def earlier(self) -> ev.Imported | None:
        query = "SELECT body FROM events WHERE run_id = $1 AND position = 'imported'"
        body = await self._connection.fetchval(query, self._run)
        return body and ev.Imported.model_validate_json(body)

    async def begin(self, title: str, source: Source, started: datetime) -> None:
        """Replaces an earlier import."""
        await self._connection.execute("DELETE FROM build_runs WHERE id = $1 AND imported IS NOT NULL", self._run)
        zeros = ("finishing_phase", "epoch", "last_seq", "current_step", "total_steps", "plan_seq", "steers")
        zeros = (*zeros, *Usage.model_fields)
        await self._connection.execute(
            f"INSERT INTO build_runs (id, title, imported, created_at, source_agent, status, {', '.join(zeros)})"
            f" VALUES ($1, $2, $3, $4, 'import', 'Pending'{', 0' * len(zeros)})",
            *(self._run, title, source.model_dump_json(), started),
        )

    async def write(self, entries: Iterable[Entry]) -> None:
        await self._connection.copy_records_to_table("events", columns=_EVENT_COLUMNS, records=self._rows(entries))

    async def end(self, imported: ev.Imported, ending: ev.RunEnded, at: datetime) -> None:
        await self.write([Entry(None, "imported", at, [imported]), Entry(None, "end", at, [ending])])
        await self._connection.copy_records_to_table("build_steps", columns=_STEP_COLUMNS, records=self._steps.values())
        totals = (sum(getattr(usage, name) for usage in self._spent) for name in Usage.model_fields)
        changes = ", ".join(f"{name} = ${number}" for number, name in enumerate(_ENDING_COLUMNS, 2))
        await self._connection.execute(
            f"UPDATE build_runs SET {changes} WHERE id = $1",
            *(self._run, ending.status, storable(ending.result), storable(ending.error), at, self._seq, *totals),
        )

    def _rows(self, entries: Iterable[Entry]) -> Iterator[tuple[object, ...]]:
        run, version = self._run, ev.SCHEMA_VERSION
        for thread, name, at, events in entries:
            position = Position(run, thread, name).key
            for part, event in enumerate(events):
                self._seq += 1
                yield run, self._seq, position, part, thread, event.type, version, at, event.model_dump_json()
                if event.type == "span.model_request_end":
                    self._spent.append(event.model_usage)
                elif event.type == "step.started":
                    who = event.agent_id, event.kind, event.parent_thread_id, event.attempt
                    self._steps[thread] = [run, thread, self._seq, *who, at]
                elif event.type == "step.finished":
                    result = storable(event.result and event.result[:LONGEST_STEP_RESULT])
                    self._steps[thread] += [event.status, event.absence, result, storable(event.error), at]


class Imports:
    def __init__(self, pool: asyncpg.Pool) -> None:
        self._pool = pool

    @asynccontextmanager
    async def of(self, run: str) -> AsyncIterator[ImportedRun]:
        async with self._pool.acquire() as connection, connection.transaction():
            await connection.execute(f"SET LOCAL idle_in_transaction_session_timeout = '{_PATIENCE}'")
            await connection.execute(f"SELECT pg_advisory_xact_lock({_IMPORT_LOCK}, hashtext($1))", run)
            yield ImportedRun(connection, run)
