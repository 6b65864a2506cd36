"""The append-only event log.

Every append names its position, such as thread 2.1's seventh request. The first writer of a position wins and
any later one gets the winner's events back, which is what makes activities safe to retry.
"""

from collections.abc import AsyncIterator, Iterable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple, TypeVar

import asyncpg

from ..ontology import events as ev
from ..ontology.errors import LongshiftError
from ..ontology.runs import Usage
from ..ontology.sandboxes import CommandLog
from .projections import changes_rows, project

_PAGE = 500
_NO_END = 2**63 - 1
_COLUMNS = "run_id, seq, position, part, thread_id, schema_version, processed_at, body"

# The update locks the run's row, so numbers commit in order, and a refused insert takes its numbers back.
_APPEND = f"""
WITH run AS (
    UPDATE build_runs
    SET last_seq = last_seq + cardinality($5::text[]),
        {", ".join(f"{name} = {name} + ${number}" for number, name in enumerate(Usage.model_fields, 10))}
    WHERE id = $1 AND (finished_at IS NULL OR $8) AND epoch = coalesce($9, epoch)
    RETURNING last_seq - cardinality($5::text[]) AS base
)
INSERT INTO events (run_id, seq, position, part, thread_id, type, subject, schema_version, processed_at, body)
SELECT $1, base + n, $2, n - 1, $3, type, subject, {ev.SCHEMA_VERSION}, $4, body::json
FROM run, unnest($5::text[], $6::text[], $7::text[]) WITH ORDINALITY AS batch (type, subject, body, n)
RETURNING seq
"""


class RunIsOver(LongshiftError):
    """The run has ended or was deleted, so whatever still works for it must stop."""


class Fenced(ConnectionError):
    """The run's project has moved, and its old host may log nothing more. The next try goes to the new one."""

    def __init__(self, run: str) -> None:
        super().__init__(f"Run {run} has moved to another host.")
        self.run = run


class Position(NamedTuple):
    run: str
    thread: str | None
    name: str
    epoch: int | None = None  # Given by the project's host, whose appends hold only while the run's epoch is this.

    @property
    def key(self) -> str:
        return f"{self.thread}/{self.name}" if self.thread else self.name


class Head(NamedTuple):
    seq: int
    has_ended: bool
    filled: list[str]


def _subject(event: ev.Event) -> str | None:
    match event:
        case ev.ArtifactWritten():
            return f"file:{event.path}"
        case ev.ToolResult(sources=list()):
            return "sources"
        case ev.QuestionAsked(kind="budget"):
            return "budget"
        case ev.WorkspaceMoved():
            return "moved"
        case ev.PlanWritten():
            return "plan"
        case ev.RenderQueued():
            return "render"
        case ev.ClientSent():
            return "said" if event.asks_for_work else "sent"
        case ev.Standing():
            return "standing"
        case ev.TurnEnded():
            return "turn"
        case ev.GoalSet() | ev.GradingStarted() | ev.GoalGraded():
            return "goal"
        case ev.BudgetSet() | ev.LeaseChanged():
            return event.type
        case ev.SandboxClaimed():
            return f"pool:{event.sandbox}"
        case (
            ev.WorkspaceRecorded() | ev.WorkspaceRestored() | ev.StepFinished() | ev.SteerQueued() | ev.SteerDelivered()
        ):
            return event.type
    return None


def _logged(row: asyncpg.Record) -> ev.Logged:
    return ev.Logged.model_construct(
        position=row["position"],
        part=row["part"],
        run_id=row["run_id"],
        seq=row["seq"],
        thread_id=row["thread_id"],
        schema_version=row["schema_version"],
        processed_at=row["processed_at"],
        event=ev.event_adapter().validate_json(row["body"]),
    )


E = TypeVar("E")


def first(events: Sequence[ev.Event], kind: type[E]) -> E | None:
    return next((event for event in events if isinstance(event, kind)), None)


def only(events: Sequence[ev.Event], kind: type[E]) -> E:
    """The event of a kind that its position is known to hold."""
    [event] = (event for event in events if isinstance(event, kind))
    return event


