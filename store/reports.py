"""Pages and sums of what is stored, for readers that must not load a whole run."""

from collections.abc import Collection
from typing import Any, Literal

import asyncpg
from pydantic_core import from_json

from ..ontology import events as ev
from ..ontology.conversations import Message
from ..ontology.operators import Question
from ..ontology.runs import RunUsage, Usage

Grouping = Literal["day", "project", "template", "sourceAgent"]
_GROUPS: dict[Grouping, str] = {
    "day": "to_char(r.created_at AT TIME ZONE 'UTC', 'YYYY-MM-DD')",
    "project": "p.name",
    "template": "r.template_id",
    "sourceAgent": "r.source_agent",
}
_SUMS = ", ".join(f"sum(r.{name}) AS {name}" for name in Usage.model_fields)
_USAGE_BY_AGENT = f"""
SELECT agent_name AS agent_id, model, {_SUMS} FROM interaction_logs r
WHERE build_run_id = $1 AND event_type = 'span.model_request_end' GROUP BY 1, 2 ORDER BY 1, 2
"""
_CONVERSATION = """
SELECT sequence_number, build_step_id AS thread_id, agent_id, speaker AS role, message_type, content, created_at
FROM conversation_messages
WHERE session_id = $1 AND sequence_number > $2 AND (speaker <> 'orchestrator' OR message_type <> 'thought')
"""


class AgentUsage(RunUsage):
    agent_id: str | None  # None for the grader, which belongs to no step.
    model: str


class GroupUsage(RunUsage):
    group: str | None
    runs: int


class InboxEntry(Question):
    run_title: str
    project: str | None


class Reports:
    def __init__(self, pool: asyncpg.Pool) -> None:
        self._pool = pool

    async def events(
        self,
        run: str,
        limit: int,
        *,
        after: int | None = None,
        before: int | None = None,
        thread: str | None = None,
        types: Collection[str] | None = None,
        newest_first: bool = False,
    ) -> list[ev.Logged]:
        wanted: dict[str, Any] = {
            "seq > {}": after,
            "seq < {}": before,
            "thread_id = {}": thread,
            "type = ANY({})": types,
        }
        wanted = {test: value for test, value in wanted.items() if value is not None}
        tests = "".join(f" AND {test.format(f'${number}')}" for number, test in enumerate(wanted, 3))
        query = f"SELECT * FROM events WHERE run_id = $1{tests} ORDER BY seq {'DESC' * newest_first} LIMIT $2"
        rows = await self._pool.fetch(query, run, limit, *wanted.values())
        return [ev.Logged.model_validate({**row, "event": from_json(row["body"])}) for row in rows]

    async def conversation(self, run: str, thread: str | None, after: int, limit: int) -> list[Message]:
        scope, more = ("AND build_step_id = $4", [thread]) if thread is not None else ("", [])
        query = f"{_CONVERSATION} {scope} ORDER BY sequence_number LIMIT $3"
        return [Message.model_validate(dict(row)) for row in await self._pool.fetch(query, run, after, limit, *more)]

    async def questions(
        self, projects: Collection[str] | None, run: str | None, only_open: bool, offset: int, limit: int
    ) -> list[InboxEntry]:
        rows = await self._pool.fetch(
            "SELECT q.*, r.title AS run_title, p.name AS project FROM questions q"
            " JOIN build_runs r ON r.id = q.run_id LEFT JOIN projects p ON p.id = r.project_id"
            " WHERE ($1::text[] IS NULL OR p.name = ANY($1)) AND ($2::text IS NULL OR q.run_id = $2)"
            f" {'AND q.closed_at IS NULL' * only_open} ORDER BY q.asked_at, q.id OFFSET $3 LIMIT $4",
            *(projects, run, offset, limit),
        )
        return [InboxEntry.model_validate(dict(row)) for row in rows]

    async def tool_audit(self, run: str, after: int = 0, limit: int | None = None) -> list[dict[str, Any]]:
        query = 'SELECT * FROM "ToolSecurityAuditEntries" WHERE "BuildRunId" = $1 AND "Seq" > $2'
        rows = await self._pool.fetch(f'{query} ORDER BY "Seq" LIMIT $3', run, after, limit)
        return [{key[0].lower() + key[1:]: value for key, value in row.items()} for row in rows]

    async def usage_by_agent(self, run: str) -> list[AgentUsage]:
        return [AgentUsage.model_validate(dict(row)) for row in await self._pool.fetch(_USAGE_BY_AGENT, run)]

    async def usage(
        self, by: Grouping, projects: Collection[str] | None, since: float | None, offset: int, limit: int
    ) -> list[GroupUsage]:
        rows = await self._pool.fetch(
            f'SELECT {_GROUPS[by]} AS "group", count(*) AS runs, {_SUMS}'
            " FROM build_runs r LEFT JOIN projects p ON p.id = r.project_id"
            " WHERE ($1::text[] IS NULL OR p.name = ANY($1))"
            " AND ($2::float IS NULL OR r.created_at >= to_timestamp($2))"
            " GROUP BY 1 ORDER BY 1 OFFSET $3 LIMIT $4",
            *(projects, since, offset, limit),
        )
        return [GroupUsage.model_validate(dict(row)) for row in rows]
