"""A session's events as they happen. The protocol has no way to resume, so a stream begins at the present."""

from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Annotated, Literal

from fastapi import Depends, Query, Request
from pydantic_core import to_json

from .....ontology.dialogue import LEAD_THREAD
from .....store.live import Draft, Part, Version
from ...context import Stored, Who
from ...streams.following import Advance, Follower, Moment, frame
from ...streams.routes import EventStream, RunReading
from .projection import Event, Projection

DELETED = "session.deleted"


def _frames(events: Iterable[Event]) -> bytes:
    return b"".join(frame(to_json(event), event=event["type"]) for event in events)


@dataclass(frozen=True)
class _Place:
    projection: Projection = field(compare=False)
    thread: str
    deltas: frozenset[str]
    seq: int
    # The reply that is being previewed, and how much of it has been sent.
    version: Version | None = None
    has_thought: bool = False
    length: int = 0

    async def advance(self, follower: Follower, moment: Moment) -> Advance:
        events, place = list[Event](), self
        for batch in await follower.page(self.seq, moment.seq):
            events += await self.projection.of(batch)
            place = replace(place, seq=batch[-1].seq)
        kinds = [event["type"] for event in events]
        if DELETED in kinds:
            return Advance(_frames(events[: kinds.index(DELETED) + 1]), None)
        if place.seq < moment.seq:
            return Advance(_frames(events), place, is_behind=True)
        thread_ended = self.thread != LEAD_THREAD and "session.thread_status_terminated" in kinds
        for draft in moment.drafts if self.deltas and place.seq == moment.seq else ():
            if draft.thread == self.thread:
                previews, place = place._previewing(draft)
                events += previews
        return Advance(_frames(events), None if moment.has_ended or thread_ended else place)

    def _previewing(self, draft: Draft) -> tuple[list[Event], "_Place"]:
        is_new = self.version is None or draft.version.request != self.version.request
        place = replace(self, version=draft.version, has_thought=False, length=0) if is_new else self
        if draft.version != place.version and place.length:  # A second try cannot take back what the first showed.
            return [], place
        thinks, text = bool(draft.parts.get(Part("thinking"))), draft.parts.get(Part("text"), "")
        events = list(place._deltas(draft.position, thinks, text))
        return events, replace(place, version=draft.version, has_thought=place.has_thought or thinks, length=len(text))

    def _deltas(self, position: str, thinks: bool, text: str) -> Iterator[Event]:
        def start(kind: str) -> Event:
            return {"type": "event_start", "event": {"type": kind, "id": self.projection.id_of(position, kind)}}

        if "agent.thinking" in self.deltas and thinks and not self.has_thought:
            yield start("agent.thinking")
        if "agent.message" in self.deltas and (new := text[self.length :]):
            yield from [start("agent.message")] * (not self.length)
            delta = {"type": "content_delta", "index": 0, "content": {"type": "text", "text": new}}
            yield {"type": "event_delta", "event_id": self.projection.id_of(position, "agent.message"), "delta": delta}


class Streamer:
    def __init__(
        self,
        request: Request,
        store: Stored,
        who: Who,
        deltas: Annotated[
            list[Literal["agent.message", "agent.thinking"]] | None, Query(alias="event_deltas[]")
        ] = None,
    ) -> None:
        self._request, self._store, self._who, self._deltas = request, store, who, frozenset(deltas or ())

    async def response(self, projection: Projection, *, is_over: bool = False) -> EventStream:
        if is_over:
            return EventStream([])
        reading = RunReading(self._request, projection.session_id, self._store, self._who)
        response = reading.response(_Place(projection, projection.thread, self._deltas, await reading.last_seq()))
        response.body_iterator = self._until_deleted(projection, response.body_iterator)  # pyright: ignore
        return response

    async def _until_deleted(self, projection: Projection, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        """The log can be gone before its last events were read."""
        last = b""
        async for last in chunks:
            yield last
        if f"event: {DELETED}\n".encode() not in last and not await self._store.log.head(projection.session_id):
            yield _frames([{"type": DELETED, "id": projection.id_of("", DELETED), "processed_at": datetime.now(UTC)}])


Streaming = Annotated[Streamer, Depends()]
