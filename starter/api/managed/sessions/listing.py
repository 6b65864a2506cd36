"""The list of sessions, which pages both ways."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query
from sqlalchemy import BigInteger, case, literal
from sqlmodel import col, select

from .....composition.managed.agents import Version
from .....composition.managed.sessions import Session
from .....ontology.errors import BadInput
from .....store.managed import Resource
from .....store.tables import BuildRun
from ...context import Stored
from ..paging import Created, Page
from .context import TAGS, Status
from .views import STATUSES, session_view

router = APIRouter(prefix="/sessions", tags=TAGS)


class SessionPage(Page[dict[str, Any]]):
    prev_page: str | None


@router.get("")
async def list_sessions(
    store: Stored,
    created: Created,
    limit: Annotated[int, Query(ge=1, le=1000)] = 20,
    page: Annotated[str | None, Query(pattern=r"^(after|before)-[0-9]{1,17}$")] = None,
    order: Literal["asc", "desc"] = "desc",
    include_archived: bool = False,
    agent_id: str | None = None,
    agent_version: Annotated[Version | None, Query()] = None,
    deployment_id: str | None = None,
    memory_store_id: str | None = None,
    statuses: Annotated[list[Status] | None, Query(alias="statuses[]")] = None,
) -> SessionPage:
    if agent_version and not agent_id:
        raise BadInput("agent_version: needs an agent_id.")
    parts = [
        agent_id and {"cast": {"lead": {"id": agent_id}}},
        agent_version and {"cast": {"lead": {"version": agent_version}}},
        deployment_id and {"deployment_id": deployment_id},
        memory_store_id and {"resources": [{"memory_store_id": memory_store_id}]},
    ]
    side, _, edge = (page or "after").partition("-")
    number, ascends = col(Resource.number), (order == "asc") == (side == "after")
    conditions = [
        Resource.type == "session",
        *created.conditions(col(Resource.created_at)),
        *(col(Resource.body).contains(part) for part in parts if part),
        *[col(Resource.archived_at).is_(None)] * (not include_archived),
        *([number.bool_op(">" if ascends else "<")(literal(int(edge), BigInteger))] if edge else []),
    ]
    if statuses:
        ours = {str(status): theirs for status, theirs in STATUSES.items()}
        conditions.append(case(ours, value=BuildRun.status, else_="terminated").in_(statuses))
    query = select(Resource).outerjoin(BuildRun, col(BuildRun.id) == Resource.id).where(*conditions)
    async with store.runs.session() as session:
        rows = list(await session.exec(query.order_by(number if ascends else number.desc()).limit(limit + 1)))
    has_more, rows = len(rows) > limit, rows[:limit][:: 1 if side == "after" else -1]
    has_next, has_previous = (has_more, bool(edge)) if side == "after" else (True, has_more)
    runs = {run.id: run for run in await store.runs.matching(col(BuildRun.id).in_([r.id for r in rows]), limit=None)}
    return SessionPage(
        data=[await session_view(store.log, Session.of(row), runs.get(row.id)) for row in rows],
        next_page=f"after-{rows[-1].number}" if rows and has_next else None,
        prev_page=f"before-{rows[0].number}" if rows and has_previous else None,
    )
