"""The activities that make model requests. Each records its reply, and returns only what happens next."""

import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from functools import lru_cache
from typing import Literal

from temporalio import activity
from temporalio.exceptions import ApplicationError

from ...ontology import events as ev
from ...ontology.content import ThinkingBlock, as_blocks
from ...ontology.errors import LongshiftError
from ...ontology.messages import Turn, TurnResult
from ...settings import DEFAULT_SLOT
from ...store.database import OUTAGES
from ...store.log import first
from ...store.transcript import Transcript
from ..services import PinnedRun, Services
from ..tools.catalog import TOOLS
from ..tools.dispatch import describe
from .budget import BYTES_PER_TOKEN, Budget
from .compaction import summarise
from .constrained import constrained_turn
from .endpoint import Endpoint, Endpoints, Watcher
from .failures import NoNativeTools, Outage, Overflow
from .replies import Reply, calls_in_text, tool_uses
from .slots import Slots
from .wire import Prompt

_EMPTY = "Your reply was empty. Call a tool, or give your answer."
_CUT_OFF = "Your reply hit its length limit. Think less and answer more briefly; put long text in files, in pieces."
_FIRST_CONTACT_SECONDS = 30
_LONGEST_PAUSE = 10
_SMALLEST_GUESSED_WINDOW = 2048
_PUBLISH_EVERY = 0.25


@lru_cache(maxsize=256)
def _tool_bytes(names: tuple[str, ...]) -> int:
    return sum(len(TOOLS[name].description) + len(str(TOOLS[name].schema)) + 60 for name in names)


def _budget(transcript: Transcript, endpoint: Endpoint) -> Budget:
    window = min(transcript.window, endpoint.window or transcript.window)
    return Budget(transcript, window, _tool_bytes(tuple(transcript.agent.tools)))


def _span(
    agent: ev.Agent, reply: Reply, purpose: Literal["turn", "compaction", "discarded"], started: float
) -> ev.ModelRequestEnd:
    return ev.ModelRequestEnd(
        model=agent.model,
        slot=agent.slot,
        purpose=purpose,
        model_usage=reply.usage,
        finish_reason=reply.finish_reason,
        duration_ms=round((time.monotonic() - started) * 1000),
        provider_state=reply.provider_state,
    )


def _what_was_said(reply: Reply, request: int) -> list[ev.Event]:
    if not reply.calls and (written_out := calls_in_text(reply.text)):
        reply.calls, reply.text = written_out, ""
    events: list[ev.Event] = []
    if reply.thinking:
        events.append(ev.AgentThinking(content=[ThinkingBlock(thinking=reply.thinking)]))
    if reply.text.strip():
        events.append(ev.AgentMessage(content=as_blocks(reply.text)))
    if not reply.calls and (reply.cut_off or not reply.text.strip()):
        events.append(ev.SystemMessage(content=as_blocks(_CUT_OFF if reply.cut_off else _EMPTY)))
    return [*events, *tool_uses(reply, request)]


def _what_happens_next(recorded: Sequence[ev.Event], agent: ev.Agent) -> TurnResult:
    if calls := [describe(event, agent) for event in recorded if isinstance(event, ev.ToolUse)]:
        return TurnResult(kind="calls", calls=calls)
    if (limited := first(recorded, ev.ContextLimited)) and limited.overflowed:
        return TurnResult(kind="overflow")
    return TurnResult(kind="empty" if first(recorded, ev.SystemMessage) else "answer")


