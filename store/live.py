"""Replies as they are written. Drafts pass from worker to watcher by NOTIFY: they are not stored, and may be lost.

Watchers keep saying that they watch, and workers send nothing for a run that has none. One that joins late or misses
a piece asks for the drafts from their start.
"""

import asyncio
import hashlib
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from typing import Literal, NamedTuple

from cachetools import TTLCache

from ..ontology.base import Frozen
from .notices import Notices

_WATCHERS = "longshift_watchers"
_ANNOUNCE_SECONDS = 3
_WATCHED_SECONDS = 8
_SHORTEST_PAUSE = 0.25
_PIECE = 1200  # Characters. JSON makes at most six bytes of each, and NOTIFY takes 8,000.

Kind = Literal["thinking", "text", "tool"]


class Version(NamedTuple):
    """Orders a thread's drafts. Within one version, each part only grows."""

    request: int
    attempt: int
    asking: int  # One attempt may ask its model several times.


class Part(NamedTuple):
    kind: Kind
    call: int = 0
    name: str = ""  # The tool's, if it is known.


class Draft(NamedTuple):
    thread: str
    version: Version
    parts: dict[Part, str]  # Never changed in place.

    @property
    def position(self) -> str:
        """Where the reply will be logged."""
        return f"{self.thread}/r{self.version.request}"


class Fragment(Frozen):
    thread: str
    version: Version
    part: Part
    offset: int
    text: str


def _channel(run: str) -> str:
    return f"longshift_{hashlib.sha256(run.encode()).hexdigest()[:32]}"


class Watch:
    """The newest draft of each of a run's threads, put together from fragments."""

    def __init__(self, on_change: Callable[[Draft], None]) -> None:
        self.drafts: dict[str, Draft] = {}
        self.has_gap = asyncio.Event()
        self._on_change = on_change

    def hear(self, payload: str | None) -> None:
        if payload is None:
            return self.has_gap.set()
        fragment = Fragment.model_validate_json(payload)
        known = self.drafts.get(fragment.thread)
        if known and fragment.version < known.version:  # From a stalled worker.
            return None
        parts = known.parts if known and known.version == fragment.version else {}
        text = parts.get(fragment.part, "")
        if fragment.offset > len(text):
            self.has_gap.set()
        elif new := fragment.text[len(text) - fragment.offset :]:
            draft = Draft(fragment.thread, fragment.version, parts | {fragment.part: text + new})
            self.drafts[draft.thread] = draft
            self._on_change(draft)
        return None


class LiveText:
    def __init__(self, notices: Notices, outages: tuple[type[Exception], ...]) -> None:
        self._notices, self._outages = notices, outages
        self._listening_since = 0.0
        self._wanted: TTLCache[str, float] = TTLCache(100_000, _WATCHED_SECONDS)

    async def wanted_since(self, run: str) -> float | None:
        """When a watcher last asked for the run's drafts from their start. None if nobody watches."""
        if await self._notices.listen(_WATCHERS, self._hear_watcher):
            self._listening_since = time.monotonic()
        too_soon_to_tell = time.monotonic() < self._listening_since + _WATCHED_SECONDS
        return self._wanted.get(_channel(run), self._listening_since if too_soon_to_tell else None)

    async def publish(self, run: str, fragments: Iterable[Fragment]) -> None:
        pieces = [
            whole.model_copy(update={"offset": whole.offset + start, "text": whole.text[start : start + _PIECE]})
            for whole in fragments
            for start in range(0, len(whole.text), _PIECE)
        ]
        if pieces:
            await self._notices.send(_channel(run), *(piece.model_dump_json() for piece in pieces))

    @asynccontextmanager
    async def watching(self, run: str, on_change: Callable[[Draft], None]) -> AsyncIterator[Watch]:
        """Lasts through any restart of the database."""
        watch = Watch(on_change)

        async def announce() -> None:
            channel = _channel(run)
            while True:
                with suppress(*self._outages):
                    anew = await self._notices.listen(channel, watch.hear) or watch.has_gap.is_set()
                    await self._notices.send(_WATCHERS, channel + " anew" * anew)
                    watch.has_gap.clear()
                await asyncio.sleep(_SHORTEST_PAUSE)
                with suppress(TimeoutError):
                    await asyncio.wait_for(watch.has_gap.wait(), _ANNOUNCE_SECONDS)

        announcing = asyncio.create_task(announce())
        try:
            yield watch
        finally:
            announcing.cancel()
            with suppress(*self._outages):
                await self._notices.stop(_channel(run), watch.hear)

    def _hear_watcher(self, payload: str | None) -> None:
        if payload:
            channel, _, anew = payload.partition(" ")
            self._wanted[channel] = time.monotonic() if anew else self._wanted.get(channel, self._listening_since)
