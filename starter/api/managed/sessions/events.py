"""The routes of a session's events."""

import operator
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, BackgroundTasks, Header, Query, Response
from pydantic import Field

from .....composition.managed.inputs import ClientEvent, derived_id, echo_of, sending_of
from .....composition.managed.wire import Wire
from .....ontology import events as ev
from .....ontology.dialogue import MOST_INPUTS
from .....ontology.errors import BadInput, Conflict
from .....store.database import Store
from ...context import Client, Stored
from ...streams.routes import EventStream
from ..paging import Created, Page
from . import retries
from .context import TAGS, SeenSession, SessionCalls
from .history import EventPaging, page_of_events
from .projection import Event, Projection
from .sending import Intake, deliver, receipt
from .streaming import Streaming

_HARMLESS_TWICE = ("user.tool_confirmation", "user.custom_tool_result", "user.interrupt")

router = APIRouter(prefix="/sessions/{session_id}/events", tags=TAGS)


class Sent(Wire):
    events: Annotated[list[ClientEvent], Field(min_length=1, max_length=MOST_INPUTS)]


class Accepted(Wire):
    data: list[dict[str, Any]]


async def _id_without_key(store: Store, session_id: str, sent: Sent, digest: str, *, is_retry: bool) -> str:
    """A retry of a request that was cut off takes its id, and so finishes it."""
    if is_retry and (earlier := await retries.twin(store, digest, session_id)):
        if not earlier.archived_at:
            return earlier.id
        if any(event.type not in _HARMLESS_TWICE for event in sent.events):
            raise retries.maybe_done(earlier)
    return await retries.note(store, session_id, digest)


@router.post("")
async def send_session_events(
    sent: Sent,
    session: SeenSession,
    calls: SessionCalls,
    store: Stored,
    client: Client,
    afterwards: BackgroundTasks,
    idempotency_key: Annotated[str | None, Header()] = None,
    retry_count: retries.RetryCount = 0,
) -> Accepted:
    """All are taken, or none. `processed_at` is null while they wait for a worker."""
    head = await store.log.head(session.id)
    if session.archived_at or not head or head.has_ended:
        ended = head and await store.runs.get(session.id)
        raise BadInput(f"The session {session.id} has terminated. {(ended and ended.error) or ''}".strip())
    digest = derived_id("body", sent.model_dump_json())
    if idempotency_key:
        signal_id = derived_id("key", idempotency_key)
    else:
        signal_id = await _id_without_key(store, session.id, sent, digest, is_retry=retry_count > 0)
    try:
        earlier = await receipt(store, session.id, signal_id)
        if earlier and isinstance(earlier.event, ev.ClientSent) and earlier.event.sending.digest != digest:
            raise BadInput("Idempotency-Key: it was used for other events.")
        ids = [derived_id("sevt", session.id, signal_id, index) for index in range(len(sent.events))]
        inputs = await Intake(store, session.id, calls).inputs(sent.events, ids)
        moment = datetime.now(UTC)
        if new := [one for one in inputs if one]:
            moment = await deliver(client, session.id, sending_of(signal_id, new, digest))
    except (BadInput, Conflict):
        if not idempotency_key:
            await retries.refused(store, signal_id)
        raise
    if not idempotency_key:
        afterwards.add_task(retries.answered, store, signal_id)
    echoes = [(one and one.echo) or echo_of(event, n) for one, event, n in zip(inputs, sent.events, ids, strict=True)]
    # The protocol gives an outcome a time even while it waits.
    times = [moment or (datetime.now(UTC) if "outcome_id" in echo else None) for echo in echoes]
    return Accepted(data=[echo | {"processed_at": time} for echo, time in zip(echoes, times, strict=True)])


@router.get("", response_model=Page[dict[str, Any]])
async def list_session_events(
    session: SeenSession,
    calls: SessionCalls,
    store: Stored,
    place: EventPaging,
    created: Created,
    order: Literal["asc", "desc"] = "asc",
    types: Annotated[list[str] | None, Query(alias="types[]")] = None,
) -> Response:
    limits = zip(
        (operator.gt, operator.ge, operator.lt, operator.le),
        (created.gt, created.gte, created.lt, created.lte),
        strict=True,
    )
    bounds = [(holds, bound) for holds, bound in limits if bound]

    def wanted(event: Event) -> bool:
        return (not types or event["type"] in types) and all(holds(event["processed_at"], at) for holds, at in bounds)

    return await page_of_events(
        store.log, Projection(session.id, calls), place, backwards=order == "desc", wanted=wanted
    )


@router.get("/stream", response_class=EventStream)
async def stream_session_events(session: SeenSession, calls: SessionCalls, streaming: Streaming) -> Response:
    """From now until the session terminates."""
    return await streaming.response(Projection(session.id, calls))
