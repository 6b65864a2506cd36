"""The routes of the streams."""

import time
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from typing import Annotated, Any

from ag_ui import core as ag
from fastapi import APIRouter, Depends, Header, HTTPException, Query, Request, Response
from fastapi.responses import StreamingResponse

from ....ontology.errors import BadInput, NotFound
from ....ontology.operators import APPROVE, DENY, YES_OR_NO, Question, meaning
from ....ontology.saved import Token
from ....store.database import OUTAGES, Store
from ....store.tokens import OWNER, digest_of
from ..context import CHANGES_NOTHING, Client, SeenRun, Stored, Who, require_writer
from ..guard import secret_in
from .agui import AgUiPlace, Exchange
from .cursor import END, Cursor
from .following import Followers, Place
from .messages import Thought
from .raw_log import LogPlace

_MOST_READERS = 1000
_CHECK_SECONDS = 4  # Less than a follower's pulse, so that every pulse is used.
_DECLINED = "The operator declined to answer. Use your own judgement, and say what you assumed."


class EventStream(StreamingResponse):
    media_type = "text/event-stream"


router = APIRouter(prefix="/api/runs/{run_id}", tags=["Streams"], default_response_class=EventStream)


class RunReading:
    """One request's stream of a run."""

    def __init__(self, request: Request, run: str, store: Store, who: Token) -> None:
        self._followers: Followers = request.app.state.followers
        self._store, self.run = store, run
        self._revocable = None if who is OWNER else digest_of(secret_in(request))
        if self._followers.readers >= _MOST_READERS:
            raise HTTPException(503, f"This server has {_MOST_READERS:,} streams open.", {"Retry-After": "5"})

    async def last_seq(self) -> int:
        return head.seq if (head := await self._store.log.head(self.run)) else 0

    async def require_reached(self, seq: int) -> None:
        if seq and seq > await self.last_seq():
            raise BadInput(f"The log of run {self.run} has not reached event {seq}.")

    def response(self, place: Place) -> EventStream:
        return EventStream(self._frames(place), headers={"X-Accel-Buffering": "no"})

    async def _frames(self, place: Place) -> AsyncIterator[bytes]:
        checked_at = time.monotonic()
        async with aclosing(self._followers.read(self._store, self.run, place)) as chunks:
            async for chunk in chunks:
                if time.monotonic() - checked_at >= _CHECK_SECONDS:
                    if await self._is_revoked():
                        return
                    checked_at, chunk = time.monotonic(), chunk or b": still here\n\n"
                if chunk:
                    yield chunk

    async def _is_revoked(self) -> bool:
        with suppress(*OUTAGES):
            return bool(self._revocable) and not await self._store.tokens.find(self._revocable)
        return False


async def _reading(request: Request, run: SeenRun, store: Stored, who: Who) -> RunReading:
    return RunReading(request, run.id, store, who)


Reading = Annotated[RunReading, Depends(_reading)]


@router.get("/events/stream")
async def stream_events(
    reading: Reading,
    after: Annotated[int, Query(ge=0)] = 0,
    last_event_id: Annotated[int | None, Header(ge=0)] = None,
) -> Response:
    """The log as `logged` events, replies being written as `live` events, and `end` when the run has ended."""
    await reading.require_reached(seq := after if last_event_id is None else last_event_id)
    return reading.response(LogPlace(seq))


@router.get("/stream", responses={204: {"description": "Last-Event-ID is the stream's last frame"}})
async def stream_run(reading: Reading, last_event_id: Annotated[str, Header(max_length=8192)] = "") -> Response:
    """The run as AG-UI, from its start or from Last-Event-ID, until it ends."""
    if last_event_id == END:
        return Response(status_code=204)  # This stops an EventSource from coming back.
    cursor = Cursor.parse(last_event_id or "0")
    await reading.require_reached(cursor.seq)
    return reading.response(AgUiPlace(cursor))


@router.post("/stream", openapi_extra=CHANGES_NOTHING)
async def run_agent(given: ag.RunAgentInput, reading: Reading, client: Client, store: Stored, who: Who) -> Response:
    """One AG-UI run, which lasts until the run ends or waits for a person. `resume` answers its questions."""
    if given.resume:
        require_writer(who)
    answers = {entry.interrupt_id: await _answer_in(entry, store, reading.run) for entry in given.resume or ()}
    has_watched = bool(answers) or any(message.role in ("assistant", "reasoning") for message in given.messages)
    seq = await reading.last_seq()
    for question, text in answers.items():
        if text:
            await client.answer(question, text)
    thoughts = tuple(Thought(held.id, held.subagent_run_id) for held in given.messages if held.role == "reasoning")
    return reading.response(Exchange(given.thread_id, given.run_id, seq, has_watched, frozenset(answers), thoughts))


async def _answer_in(entry: ag.ResumeEntry, store: Store, run: str) -> str | None:
    """None if the question has been closed, and the client only lets go of it."""
    question = await store.runs.question(entry.interrupt_id)
    if not question or question.run_id != run:
        raise NotFound(f"This run has no question {entry.interrupt_id!r}.")
    if entry.status == "cancelled":
        return None if question.closed_at else DENY if question.kind in YES_OR_NO else _DECLINED
    return _text_of(entry.payload, question)


def _text_of(payload: Any, question: Question) -> str:
    if isinstance(payload, dict):
        payload = next((payload[key] for key in ("text", "answer", "approved") if key in payload), None)
    is_yes_or_no = question.kind in YES_OR_NO
    text = (APPROVE if payload else DENY) if is_yes_or_no and isinstance(payload, bool) else payload
    if not (isinstance(text, str) and meaning(question.kind, text)):
        raise BadInput(f"The payload for {question.id} must be {'true or false' if is_yes_or_no else 'some text'}.")
    return text
