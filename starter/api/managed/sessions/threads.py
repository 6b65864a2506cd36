"""The routes of a session's threads: the lead's, and one for each task that it delegated."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Response

from .....ontology.dialogue import LEAD_THREAD
from .....ontology.runs import Step
from .....store.managed import Missing
from ...context import Stored
from ...streams.routes import EventStream
from ..paging import Page, Paging, page_of
from .context import TAGS, SeenSession, SessionCalls, SessionRun, Status
from .history import EventPaging, page_of_events
from .projection import Projection
from .streaming import Streaming
from .views import delegates_of, thread_status, thread_view

router = APIRouter(prefix="/sessions/{session_id}/threads", tags=TAGS)


async def _step(thread_id: str, run: SessionRun, calls: SessionCalls) -> Step | None:
    """None for the lead's thread."""
    for step in (None, *delegates_of(run)):
        if calls.thread_id(step.thread_id if step else LEAD_THREAD) == thread_id:
            return step
    raise Missing("thread", thread_id)


SeenStep = Annotated[Step | None, Depends(_step)]


async def _projection(session: SeenSession, calls: SessionCalls, step: SeenStep) -> Projection:
    return Projection(session.id, calls, step.thread_id if step else LEAD_THREAD)


Projected = Annotated[Projection, Depends(_projection)]


@router.get("")
async def list_session_threads(
    session: SeenSession,
    run: SessionRun,
    calls: SessionCalls,
    store: Stored,
    paging: Paging,
    statuses: Annotated[list[Status] | None, Query(alias="statuses[]")] = None,
) -> Page[dict[str, Any]]:
    cut = paging.of(
        [step for step in (None, *delegates_of(run)) if not statuses or thread_status(run, step) in statuses]
    )
    return page_of(cut, [await thread_view(store.log, session, calls, run, step) for step in cut.data])


@router.get("/{thread_id}")
async def get_session_thread(
    session: SeenSession, run: SessionRun, calls: SessionCalls, store: Stored, step: SeenStep
) -> dict[str, Any]:
    return await thread_view(store.log, session, calls, run, step)


@router.get("/{thread_id}/events", response_model=Page[dict[str, Any]])
async def list_thread_events(projection: Projected, store: Stored, place: EventPaging) -> Response:
    return await page_of_events(store.log, projection, place)


@router.get("/{thread_id}/stream", response_class=EventStream)
async def stream_thread_events(projection: Projected, step: SeenStep, streaming: Streaming) -> Response:
    return await streaming.response(projection, is_over=bool(step and step.finished_at))
