"""Reading what is remembered, and the changes that people make to it."""

import json
from collections.abc import AsyncIterator, Collection
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

import asyncpg

from ...ontology.errors import BadInput, Conflict, NotFound
from ...ontology.memory import LONGEST_NOTE, Entry, Erasure, Kind, NewEntry, Revision, fingerprint, in_days
from ..runs import Runs
from ..tables import Project
from .ledger import NEWEST, UNEXPIRED, Author, Ledger, entry_of, ledger_of, no_entry, rebuild

Shown = Literal["current", "past", "all"]  # What is past has expired, or was forgotten or erased.

_TELLING_START = 80
_EDITABLE = {
    "memory": {"content", "agent_id", "memory_type", "relevance_score", "expires_at"},
    "lesson": {"content", "agent_id", "relevance_score", "expires_at"},
    "summary": {"content", "key_decisions"},
}
_FOR_THE_AGENT = f"project_id = $1 AND (agent_id IS NULL OR agent_id = $2) AND {UNEXPIRED}"
_SHARED_TERMS = "ARRAY(SELECT unnest(terms) INTERSECT SELECT unnest(wanted))"
_CANDIDATES = f"""
WITH task AS MATERIALIZED (SELECT tsvector_to_array(to_tsvector('english', $3))::varchar[] AS wanted)
SELECT 'memory', id, memory_type, content, NULL::json, relevance_score, 1, updated_at, {_SHARED_TERMS}
FROM agent_memories, task WHERE {_FOR_THE_AGENT}
UNION ALL
SELECT 'lesson', id, origin, content, NULL, relevance_score, times_seen, updated_at, {_SHARED_TERMS}
FROM agent_lessons, task WHERE {_FOR_THE_AGENT}
UNION ALL
(SELECT 'summary', id, NULL, summary, key_decisions, 1, 1, created_at, '{{}}'
FROM session_summaries WHERE project_id = $1 ORDER BY id DESC LIMIT $4)
"""


class Candidate(NamedTuple):
    """Something that an agent could be told."""

    kind: Kind
    id: int
    sort: str | None  # A memory's type, or a lesson's origin.
    content: str
    key_decisions: list[str]
    relevance: float
    times_seen: int
    updated_at: datetime
    shared_terms: list[str]  # The stems of the words that it has in common with the task.


@dataclass(frozen=True)
class Filter:
    kind: Kind | None = None
    project: str | None = None  # Also the name that a deleted project had.
    agent: str | None = None
    run: str | None = None
    words: str | None = None
    shown: Shown = "current"
    orphaned: bool = False
    within: Collection[str] | None = None  # Only these projects, while they exist.


