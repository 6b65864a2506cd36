"""Following a run for any number of readers at the cost of one.

A `Follower` polls the head of the log, collects the drafts, and publishes both as a `Moment`. A reader is only a
`Place`: an immutable note of what it has been sent. Readers at equal places share one read of the log and one
encoding of what comes next, and those who keep up are all at the same place. Nothing is queued for a slow reader.
"""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, AsyncIterator, Hashable
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from ....ontology.events import Logged
from ....store.database import OUTAGES, Store
from ....store.live import Draft, Watch
from ....store.log import by_position

PULSE_SECONDS = 5
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.05, 0.5
_PAUSE_PER_READER = 0.003  # Writing to each socket is the one cost that is not shared, so a crowd gets fewer writes.
_EVENTS_AT_ONCE = 400

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Moment:
    """A run at one instant. No reply that the log holds up to `seq` is among the drafts."""

    seq: int = 0
    has_ended: bool = False
    drafts: tuple[Draft, ...] = ()
    passed: asyncio.Event = field(default_factory=asyncio.Event)


class Advance(NamedTuple):
    frames: bytes
    place: "Place | None"  # None once there is nothing more to come.
    is_behind: bool = False


class Place(Hashable, Protocol):
    async def advance(self, follower: "Follower", moment: Moment) -> Advance: ...


def frame(data: bytes, *, event: str | None = None, id: object = None) -> bytes:
    """A server-sent event of one line of JSON."""
    if not data.isascii():  # Some clients take these for line ends.
        for character in "\x85\u2028\u2029":
            data = data.replace(character.encode(), b"\\u%04x" % ord(character))
    head = f"event: {event}\n" * (event is not None) + f"id: {id}\n" * (id is not None)
    return b"%sdata: %s\n\n" % (head.encode(), data)


class Follower:
    def __init__(self, store: Store, run: str) -> None:
        self._store, self.run = store, run
        self.readers = 0
        self._moment = Moment()
        self._is_urgent = asyncio.Event()
        self._advancing: dict[tuple[Place, Moment], asyncio.Task[Advance]] = {}
        self._polling = asyncio.create_task(self._poll())
        self._polling.add_done_callback(self._on_stop)

    @property
    def has_stopped(self) -> bool:
        return self._polling.done() or bool(self._polling.cancelling())

    def stop(self) -> None:
        self._polling.cancel()

    async def frames(self, place: Place | None) -> AsyncIterator[bytes]:
        """All from a place on. There is something, if only an empty chunk, every `PULSE_SECONDS`."""
        self._is_urgent.set()
        while place and not self.has_stopped:
            moment = self._moment
            try:
                frames, place, is_behind = await self.advance(place, moment)
            except OUTAGES:
                frames, is_behind = b"", False
            yield frames
            if place and not is_behind:
                await moment.passed.wait()

    async def batches(self, after: int, until: int) -> AsyncGenerator[list[Logged]]:
        """The events in between, in the groups that they were appended in."""
        if after < until:
            async for batch in by_position(self._store.log.read(self.run, after=after, until=until)):
                yield batch

    async def page(self, after: int, until: int) -> list[list[Logged]]:
        page = []
        async with aclosing(self.batches(after, until)) as batches:
            async for batch in batches:
                page.append(batch)
                if batch[-1].seq >= after + _EVENTS_AT_ONCE:
                    break
        return page

    async def advance(self, place: Place, moment: Moment) -> Advance:
        """Done once for all who ask at the same time."""

        def forget(task: asyncio.Task[Advance]) -> None:
            del self._advancing[place, moment]
            if not task.cancelled():
                task.exception()  # Its readers may all have left.

        if not (task := self._advancing.get((place, moment))):
            task = self._advancing[place, moment] = asyncio.create_task(place.advance(self, moment))
            task.add_done_callback(forget)
        return await asyncio.shield(task)

    async def _poll(self) -> None:
        async with self._store.live.watching(self.run, lambda _: self._is_urgent.set()) as watch:
            changed_at = published_at = time.monotonic()
            while True:
                self._is_urgent.clear()
                last = self._moment
                try:
                    if not (now := await self._look(watch)):
                        return  # The run was deleted.
                    is_news = (now.seq, now.has_ended, now.drafts) != (last.seq, last.has_ended, last.drafts)
                except OUTAGES:
                    now, is_news = Moment(last.seq, last.has_ended, last.drafts), False
                if is_news or time.monotonic() - published_at >= PULSE_SECONDS:
                    self._moment, published_at = now, time.monotonic()
                    changed_at = published_at if is_news else changed_at
                    last.passed.set()
                await asyncio.sleep(_SHORTEST_PAUSE + min(self.readers * _PAUSE_PER_READER, 1))
                with suppress(TimeoutError):  # The longer nothing has happened, the less often it looks.
                    async with asyncio.timeout(min((time.monotonic() - changed_at) / 20, _LONGEST_PAUSE)):
                        await self._is_urgent.wait()

    async def _look(self, watch: Watch) -> Moment | None:
        # Drafts are taken first, so that the head includes all that was logged before they began.
        drafts = {draft.thread: (draft, {draft.position, f"{draft.thread}/finish"}) for draft in watch.drafts.values()}
        head = await self._store.log.head(self.run, (end for _, ends in drafts.values() for end in ends))
        if head is None:
            return None
        for thread, (draft, ends) in list(drafts.items()):
            if head.has_ended or not ends.isdisjoint(head.filled):
                del drafts[thread]
                if watch.drafts[thread].version == draft.version:
                    del watch.drafts[thread]
        return Moment(head.seq, head.has_ended, tuple(draft for draft, _ in drafts.values()))

    def _on_stop(self, polling: asyncio.Task[None]) -> None:
        self._moment.passed.set()
        if not polling.cancelled() and (error := polling.exception()):
            logger.error("Stopped following run %s", self.run, exc_info=error)


class Followers:
    """A process's followers. Each lasts for as long as it has readers."""

    def __init__(self) -> None:
        self._by_run: dict[str, Follower] = {}
        self._is_closed = False

    @property
    def readers(self) -> int:
        return sum(follower.readers for follower in self._by_run.values())

    async def read(self, store: Store, run: str, place: Place) -> AsyncGenerator[bytes]:
        if self._is_closed:
            return
        if not (follower := self._by_run.get(run)) or follower.has_stopped:
            follower = self._by_run[run] = Follower(store, run)
        follower.readers += 1
        try:
            async for frames in follower.frames(place):
                yield frames
        finally:
            follower.readers -= 1
            if not follower.readers:
                follower.stop()
                if self._by_run.get(run) is follower:
                    del self._by_run[run]

    def close(self) -> None:
        """End every stream, so that the server need not wait for them. Their readers come back to the next one."""
        self._is_closed = True
        for follower in self._by_run.values():
            follower.stop()
