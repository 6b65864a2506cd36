"""Appending versions. The statement that fills a table from one version also rebuilds it from them all."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import asyncpg

from ...ontology.errors import Conflict, NotFound
from ...ontology.memory import Action, Entry, Kind
from ..tables import Project, now
from .tables import AgentLesson, AgentMemory, MemoryVersion, SessionSummary

NEWEST = "NOT EXISTS (SELECT FROM memory_versions later WHERE later.id = v.id AND later.version > v.version)"
UNEXPIRED = "(expires_at IS NULL OR expires_at > now())"
MOST_OF_A_KIND = 500

_LOCK = 0x4C53_004D
_BYTES_PER_TOKEN = 4
_TABLES = {"memory": AgentMemory, "summary": SessionSummary, "lesson": AgentLesson}
_SPELLED_OTHERWISE = {
    "project_name": "project",
    "source_session_id": "source_run",
    "summary": "content",
    "terms": "tsvector_to_array(to_tsvector('english', content))",
}
_GIVEN = [name for name in MemoryVersion.model_fields if name not in ("number", "id", "family")]


def _projection(kind: str, source: str, condition: str = "true") -> str:
    columns = list(_TABLES[kind].model_fields)
    return (
        f"INSERT INTO {_TABLES[kind].__tablename__} ({', '.join(columns)})"
        f" SELECT {', '.join(_SPELLED_OTHERWISE.get(name) or name for name in columns)} FROM {source} v"
        f" WHERE kind = '{kind}' AND state = 'active' AND {condition}"
    )


def _append(kind: str) -> str:
    return f"""
    WITH added AS (
        INSERT INTO memory_versions (number, id, family, {", ".join(_GIVEN)})
        SELECT n, coalesce($1, n), coalesce($2, n), {", ".join(f"${n}" for n in range(3, 3 + len(_GIVEN)))}
        FROM nextval('memory_versions_number_seq') n RETURNING *
    ), projected AS ({_projection(kind, "added")})
    SELECT * FROM added
    """


def tokens_in(text: str) -> int:
    return -(-len(text.encode()) // _BYTES_PER_TOKEN)


def _fields(row: asyncpg.Record) -> dict[str, Any]:
    return dict(row) | {"key_decisions": json.loads(row["key_decisions"] or "null")}


def entry_of(row: asyncpg.Record) -> Entry:
    return Entry.model_validate(_fields(row))


def no_entry(entry_id: int) -> NotFound:
    return NotFound(f"Nothing that is remembered has the id {entry_id}. `longshift memory list` shows the ids.")


@dataclass(frozen=True)
class Author:
    actor: str
    run: str | None = None
    cause: str | None = None


class Ledger:
    """A transaction in which nobody else changes what one project remembers."""

    def __init__(self, connection: Any) -> None:
        self.connection = connection

    async def caused_by(self, cause: str | None) -> Entry | None:
        row = await self.connection.fetchrow("SELECT * FROM memory_versions WHERE cause = $1", cause)
        return row and entry_of(row)

    async def newest(self, entry_id: int) -> Entry:
        return entry_of(await self._row(entry_id))

    async def twin(self, project: Project, kind: Kind, agent_id: str | None, fingerprint: str) -> Entry | None:
        """What says the same to the same agents, or once did. It may be forgotten."""
        row = await self.connection.fetchrow(
            f"SELECT * FROM memory_versions v WHERE {NEWEST} AND id IN (SELECT id FROM memory_versions"
            " WHERE project_id = $1 AND kind = $2 AND (agent_id IS NULL OR agent_id = $3) AND fingerprint = $4)"
            " ORDER BY state = 'active' DESC, id LIMIT 1",
            *(project.id, kind, agent_id, fingerprint),
        )
        return row and entry_of(row)

    async def require_room(self, project_id: int | None, kind: Kind) -> None:
        held = f"SELECT count(*) FROM {_TABLES[kind].__tablename__} WHERE project_id = $1 AND {UNEXPIRED}"
        if kind != "summary" and await self.connection.fetchval(held, project_id) >= MOST_OF_A_KIND:
            raise Conflict(f"A project holds at most {MOST_OF_A_KIND} of the kind {kind}. Forget some first.")

    async def create(self, project: Project, kind: Kind, by: Author, **fields: Any) -> Entry:
        start = {"relevance_score": 1, "times_seen": 1, "source_run": by.run}
        return await self._begin(project, "created", by, start | fields | {"kind": kind})

    async def copy(self, entry: Entry, project: Project, by: Author, **changes: Any) -> Entry:
        return await self._begin(project, "copied", by, _fields(await self._row(entry.id, entry.version)) | changes)

    async def change(self, entry: Entry, action: Action, by: Author, **changes: Any) -> Entry:
        fields = _fields(await self._row(entry.id))
        await self.connection.execute(f"DELETE FROM {_TABLES[entry.kind].__tablename__} WHERE id = $1", entry.id)
        return await self._add(action, by, fields | changes | {"version": fields["version"] + 1})

    async def _begin(self, project: Project, action: Action, by: Author, fields: dict[str, Any]) -> Entry:
        await self.require_room(project.id, kind := fields["kind"])
        own = {
            "id": None,
            "version": 1,
            "state": "active",
            "project": project.name,
            "project_id": project.id,
            "deleted_with": project.id if kind == "memory" else None,
            "session_id": await self._session_id(fields["source_run"]) if kind == "summary" else None,
            "created_at": now(),
        }
        return await self._add(action, by, fields | own)

    async def _session_id(self, run: str) -> str:
        """The run's id, unless a copy or a deleted run of the same name has it."""
        taken = "SELECT EXISTS (SELECT FROM memory_versions WHERE session_id = $1)"
        return f"{run}/{now():%Y%m%d%H%M%S%f}" if await self.connection.fetchval(taken, run) else run

    async def _add(self, action: Action, by: Author, fields: dict[str, Any]) -> Entry:
        decisions = fields.get("key_decisions")
        row = fields | {
            "action": action,
            "actor": by.actor,
            "actor_run": by.run,
            "cause": by.cause,
            "updated_at": now(),
            "redacted_at": None,
            "redacted_by": None,
            "token_count": tokens_in("\n".join([fields["content"], *(decisions or ())])),
            "key_decisions": None if decisions is None else json.dumps(decisions),
        }
        return entry_of(await self.connection.fetchrow(_append(row["kind"]), *map(row.get, ("id", "family", *_GIVEN))))

    async def _row(self, entry_id: int, version: int | None = None) -> asyncpg.Record:
        query = "SELECT * FROM memory_versions WHERE id = $1 AND version = coalesce($2, version) ORDER BY version DESC"
        if row := await self.connection.fetchrow(query, entry_id, version):
            return row
        raise no_entry(entry_id)


@asynccontextmanager
async def ledger_of(pool: asyncpg.Pool, project_id: int | None) -> AsyncIterator[Ledger]:
    try:
        async with pool.acquire() as connection, connection.transaction():
            locks = f"SELECT pg_advisory_xact_lock_shared({_LOCK}), pg_advisory_xact_lock({_LOCK}, $1)"
            await connection.execute(locks, project_id or 0)
            yield Ledger(connection)
    except asyncpg.ForeignKeyViolationError:
        raise Conflict("The project has just been deleted.") from None


async def rebuild(pool: asyncpg.Pool) -> dict[str, int]:
    """Fill the three tables anew from the versions. Returns how many rows each has."""
    counts = {}
    async with pool.acquire() as connection, connection.transaction():
        await connection.execute(f"SELECT pg_advisory_xact_lock({_LOCK})")
        for kind, table in _TABLES.items():
            await connection.execute(f"DELETE FROM {table.__tablename__}")
            status = await connection.execute(_projection(kind, "memory_versions", NEWEST))
            counts[str(table.__tablename__)] = int(status.split()[-1])
    return counts
