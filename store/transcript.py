"""A thread's conversation, projected from its events."""

import asyncio
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import starmap
from typing import Any

from cachetools import LRUCache

from ..ontology import events as ev
from ..ontology.content import ImageBlock, as_blocks, text_of
from ..ontology.messages import Stop
from .log import EventLog

SO_FAR = "# The conversation so far"
_CACHED_THREADS = 1000
_IMAGE_SIZE = 6000  # An image costs about as many tokens as this much text.
_INTERRUPTED = "[The user interrupted here. Leave what they asked for above, unless they ask for it again.]"
_LEFT_OUT = "\n[The middle of this is left out, because it does not fit your context window.]\n"


def _steer(steer_id: str, text: str) -> str:
    return text if steer_id.startswith(ev.FROM_THE_ENGINE) else f"The operator says: {text}"


def _within(size: int, text: str) -> str:
    if len(whole := text.encode()) <= size + len(_LEFT_OUT):
        return text
    return whole[: size // 2].decode(errors="ignore") + _LEFT_OUT + whole[-size // 2 :].decode(errors="ignore")


@dataclass
class Exchange:
    """One reply with all that answered it. Compaction keeps or drops it whole."""

    seq: int
    provider_state: dict[str, list[dict[str, Any]]]
    text: str = ""
    calls: list[ev.ToolUse] = field(default_factory=list)
    results: dict[str, ev.ToolResult] = field(default_factory=dict)
    follow_ups: list[str] = field(default_factory=list)
    size: int = 0
    image_bytes: int = 0
    is_carried: bool = False  # From an earlier run's conversation.
    encoded: dict[tuple[str, bool], bytes] = field(default_factory=dict)  # By wire format, so each is encoded once.
    said_by: tuple[str, str] | None = None  # A slot and a model.

    def as_sent_to(self, agent: ev.Agent) -> "Exchange":
        """Reasoning items are signed or encrypted for the model that made them, and any other refuses them."""
        is_foreign = self.provider_state and self.said_by != (agent.slot, agent.model)
        return replace(self, provider_state={}, encoded={}) if is_foreign else self


@dataclass
class Transcript:
    thread: str
    first_seq: int
    start: ev.ThreadStarted
    window: int
    task: str = ""
    asked: list[str] = field(default_factory=list)  # A conversation's latest messages.
    opening_size: int = 0
    summary: str = ""
    exchanges: list[Exchange] = field(default_factory=list)
    exchanges_size: int = 0
    just_compacted: bool = False
    goes_on_after_summary: bool = False  # A turn ended with no exchange left for the next message to follow.
    counted: tuple[int, int] | None = None  # The server's last count of the prompt, and `exchanges_size` then.
    tool_calls: Counter[str] = field(default_factory=Counter)
    planned: bool = False
    last_request: int = 0  # The highest whose position is taken.
    steers: dict[str, str] = field(default_factory=dict)  # Those delivered, by id.
    steers_considered: int = 0  # Of the run's, some of which are for other agents.
    granted: set[str] = field(default_factory=set)
    seen: dict[str, str] = field(default_factory=dict)
    written: dict[str, str] = field(default_factory=dict)

    @property
    def agent(self) -> ev.Agent:
        return self.start.agent

    @property
    def own_exchanges(self) -> list[Exchange]:
        return [exchange for exchange in self.exchanges if not exchange.is_carried]

    @property
    def answer(self) -> str:
        """What the agent said last, through `reply` if it used it."""
        if not self.exchanges or self.exchanges[-1].is_carried:
            return ""
        last = self.exchanges[-1]
        replies = [call.input.get("message") for call in last.calls if call.name == "reply"]
        return next((message for message in reversed(replies) if isinstance(message, str) and message), last.text)

    @property
    def opening(self) -> str:
        """The first message: the task word for word, then what compaction has kept of the work since."""
        if self.exchanges and self.exchanges[0].is_carried:  # The task comes after those.
            return self.summary
        return f"{self.task}\n\n# Your work so far\n\n{self.summary}" if self.summary else self.task

    def apply(self, item: ev.Logged) -> None:
        if (request := item.position.removeprefix(f"{self.thread}/r")).isdigit():
            self.last_request = max(self.last_request, int(request))
        match event := item.event:
            case ev.UserMessage() | ev.SystemMessage():
                self.hear(text := text_of(event.content))
                if isinstance(event, ev.UserMessage):
                    self.asked = [*self.asked, text] if item.part else [text]
            case ev.SteerDelivered():
                self.steers[event.steer_id] = event.text
                self.hear(_steer(event.steer_id, event.text))
            case ev.PermissionDecided(allowed=True):
                self.granted.add(event.tool)
            case ev.ModelRequestEnd(purpose="turn"):
                if not event.model_usage.estimated_requests:
                    self.counted = event.model_usage.input_tokens, self.exchanges_size
                self.exchanges.append(Exchange(item.seq, event.provider_state, said_by=(event.slot, event.model)))
                self.just_compacted = False
            case ev.AgentMessage():
                text = text_of(event.content)
                self._grow(text).text = text
            case ev.ToolUse():
                self._grow(str(event.input)).calls.append(event)
                self.tool_calls[event.name] += 1
            case ev.ToolResult():
                self._count(event).results[event.tool_use_id] = event
                self.seen |= event.seen
            case ev.ConversationCarried():
                self.summary = event.opening  # Which a compaction then folds into its own.
            case ev.ExchangeCarried():
                self._carry(item.seq, event)
            case ev.HookRan():
                self._heed(event)
            case ev.ArtifactWritten():
                self.written[event.path] = event.digest
            case ev.PlanWritten(type="plan.created"):
                self.planned = True
            case ev.TurnEnded():
                self._end_turn(event.stop)
            case ev.ContextLimited():
                self.window = event.window
            case ev.ContextCompacted():
                self.exchanges = [e for e in self.exchanges if e.seq >= event.first_kept_seq]
                # What an operator said is never left to a summary.
                shown = [self.task, *(text for exchange in self.exchanges for text in exchange.follow_ups)]
                dropped = [text for text in starmap(_steer, self.steers.items()) if not any(text in s for s in shown)]
                asked = [text for text in self.asked if not any(text in s for s in shown)]
                dropped += [f"The user's latest message, which you are answering: {text}" for text in asked]
                heading = [SO_FAR] * any(exchange.is_carried for exchange in self.exchanges[:1])
                self.summary = "\n\n".join([*heading, event.summary, *dropped])
                self.exchanges_size = sum(exchange.size for exchange in self.exchanges)
                self.just_compacted, self.counted, self.goes_on_after_summary = True, None, False

    def _end_turn(self, stop: str | None) -> None:
        if stop == Stop.CONTEXT_OVERFLOW:
            self._cut_down()
        if self.summary and not self.exchanges and not self.goes_on_after_summary:
            self.goes_on_after_summary = True
            self.hear("# The conversation goes on")
        if stop == Stop.INTERRUPTED:
            self.hear(_INTERRUPTED)

    def _cut_down(self) -> None:
        """What is kept word for word has failed a turn, and would fail every later one."""
        size = self.window  # In bytes, so about a quarter of it.
        self.task, self.summary = _within(size, self.task), _within(size, self.summary)
        self.opening_size = len(self.agent.system_prompt.encode()) + len(self.task.encode())
        self.asked = [_within(size, text) for text in self.asked]
        for exchange in self.exchanges:
            shorter = [_within(size, text) for text in exchange.follow_ups]
            exchange.size -= len("".join(exchange.follow_ups).encode()) - len("".join(shorter).encode())
            exchange.follow_ups = shorter
            exchange.encoded.clear()
        self.exchanges_size, self.counted = sum(exchange.size for exchange in self.exchanges), None

    def _carry(self, seq: int, past: ev.ExchangeCarried) -> None:
        results = {result.tool_use_id: result for result in past.results}
        self.exchanges.append(Exchange(seq, {}, past.text, past.calls, results, [*past.follow_ups], is_carried=True))
        for text in (past.text, *past.follow_ups, *(str(call.input) for call in past.calls)):
            self._grow(text)
        for result in past.results:
            self._count(result)

    def _count(self, result: ev.ToolResult) -> Exchange:
        images = [len(block.data) for block in result.content if isinstance(block, ImageBlock)]
        self.exchanges[-1].image_bytes += sum(images)
        return self._grow(text_of(result.content), len(images))

    def hear(self, text: str) -> None:
        if self.goes_on_after_summary and not self.exchanges:
            self.summary += f"\n\n{text}"
            return
        is_task = not self.exchanges or self.exchanges[-1].is_carried
        if self.exchanges:
            self._grow("" if is_task else text).follow_ups.append(text)
        if is_task:
            self.task = "\n\n".join(filter(None, [self.task, text]))
            self.opening_size = len(self.agent.system_prompt.encode()) + len(self.task.encode())

    def _heed(self, hook: ev.HookRan) -> None:
        """The log keeps what was really sent and returned. The conversation goes on with what hooks made of it."""
        if hook.on == "before_compaction" and hook.decision == "deny":
            self.just_compacted = True
        elif hook.on == "before_tool" and hook.decision == "modify":
            latest = self._grow("")
            change = {"input": hook.replacement}
            latest.calls = [
                c.model_copy(update=change) if c.tool_use_id == hook.tool_use_id else c for c in latest.calls
            ]
        elif hook.on == "after_tool" and hook.decision != "allow" and hook.tool_use_id:
            withheld = hook.decision == "deny"
            text = f"The call ran, but its result is withheld. {hook.refusal}" if withheld else str(hook.replacement)
            result = (results := self._grow(text).results)[hook.tool_use_id]
            change = {"content": as_blocks(text), "is_error": result.is_error or withheld}
            results[hook.tool_use_id] = result.model_copy(update=change)

    def _grow(self, text: str, images: int = 0) -> Exchange:
        latest = self.exchanges[-1]
        added = len(text.encode()) + images * _IMAGE_SIZE + 40  # Roles, ids and the chat template's own marks.
        latest.size += added
        latest.encoded.clear()
        self.exchanges_size += added
        return latest


@dataclass
class _Tail:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    transcript: Transcript | None = None
    seq: int = 0


class Transcripts:
    """Keeps recent transcripts in memory, so that a turn reads only the events added since the last."""

    def __init__(self, log: EventLog) -> None:
        self._log = log
        self._tails: LRUCache[tuple[str, str], _Tail] = LRUCache(_CACHED_THREADS)

    async def load(self, run: str, thread: str, execution: str) -> Transcript:
        """`execution` tells the run from a deleted one that had the same id."""
        tail = self._tails.setdefault((execution, thread), _Tail())
        async with tail.lock:
            async for item in self._log.read(run, after=tail.seq, thread=thread):
                if isinstance(item.event, ev.ThreadStarted):
                    tail.transcript = Transcript(thread, item.seq, item.event, item.event.agent.context_window)
                elif tail.transcript:
                    tail.transcript.apply(item)
                tail.seq = item.seq
        if tail.transcript is None:
            raise LookupError(f"Run {run} has no thread {thread}.")
        return tail.transcript

    def forget(self, thread: str, execution: str) -> None:
        self._tails.pop((execution, thread), None)