class EventLog:
    def __init__(self, pool: asyncpg.Pool) -> None:
        self._pool = pool

    async def append(self, at: Position, *events: ev.Event, after_end: bool = False) -> Sequence[ev.Event]:
        """Append events as one unit, and return what the position holds afterwards."""
        now = datetime.now(UTC)
        usage = sum((e.model_usage for e in events if isinstance(e, ev.ModelRequestEnd)), Usage())
        columns = [e.type for e in events], [_subject(e) for e in events], [e.model_dump_json() for e in events]
        arguments = (at.run, at.key, at.thread, now, *columns, after_end, at.epoch, *(value for _, value in usage))
        try:
            async with self._pool.acquire() as connection:
                if not any(map(changes_rows, events)):
                    seq = await connection.fetchval(_APPEND, *arguments)
                else:
                    async with connection.transaction():
                        if seq := await connection.fetchval(_APPEND, *arguments):
                            for offset, event in enumerate(events):
                                await project(connection, at.run, at.thread, seq + offset, now, event)
        except asyncpg.UniqueViolationError:
            seq = None
        if seq:
            return events
        moved = "SELECT epoch <> $2 FROM build_runs WHERE id = $1"
        if at.epoch is not None and await self._pool.fetchval(moved, at.run, at.epoch):
            raise Fenced(at.run)
        if recorded := await self.at(at):
            return recorded
        raise RunIsOver(f"Run {at.run} has ended.")

    async def at(self, position: Position) -> Sequence[ev.Event]:
        rows = await self._pool.fetch(
            "SELECT body FROM events WHERE run_id = $1 AND position = $2 ORDER BY part", position.run, position.key
        )
        return [ev.event_adapter().validate_json(row["body"]) for row in rows]

    async def entry(self, position: Position) -> ev.Logged | None:
        """The first event at a position, in its envelope."""
        query = f"SELECT {_COLUMNS} FROM events WHERE run_id = $1 AND position = $2 AND part = 0"
        return _logged(row) if (row := await self._pool.fetchrow(query, position.run, position.key)) else None

    async def read(
        self, run: str, *, after: int = 0, until: int = _NO_END, thread: str | None = None
    ) -> AsyncIterator[ev.Logged]:
        """A run's events in order, or one thread's, a page at a time."""
        scope, more = ("AND thread_id = $4", [thread]) if thread else ("", [])
        among = f"run_id = $1 AND seq > $2 AND seq <= $3 {scope}"
        query = f"SELECT {_COLUMNS} FROM events WHERE {among} ORDER BY seq LIMIT {_PAGE}"
        while rows := await self._pool.fetch(query, run, after, until, *more):
            for row in rows:
                yield _logged(row)
            if len(rows) < _PAGE:
                return
            after = rows[-1]["seq"]

    async def head(self, run: str, positions: Iterable[str] = ()) -> Head | None:
        """How far the log has come, and which of these positions it holds by then. None if the run is gone."""
        row = await self._pool.fetchrow(
            "SELECT last_seq, finished_at IS NOT NULL, ARRAY(SELECT position FROM events"
            " WHERE run_id = $1 AND position = ANY($2) AND part = 0) FROM build_runs WHERE id = $1",
            run,
            list(positions),
        )
        return Head(*row) if row else None

    async def about(self, run: str, subject: str, *, newest: int | None = None) -> list[ev.Logged]:
        """A run's events on one subject, newest first."""
        rows = await self._pool.fetch(
            f"SELECT {_COLUMNS} FROM events WHERE run_id = $1 AND subject = $2 ORDER BY seq DESC LIMIT $3",
            run,
            subject,
            newest,
        )
        return [_logged(row) for row in rows]

    async def next_about(self, run: str, subject: str, after: int) -> ev.Logged | None:
        query = f"SELECT {_COLUMNS} FROM events WHERE run_id = $1 AND subject = $2 AND seq > $3 ORDER BY seq LIMIT 1"
        return _logged(row) if (row := await self._pool.fetchrow(query, run, subject, after)) else None

    async def selected(self, run: str, types: Sequence[str], position: str) -> list[ev.Logged]:
        """A run's events of these types or at this position, in order."""
        query = f"SELECT {_COLUMNS} FROM events WHERE run_id = $1 AND (type = ANY($2) OR position = $3) ORDER BY seq"
        return [_logged(row) for row in await self._pool.fetch(query, run, types, position)]

    async def usage_of(self, run: str, thread: str) -> Usage:
        query = "SELECT body FROM events WHERE run_id = $1 AND thread_id = $2 AND type = 'span.model_request_end'"
        spans = (
            ev.ModelRequestEnd.model_validate_json(row["body"]) for row in await self._pool.fetch(query, run, thread)
        )
        return sum((span.model_usage for span in spans), Usage())

    async def latest(self, run: str, subject: str, kind: type[E]) -> E | None:
        return first([item.event for item in await self.about(run, subject, newest=1)], kind)

    async def last_writes(self, run: str, paths: Iterable[str]) -> dict[str, ev.Logged]:
        """The newest `artifact.written` of each of these files that has one."""
        rows = await self._pool.fetch(
            f"SELECT DISTINCT ON (subject) subject, {_COLUMNS} FROM events"
            " WHERE run_id = $1 AND subject = ANY($2) ORDER BY subject, seq DESC",
            run,
            [f"file:{path}" for path in paths],
        )
        return {row["subject"].removeprefix("file:"): _logged(row) for row in rows}

    async def artifacts(self, run: str) -> list[ev.Logged]:
        query = f"SELECT {_COLUMNS} FROM events WHERE run_id = $1 AND subject LIKE 'file:%' ORDER BY seq"
        return [_logged(row) for row in await self._pool.fetch(query, run)]

    async def blobs_in_use(self) -> tuple[set[str], set[str]]:
        """The snapshots, and the file versions, that some run refers to."""
        rows = await self._pool.fetch(
            "SELECT body ->> 'snapshot' AS snapshot, body ->> 'digest' AS new, body ->> 'previous_digest' AS old"
            " FROM events WHERE subject = 'workspace.recorded' OR subject LIKE 'file:%'"
        )
        return {row["snapshot"] for row in rows} - {None}, {row[key] for row in rows for key in ("new", "old")}

    async def commands(self, run: str) -> list[CommandLog]:
        query = "SELECT * FROM container_command_logs WHERE build_run_id = $1 ORDER BY seq"
        rows = map(dict, await self._pool.fetch(query, run))
        return [CommandLog(**row | {"command": row["command"] + (row["arguments"] or "")}) for row in rows]


async def by_position(logged: AsyncIterator[ev.Logged]) -> AsyncIterator[list[ev.Logged]]:
    """Events in the groups that they were appended in."""
    batch: list[ev.Logged] = []
    async for item in logged:
        if batch and item.part == 0:
            yield batch
            batch = []
        batch.append(item)
    if batch:
        yield batch