class ModelActivities:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._endpoints = Endpoints(services.settings)
        self._unseal = lru_cache(maxsize=1000)(services.store.sealer.unseal)

    @activity.defn(name="ModelTurn")
    async def turn(self, turn: Turn) -> TurnResult:
        run = await self._services.run(turn.run)
        transcript = await self._services.transcript(run, turn.thread)
        position = run.at(f"r{turn.n}", turn.thread)
        if not (recorded := await self._services.log.at(position)):
            async with self._endpoint(run, turn, transcript.agent) as endpoint:
                budget = _budget(transcript, endpoint)
                if budget.is_full:
                    return TurnResult(kind="full")
                events = await self._take_turn(turn, endpoint, budget)
            recorded = await self._services.log.append(position, *events)
        return _what_happens_next(recorded, transcript.agent)

    @activity.defn(name="Compact")
    async def compact(self, turn: Turn) -> None:
        run = await self._services.run(turn.run)
        transcript = await self._services.transcript(run, turn.thread)
        position = run.at(f"r{turn.n}", turn.thread)
        if not transcript.exchanges or await self._services.log.at(position):
            return
        started = time.monotonic()
        async with self._endpoint(run, turn, transcript.agent) as endpoint:
            compacted, reply = await summarise(endpoint, _budget(transcript, endpoint))
        spans = [_span(transcript.agent, reply, "compaction", started)] if reply else []
        await self._services.log.append(position, *spans, compacted)

    async def _take_turn(self, turn: Turn, endpoint: Endpoint, budget: Budget) -> list[ev.Event]:
        started, transcript = time.monotonic(), budget.transcript
        try:
            reply = await self._ask(endpoint, budget, self._watcher(turn))
        except Overflow as overflow:
            guess = max(budget.prompt_tokens * 3 // 4, _SMALLEST_GUESSED_WINDOW)
            window = overflow.window if overflow.window and overflow.window < budget.window else guess
            wasted = overflow.spent and _span(transcript.agent, Reply(usage=overflow.spent), "discarded", started)
            return [*filter(None, [wasted]), ev.ContextLimited(window=min(window, budget.window), overflowed=True)]
        if endpoint.discovered.kind in ("ollama", "lmstudio") and not endpoint.discovered.window and turn.n == 1:
            self._endpoints.ask_again_next_time(endpoint)  # These tell their window only once the model is loaded.
        narrowed = [ev.ContextLimited(window=budget.window, overflowed=False)] * (budget.window < transcript.window)
        return [*narrowed, _span(transcript.agent, reply, "turn", started), *_what_was_said(reply, turn.n)]

    async def _ask(self, endpoint: Endpoint, budget: Budget, watch: Watcher) -> Reply:
        transcript, agent = budget.transcript, budget.transcript.agent
        tools = [TOOLS[name] for name in agent.tools]
        if endpoint.native_tools:
            prompt = Prompt(agent.system_prompt, transcript.opening, budget.output_tokens, transcript.exchanges, tools)
            try:
                return await endpoint.ask(prompt, watch)
            except NoNativeTools:
                endpoint.discovered.native_tools = False
        return await constrained_turn(endpoint, transcript, tools, budget.output_tokens, watch)

    def _watcher(self, turn: Turn) -> Watcher:
        last_published = time.monotonic()

        async def publish(reply: Reply) -> None:
            nonlocal last_published
            if time.monotonic() - last_published >= _PUBLISH_EVERY:
                last_published = time.monotonic()
                text = reply.thinking + reply.text + "".join(call.arguments for call in reply.calls)
                with suppress(*OUTAGES):
                    await self._services.store.live.publish(turn.run, turn.thread, len(text) // BYTES_PER_TOKEN, text)

        return publish

    @asynccontextmanager
    async def _endpoint(self, run: PinnedRun, turn: Turn, agent: ev.Agent) -> AsyncIterator[Endpoint]:
        """The agent's endpoint, with its failures turned into a durable wait or a named end."""
        # Read on every turn, because `resume` may have replaced the key.
        sealed = await self._services.store.runs.sealed_slot(run.id) if agent.slot == DEFAULT_SLOT else None
        slot = Slots(self._services.settings, self._unseal(sealed) if sealed else None).get(agent.slot)
        endpoint = await self._endpoints.open(slot, agent)
        try:
            yield endpoint
        except LongshiftError as error:
            raise LongshiftError(f"{endpoint} {error}") from None
        except Outage as outage:
            self._endpoints.ask_again_next_time(endpoint)
            raise await self._wait_or_give_up(run, turn, f"{endpoint} {outage}".rstrip("."), outage) from None

    async def _wait_or_give_up(self, run: PinnedRun, turn: Turn, cause: str, outage: Outage) -> Exception:
        # Patience is counted in tries, so that time spent with the worker down does not use it up.
        attempt, patience = activity.info().attempt, self._services.settings.model_outage_seconds
        pauses = [min(0.25 * 2 ** min(number, 10), _LONGEST_PAUSE) for number in range(1, attempt + 1)]
        waited, pause = sum(pauses[:-1]), outage.retry_after or pauses[-1]
        if waited >= patience:
            return LongshiftError(f"{cause}. Gave up after {patience} s; model_outage_seconds waits longer.")
        looks_misplaced = outage.unreachable and waited >= _FIRST_CONTACT_SECONDS
        if looks_misplaced and not (await self._services.store.runs.get(run.id)).usage.requests:
            return LongshiftError(f"{cause}. It never answered in this run. Check its address and that it is up.")
        if attempt.bit_count() == 1:  # Ever rarer, so that a long outage does not flood the log.
            notice = ev.Notice(text=f"{cause}. Trying again in {pause:.3g} s.")
            await self._services.log.append(run.at(f"r{turn.n}/try{attempt}", turn.thread), notice)
        return ApplicationError(cause, type="ModelOutage", next_retry_delay=timedelta(seconds=pause))
