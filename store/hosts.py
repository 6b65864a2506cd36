"""Which hosts are alive, and the handing over of a lost one's projects."""

from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import asyncpg
from sqlmodel import col, update

from ..ontology.errors import BadInput, Conflict
from .host_tables import Host, Move
from .runs import Runs
from .tables import BuildRun, Project

_BEAT = """
INSERT INTO hosts (id, shares_blobs, lost_after_seconds, silent_seconds, counted_at) VALUES ($1, $2, $3, 0, now())
ON CONFLICT (id) DO UPDATE SET shares_blobs = $2, lost_after_seconds = $3, silent_seconds = 0, counted_at = now()
"""
# Silence is counted by those who are at work, a little at a time. An outage in which nobody could count, or a jump of
# the clock, therefore adds one step, however long it was.
_COUNT_SILENCE = """
UPDATE hosts
SET silent_seconds = silent_seconds + least(extract(epoch FROM now() - counted_at), lost_after_seconds / 5.0),
    counted_at = now()
WHERE id IN (
    SELECT id FROM hosts WHERE id <> $1 AND silent_seconds < lost_after_seconds AND counted_at < now()
    FOR UPDATE SKIP LOCKED
)
"""
# A workflow starts with the host that its run was admitted on, so a project's former hosts count too.
_LOST_AND_AWAITED = """
WITH busy AS (
    SELECT project_id FROM build_runs WHERE finished_at IS NULL
    UNION SELECT project_id FROM finishing_gates WHERE status NOT IN ('Done', 'Failed')
)
SELECT id FROM hosts WHERE silent_seconds >= lost_after_seconds AND id IN (
    SELECT host FROM projects JOIN busy ON project_id = id
    UNION SELECT from_host FROM moves JOIN busy USING (project_id)
    -- A run that is still not admitted may have asked for any host.
    UNION SELECT hosts.id FROM build_runs
    WHERE finished_at IS NULL AND project_id IS NULL AND created_at < now() - interval '10 s'
)
"""
_NEWEST_RECORD = """
SELECT e.run_id, e.type = 'workspace.recorded' AS is_of_the_run, e.body ->> 'snapshot', e.processed_at AS at, e.seq
FROM build_runs r JOIN events e ON e.run_id = r.id
WHERE r.project_id = $1 AND e.subject IN ('workspace.recorded', 'workspace.restored')
UNION ALL SELECT NULL, false, snapshot, recorded_at, 0 FROM kept_files WHERE project_id = $1
ORDER BY at DESC, seq DESC LIMIT 1
"""


class Record(NamedTuple):
    """The newest word on a project's files."""

    run: str | None
    is_of_the_run: bool  # Its run may have changed them since. Otherwise the snapshot is all.
    snapshot: str
    at: datetime


class Hosts:
    def __init__(self, runs: Runs, pool: asyncpg.Pool) -> None:
        self._runs, self._pool = runs, pool

    async def beat(self, host: str, *, shares_blobs: bool, lost_after_seconds: int) -> None:
        await self._pool.execute(_BEAT, host, shares_blobs, lost_after_seconds)
        await self._pool.execute(_COUNT_SILENCE, host)

    async def lost(self, host: str) -> Host | None:
        row = await self._pool.fetchrow("SELECT * FROM hosts WHERE id = $1", host)
        return found if row and (found := Host(**row)).is_lost else None

    async def require_alive(self, host: str) -> None:
        row = host.isprintable() and await self._pool.fetchrow("SELECT * FROM hosts WHERE id = $1", host)
        if not row:
            raise BadInput(f"host: no worker has ever run on {host!r}. A host's id is in the file host-id in its home.")
        if Host(**row).is_lost:
            raise Conflict(f"Host {host} does not answer. Start the run again when it is back.")

    async def lost_and_awaited(self) -> set[str]:
        """The lost hosts on whose queues work may be waiting."""
        return {row["id"] for row in await self._pool.fetch(_LOST_AND_AWAITED)}

    async def take_over(self, project: Project, host: str, folder_for: Callable[[int], Path]) -> None:
        """Fence the project's host off and put this one in its place, unless it is back or another was quicker."""
        async with self._runs.deciding_on_workspaces() as session:
            now = await session.get(Project, project.id)
            old = await session.get(Host, project.host, with_for_update=True)
            if not (now and now.local_path == project.local_path and now.host == project.host and old and old.is_lost):
                return
            session.add(move := Move(project_id=project.id or 0, from_host=now.host, from_path=now.local_path))
            await session.flush()
            now.host, now.local_path = host, str(folder_for(move.id or 0))
            await session.exec(update(BuildRun).where(col(BuildRun.project_id) == now.id).values(epoch=move.id))

    async def move_under_way(self, project: Project) -> Move | None:
        query = "SELECT * FROM moves WHERE project_id = $1 AND NOT has_arrived ORDER BY id DESC LIMIT 1"
        return Move(**row) if (row := await self._pool.fetchrow(query, project.id)) else None

    async def note_arrival(self, move: Move) -> None:
        query = "UPDATE moves SET has_arrived = true WHERE project_id = $1 AND id <= $2"
        await self._pool.execute(query, move.project_id, move.id)

    async def moves_after(self, last_seen: int) -> list[Move]:
        return [
            Move(**row) for row in await self._pool.fetch("SELECT * FROM moves WHERE id > $1 ORDER BY id", last_seen)
        ]

    async def moves_of(self, project: Project) -> list[Move]:
        return [Move(**row) for row in await self._pool.fetch("SELECT * FROM moves WHERE project_id = $1", project.id)]

    async def projects_on(self, host: str, path: str | None = None) -> list[int]:
        query = "SELECT id FROM projects WHERE host = $1 AND local_path = coalesce($2, local_path)"
        return [row["id"] for row in await self._pool.fetch(query, host, path)]

    async def open_runs(self, project: Project) -> list[str]:
        query = "SELECT id FROM build_runs WHERE project_id = $1 AND finished_at IS NULL ORDER BY queue_number"
        return [row["id"] for row in await self._pool.fetch(query, project.id)]

    async def newest_record(self, project: Project) -> Record | None:
        return Record(*row[:4]) if (row := await self._pool.fetchrow(_NEWEST_RECORD, project.id)) else None

    async def keep_files(self, project: Project, snapshot: str, recorded_at: datetime) -> None:
        await self._pool.execute(
            "INSERT INTO kept_files (project_id, snapshot, recorded_at) VALUES ($1, $2, $3)"
            " ON CONFLICT (project_id) DO UPDATE SET snapshot = $2, recorded_at = $3",
            *(project.id, snapshot, recorded_at),
        )

    async def kept_snapshots(self) -> set[str]:
        return {row["snapshot"] for row in await self._pool.fetch("SELECT snapshot FROM kept_files")}

    async def leave_to(self, host: str, what: str) -> None:
        await self._pool.execute("INSERT INTO leftovers (host, what) VALUES ($1, $2)", host, what)

    async def left_to(self, host: str) -> dict[int, str]:
        rows = await self._pool.fetch("SELECT id, what FROM leftovers WHERE host = $1", host)
        return {row["id"]: row["what"] for row in rows}

    async def note_cleared(self, leftovers: list[int]) -> None:
        await self._pool.execute("DELETE FROM leftovers WHERE id = ANY($1)", leftovers)
