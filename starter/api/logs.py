"""What was said, done and spent."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query

from ...ontology import events as ev
from ...ontology.base import Public
from ...ontology.conversations import Message
from ...ontology.sandboxes import CommandLog
from ...store.reports import AgentUsage, Grouping, GroupUsage
from .context import SeenRun, Stored, Who
from .paging import Page, Paging

router = APIRouter(prefix="/api", tags=["Logs"])

Seq = Annotated[int | None, Query(ge=0, lt=2**53)]


class AuditEntry(Public):
    seq: int
    timestamp: datetime
    agent_id: str
    tool_name: str
    security_level: ev.SecurityLevel
    args_json: str | None
    result_summary: str | None
    result_full: str | None
    approved_by: str | None
    allowed: bool
    execution_time_ms: int


@router.get("/runs/{run_id}/events")
async def list_events(
    run: SeenRun,
    store: Stored,
    paging: Paging,
    after: Seq = None,
    before: Seq = None,
    thread: str | None = None,
    types: Annotated[list[str] | None, Query(alias="type")] = None,
    order: Literal["asc", "desc"] = "asc",
) -> Page[dict[str, Any]]:
    """The log, as `longshift events` prints it."""
    after, before = (after, paging.cursor or before) if order == "desc" else (paging.cursor or after, before)
    logged = await store.reports.events(
        run.id, paging.reach, after=after, before=before, thread=thread, types=types, newest_first=order == "desc"
    )
    return paging.cut([item.flat() for item in logged], lambda event: event["seq"])


@router.get("/runs/{run_id}/conversation")
async def list_messages(run: SeenRun, store: Stored, paging: Paging, thread: str | None = None) -> Page[Message]:
    """What people, agents and tools said, without the engine's bookkeeping."""
    messages = await store.reports.conversation(run.id, thread, paging.offset, paging.reach)
    return paging.cut(messages, lambda message: message.sequence_number)


@router.get("/runs/{run_id}/audit")
async def list_tool_calls(run: SeenRun, store: Stored, paging: Paging) -> Page[AuditEntry]:
    """Each tool call, with its security level and who allowed it."""
    rows = await store.reports.tool_audit(run.id, paging.offset, paging.reach)
    return paging.cut(list(map(AuditEntry.model_validate, rows)), lambda entry: entry.seq)


@router.get("/runs/{run_id}/commands")
async def list_commands(run: SeenRun, paging: Paging) -> Page[CommandLog]:
    return paging.of(await run.commands())


@router.get("/runs/{run_id}/usage")
async def get_usage_by_agent(run: SeenRun, store: Stored, paging: Paging) -> Page[AgentUsage]:
    return paging.of(await store.reports.usage_by_agent(run.id))


@router.get("/usage")
async def get_usage(
    store: Stored, who: Who, paging: Paging, by: Grouping = "day", since: datetime | None = None
) -> Page[GroupUsage]:
    """Tokens and cost of all runs. Each counts on the day, in UTC, that it started."""
    start = since and since.replace(tzinfo=since.tzinfo or UTC).timestamp()
    return paging.cut(await store.reports.usage(by, who.projects, start, paging.offset, paging.reach))
