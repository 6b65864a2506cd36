"""Carrying an earlier run's conversation into the threads of its follow-up."""

import itertools
import re

from ...ontology import events as ev
from ...ontology.content import ContentBlock, ImageBlock, as_blocks, text_of
from ...ontology.errors import LongshiftError
from ...ontology.imports import MAIN_THREAD
from ...ontology.runs import RunOptions
from ...store.database import Store
from ...store.log import Position, first, only
from ...store.transcript import SO_FAR, Exchange, Transcript
from ..brevity import may_take_time
from ..models.budget import BYTES_PER_TOKEN
from ..models.narration import clipped

_MOST_WINDOWS = 8  # A summariser is shown less than one, so more would only fill the log.
_MOST_IMAGE_BYTES = 20 * 2**20
_NO_RESULT = "The run ended before this call had a result."
_HANDOVER = (
    "That was an earlier session, whose tools and files may not be yours. Use only the tools that you have now, and "
    "look at a file before you rely on it. The conversation goes on:"
)


async def carried_over(store: Store, source: str, agent: ev.Agent) -> list[ev.Event]:
    """What goes between a thread's start and its task. The loop compacts it if the model cannot hold it."""
    may_take_time("read the earlier conversation")
    if not (earlier := await _conversation(store, source, agent.id)):
        return []
    window = agent.context_window * BYTES_PER_TOKEN
    # The new task follows a reply, so that roles alternate.
    exchanges = earlier.exchanges or [Exchange(0, {})]
    kept = _latest(exchanges, window * _MOST_WINDOWS)
    opening = clipped(earlier.opening, window // 3) or "The start of this conversation is not known."
    if left_out := len(exchanges) - len(kept):
        opening += f"\n\n[The next {left_out:,} replies are left out.]"
    kept[-1].follow_ups.append(_HANDOVER)
    numbers = itertools.count(1)
    return [
        ev.ConversationCarried(run=source, opening=opening),
        *(_carried(exchange, [f"p{next(numbers):08}" for _ in exchange.calls]) for exchange in kept),
    ]


async def _conversation(store: Store, run: str | None, agent: str) -> Transcript | None:
    """The same agent's last thread, or else the run's last. A run that began none passes on what it was given."""
    while run:
        row, _ = await store.runs.row(run) or (None, None)
        if not row:
            raise LongshiftError(f"Run {run} was deleted, so its conversation cannot be continued.")
        if row.imported:
            return await _of_import(store, run)
        if steps := [step for step in await store.runs.steps(run) if step.parent_thread_id is None]:
            step = next((step for step in reversed(steps) if step.agent_id == agent), steps[-1])
            transcript = await _begun(store, run, step.thread_id)
            async for item in store.log.read(run, thread=step.thread_id):
                transcript.apply(item)
            return transcript
        run = RunOptions.model_validate(row.options or {}).follow_up
    return None


async def _begun(store: Store, run: str, thread: str) -> Transcript:
    start = only(await store.log.at(Position(run, thread, "begin")), ev.ThreadStarted)
    return Transcript(thread, 0, start, start.agent.context_window)


async def _of_import(store: Store, run: str) -> Transcript:
    """As the other runtime would have it: the newest summary, in place of all before the first entry that it keeps."""
    transcript = await _begun(store, run, MAIN_THREAD)
    newest = await store.reports.events(
        run, 1, thread=MAIN_THREAD, types=["agent.thread_context_compacted"], newest_first=True
    )
    if compacted := first([item.event for item in newest], ev.ContextCompacted):
        transcript.task = f"{SO_FAR}\n\n{compacted.summary}"
    async for item in store.log.read(run, thread=MAIN_THREAD, after=compacted.first_kept_seq - 1 if compacted else 0):
        if isinstance(event := item.event, ev.UserMessage | ev.SystemMessage):
            transcript.hear(_in_words(event.content))
        elif not isinstance(event, ev.ContextCompacted):
            transcript.apply(item)
    return transcript


def _in_words(content: list[ContentBlock]) -> str:
    return text_of(content) + "".join("\n[An image is left out.]" for b in content if isinstance(b, ImageBlock))


def _latest(exchanges: list[Exchange], room: int) -> list[Exchange]:
    kept, images = [], _MOST_IMAGE_BYTES
    for exchange in reversed(exchanges):
        room, images = room - exchange.size, images - exchange.image_bytes
        if kept and min(room, images) < 0:
            break
        kept.append(exchange)
    return kept[::-1]


def _carried(exchange: Exchange, ids: list[str]) -> ev.ExchangeCarried:
    """Calls get ids that the new thread will not use, and names that any server accepts."""
    calls, results = [], []
    for id, call in zip(ids, exchange.calls, strict=True):
        name = re.sub(r"[^\w-]", "_", call.name, flags=re.ASCII)[:64] or "tool"
        calls.append(ev.ToolUse(tool_use_id=id, name=name, input=call.input))
        result = exchange.results.get(call.tool_use_id)
        content = result.content if result else as_blocks(_NO_RESULT)
        results.append(ev.ToolResult(tool_use_id=id, content=content, is_error=not result or result.is_error))
    return ev.ExchangeCarried(text=exchange.text, calls=calls, results=results, follow_ups=exchange.follow_ups)