class Memory:
    def __init__(self, runs: Runs, pool: asyncpg.Pool) -> None:
        self._runs, self._pool = runs, pool

    def ledger(self, project: Project) -> AbstractAsyncContextManager[Ledger]:
        return ledger_of(self._pool, project.id)

    async def rebuild(self) -> dict[str, int]:
        return await rebuild(self._pool)

    async def candidates(self, project: Project, agent_id: str, task: str, summaries: int) -> list[Candidate]:
        rows = await self._pool.fetch(_CANDIDATES, project.id, agent_id, task, summaries)
        return [Candidate._make([*row[:4], json.loads(row[4] or "[]"), *row[5:]]) for row in rows]

    async def listed(self, wanted: Filter, limit: int | None = None, before: int | None = None) -> list[Entry]:
        """Newest first."""
        equal = {"kind": wanted.kind, "project": wanted.project, "agent_id": wanted.agent, "source_run": wanted.run}
        if not all(text.isprintable() for text in (*equal.values(), wanted.words) if text):
            return []
        terms = {f"{column} = $": value for column, value in equal.items()} | {
            "strpos(lower(concat(content, key_decisions::jsonb)), lower($)) > 0": wanted.words or None,
            "project_id IS NOT NULL AND project = ANY($)": wanted.within,
            "(project_id IS NULL) = $": wanted.orphaned or None,
            f"(state = 'active' AND {UNEXPIRED}) = $": {"current": True, "past": False}.get(wanted.shown),
            "id < $::bigint": before,
        }
        given = {term: value for term, value in terms.items() if value is not None}
        where = " AND ".join([NEWEST, *(term.replace("$", f"${n}") for n, term in enumerate(given, 2))])
        query = f"SELECT * FROM memory_versions v WHERE {where} ORDER BY id DESC LIMIT $1"
        return list(map(entry_of, await self._pool.fetch(query, limit, *given.values())))

    async def versions(self, entry_id: int, limit: int | None = None, offset: int = 0) -> list[Entry]:
        """Newest first."""
        query = "SELECT * FROM memory_versions WHERE id = $1 ORDER BY version DESC LIMIT $2 OFFSET $3"
        return list(map(entry_of, await self._pool.fetch(query, entry_id, limit, offset)))

    async def get(self, entry_id: int) -> Entry:
        if found := await self.versions(entry_id, 1):
            return found[0]
        raise no_entry(entry_id)

    async def add(self, new: NewEntry, by: Author) -> Entry:
        project, mark = await self._project(new.project), fingerprint(new.content)
        fields = {name: value for name, value in new if name not in ("project", "kind")}
        if new.kind == "lesson" and new.memory_type:
            raise BadInput("A lesson has no memory_type.")
        if new.kind == "memory":
            fields["memory_type"] = new.memory_type or "long_term"
        if new.memory_type == "working":
            fields["expires_at"] = new.expires_at or in_days(1)
        async with self.ledger(project) as ledger:
            await _refuse_twin(ledger, project, new.kind, new.agent_id, new.content)
            return await ledger.create(project, new.kind, by, **fields, fingerprint=mark)

    async def revise(self, entry_id: int, revision: Revision, by: Author) -> Entry:
        async with self._changing(entry_id) as (ledger, entry):
            return await revise(ledger, entry, revision, by)

    async def forget(self, entry_id: int, by: Author) -> Entry:
        async with self._changing(entry_id) as (ledger, entry):
            return await ledger.change(entry, "forgotten", by, state="forgotten") if entry.state == "active" else entry

    async def restore(self, entry_id: int, by: Author) -> Entry:
        """Offer again what was forgotten or has expired."""
        async with self._changing(entry_id) as (ledger, entry):
            if entry.state == "erased":
                raise Conflict(f"The text of {entry.id} was erased, and nothing can bring it back.")
            if entry.state == "active" and not entry.has_expired:
                return entry
            await ledger.require_room(entry.project_id, entry.kind)
            return await ledger.change(entry, "restored", by, state="active", expires_at=_renewed(entry))

    async def share(self, entry_id: int, project_name: str, by: Author, *, move: bool = False) -> Entry:
        """A copy for another project. To move is to forget the original too."""
        entry, project = await self.get(entry_id), await self._project(project_name)
        _require_active(entry)
        if entry.project_id == project.id:
            raise Conflict(f"It is in project {project.name!r} already.")
        async with self.ledger(project) as ledger:
            await _refuse_twin(ledger, project, entry.kind, entry.agent_id, entry.content)
            copy = await ledger.copy(entry, project, by, expires_at=_renewed(entry))
        if move:
            await self.forget(entry_id, by)
        return copy

    async def erase(self, entry_id: int, by: Author) -> Erasure:
        """Blank the text of every version. Who changed it, and when, stays."""
        versions = await self.versions(entry_id)
        async with self._changing(entry_id) as (ledger, entry):
            await ledger.connection.execute(
                "UPDATE memory_versions SET content = '', key_decisions = NULL, fingerprint = NULL, path = NULL,"
                " redacted_at = now(), redacted_by = $2 WHERE id = $1",
                *(entry_id, by.actor),
            )
            if entry.state != "erased":
                await ledger.change(entry, "erased", by, state="erased")
        copies = await self._pool.fetch(
            f"SELECT id FROM memory_versions v WHERE {NEWEST} AND state <> 'erased'"
            " AND family IN (SELECT family FROM memory_versions WHERE id = $1) ORDER BY id",
            entry_id,
        )
        return Erasure(id=entry_id, runs=await self._runs_quoting(versions), copies=[row[0] for row in copies])

    async def _runs_quoting(self, versions: list[Entry]) -> list[str]:
        starts = {version.content.splitlines()[0][:_TELLING_START] for version in versions if version.content}
        rows = await self._pool.fetch(
            "SELECT id FROM build_runs r WHERE id = ANY($1) OR (project_id = $2 AND EXISTS"
            " (SELECT FROM events e, unnest($3::text[]) start WHERE e.run_id = r.id"
            " AND e.type IN ('user.message', 'agent.tool_result') AND strpos(e.body::text, start) > 0))"
            " ORDER BY created_at",
            [run for version in versions for run in (version.source_run, version.actor_run) if run],
            versions[0].project_id,
            [json.dumps(start, ensure_ascii=False)[1:-1] for start in starts],
        )
        return [row["id"] for row in rows]

    @asynccontextmanager
    async def _changing(self, entry_id: int) -> AsyncIterator[tuple[Ledger, Entry]]:
        async with ledger_of(self._pool, (await self.get(entry_id)).project_id) as ledger:
            yield ledger, await ledger.newest(entry_id)

    async def _project(self, name: str) -> Project:
        if project := name.isprintable() and await self._runs.project_named(name):
            return project
        raise NotFound(f"No project {name!r}. `longshift runs` shows each run's project.")


async def revise(ledger: Ledger, entry: Entry, revision: Revision, by: Author) -> Entry:
    _require_active(entry)
    if revision.base_version not in (None, entry.version):
        raise Conflict(f"{entry.actor} has changed it since version {revision.base_version}. Load it again.")
    changes = {name: value for name, value in revision.changes().items() if value != getattr(entry, name)}
    if unfit := sorted(changes.keys() - _EDITABLE[entry.kind]):
        raise BadInput(f"A {entry.kind} has no {' or '.join(unfit)}.")
    if "content" in changes and entry.kind != "summary":
        if len(changes["content"]) > LONGEST_NOTE:
            raise BadInput(f"A {entry.kind} has at most {LONGEST_NOTE} characters.")
        changes["fingerprint"] = fingerprint(changes["content"])
    if entry.has_expired and "expires_at" in changes:
        await ledger.require_room(entry.project_id, entry.kind)
    return await ledger.change(entry, "revised", by, **changes) if changes else entry


def _renewed(entry: Entry) -> datetime | None:
    """What a person brings back from expiry lasts, unless it is a working memory."""
    if not entry.has_expired:
        return entry.expires_at
    return in_days(1) if entry.memory_type == "working" else None


def _require_active(entry: Entry) -> None:
    if entry.state != "active":
        raise Conflict(f"The {entry.kind} {entry.id} was {entry.state}.")


async def _refuse_twin(ledger: Ledger, project: Project, kind: Kind, agent_id: str | None, content: str) -> None:
    twin = await ledger.twin(project, kind, agent_id, mark := fingerprint(content))
    if twin and twin.state == "active" and not twin.has_expired and fingerprint(twin.content) == mark:
        raise Conflict(f"Project {project.name!r} has that already, as {kind} {twin.id}.")
