"""Showing watchers a reply while it is written, as nearly as possible in the form that will be logged."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Self

from pydantic_core import from_json

from ...ontology.messages import Turn
from ...store.database import OUTAGES
from ...store.live import Fragment, LiveText, Part, Version
from .replies import MOST_CALLS, Reply, as_text, split_thinking, whole_characters

_EVERY_SECONDS = 0.1
_LONGEST_PART = 200_000  # Characters. The rest is seen when the reply is logged.
_THINK, _END_OF_THOUGHT, _CALL = "<think>", "</think>", "<tool_call>"


def _settled(text: str) -> str:
    """Without half a character whose other half is still to come."""
    return whole_characters(text[:_LONGEST_PART]).rstrip("\ufffd")


def _arguments(raw: str) -> str:
    """The start of the arguments as they will be spelled once parsed."""
    with suppress(ValueError):
        return as_text(from_json(_settled(raw), allow_partial="trailing-strings")).rstrip('"]}')
    return ""


def parts_of(reply: Reply) -> dict[Part, str]:
    thought, text = "", _settled(reply.text)
    if text.lstrip().startswith(_THINK):
        certain = text if _END_OF_THOUGHT in text else text[: -len(_END_OF_THOUGHT)]
        thought, text = split_thinking(certain, may_be_open=False)
    start = text.lstrip()[: len(_CALL)]
    parts = {Part("thinking"): _settled(reply.thinking) + thought}
    if start == _CALL:
        parts[Part("tool")] = text
    elif not (_THINK.startswith(start) or _CALL.startswith(start)):
        parts[Part("text")] = text
    for index, call in enumerate(reply.calls[:MOST_CALLS]):
        parts[Part("tool", index, _settled(call.name)[:64])] = _arguments(call.arguments)
    return parts


def _as_workings(reply: Reply) -> dict[Part, str]:
    return {Part("tool"): _settled(reply.thinking + reply.text)}


class Preview:
    """Publishes beside the request, which never waits for it. Silence costs nothing, a quick reply a timer."""

    def __init__(self, live: LiveText, turn: Turn, attempt: int) -> None:
        self._live, self._turn = live, turn
        self._version = Version(turn.n, attempt, 0)
        self._reply, self._parts_of = Reply(), parts_of
        self._sent: dict[Part, str] = {}
        self._wanted_since: float | None = None
        self._has_grown = self._is_over = False
        self._timer: asyncio.TimerHandle | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._timer:
            self._timer.cancel()
        self._is_over = True  # Cancelling the task in mid-query would cost a connection.

    async def of_reply(self, reply: Reply) -> None:
        self._take(reply, parts_of)

    async def of_workings(self, reply: Reply) -> None:
        """For an answer that is not logged as it stands, but made into a call."""
        self._take(reply, _as_workings)

    def _take(self, reply: Reply, parts: Callable[[Reply], dict[Part, str]]) -> None:
        if reply is not self._reply:
            self._reply, self._parts_of, self._sent = reply, parts, {}
            self._version = self._version._replace(asking=self._version.asking + 1)
        self._has_grown = True
        self._timer = self._timer or asyncio.get_running_loop().call_later(_EVERY_SECONDS, self._begin)

    def _begin(self) -> None:
        self._publishing = asyncio.create_task(self._keep_publishing())

    async def _keep_publishing(self) -> None:
        while not self._is_over:
            with suppress(*OUTAGES):
                await self._publish()
            await asyncio.sleep(_EVERY_SECONDS)

    async def _publish(self) -> None:
        if (since := await self._live.wanted_since(self._turn.run)) != self._wanted_since:
            self._wanted_since, self._sent, self._has_grown = since, {}, True
        if since is None or not self._has_grown:
            return
        self._has_grown, fragments = False, []
        for part, text in self._parts_of(self._reply).items():
            if text.startswith(sent := self._sent.get(part, "")):
                self._sent[part], place = text, {"thread": self._turn.thread, "version": self._version, "part": part}
                fragments.append(Fragment(**place, offset=len(sent), text=text[len(sent) :]))
        await self._live.publish(self._turn.run, fragments)
