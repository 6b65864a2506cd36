"""The activities that make model requests. Each records its reply, and returns only what happens next."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence

from temporalio import activity

from ...ontology import events as ev
from ...ontology.content import ThinkingBlock, as_blocks
from ...ontology.messages import Call, Turn, TurnResult
from ...ontology.runs import Usage
from ...store.log import first
from ...store.transcript import Transcript
from ..hooks import consult
from ..operators.questions import Unanswered
from ..operators.steering import deliver_steers, keep_to_budget
from ..services import PinnedRun, Services
from ..tools.catalog import tools_of
from ..tools.declaration import Tool
from ..tools.dispatch import describe
from ..tools.hooked import is_hooked
from .access import ModelAccess, lost_requests, span
from .budget import Budget
from .compaction import summarise
from .constrained import ConstrainedTurn
from .endpoint import Endpoint
from .failures import NoNativeTools, Overflow
from .previews import Preview
from .replies import Reply, calls_in_text, tool_uses
from .wire import Prompt

Request = Callable[[Turn, Endpoint, Budget], Awaitable[list[ev.Event]]]

_EMPTY = "Your reply was empty. Call a tool, or give your answer."
_CUT_OFF = "Your reply hit its length limit. Think less and answer more briefly; put long text in files, in pieces."
_SMALLEST_GUESSED_WINDOW = 2048


def _budget(transcript: Transcript, endpoint: Endpoint, tools: list[Tool]) -> Budget:
    window = min(transcript.window, endpoint.window or transcript.window)
    return Budget(transcript, window, tools)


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


def _with_losses(event: ev.Event) -> ev.Event:
    if isinstance(event, ev.ModelRequestEnd) and (lost := lost_requests()):
        return event.model_copy(update={"model_usage": event.model_usage + Usage(lost_requests=lost)})
    return event


def _what_happens_next(recorded: Sequence[ev.Event], calls: list[Call]) -> TurnResult:
    if calls or first(recorded, ev.ContextCompacted):
        kind = "calls" if calls else "compacted"
    elif (limited := first(recorded, ev.ContextLimited)) and limited.overflowed:
        kind = "overflow"
    else:
        kind = "empty" if first(recorded, ev.SystemMessage) else "answer"
    ms = sum(event.duration_ms for event in recorded if isinstance(event, ev.ModelRequestEnd))
    return TurnResult(kind=kind, calls=calls, ms=ms)


class ModelActivities:
    def __init__(self, services: Services, models: ModelAccess) -> None:
        self._services = services
        self._models = models

    @activity.defn(name="ModelTurn")
    async def turn(self, turn: Turn) -> TurnResult:
        return await self._once(turn, self._take_turn)

    @activity.defn(name="Compact")
    async def compact(self, turn: Turn) -> TurnResult:
        return await self._once(turn, self._compact)

    async def _once(self, turn: Turn, request: Request) -> TurnResult:
        """Make a request unless its reply is in the log, and within the time that the step has left."""
        services, run = self._services, await self._services.run(turn.run)
        transcript = await services.transcript(run, turn.thread)
        position = run.at(f"r{turn.n}", turn.thread)
        tools = await tools_of(services, run)
        if transcript.start.refusal:
            return TurnResult(kind="answer")
        if (run.replies or turn.n <= transcript.last_request) and (recorded := await services.reply_at(run, position)):
            return _what_happens_next(recorded, self._calls(run, transcript.agent, tools, recorded))
        if run.replies and position.key in run.replies:
            return TurnResult(kind="full")
        pulse = await services.store.runs.pulse(run.id)
        try:
            await keep_to_budget(services, run, pulse)
        except Unanswered as waiting:
            return TurnResult(kind="waiting", question=waiting.question)
        await deliver_steers(services, run, transcript, pulse)

        async with self._models.endpoint(run, position, transcript.agent, pulse) as endpoint:
            try:
                async with asyncio.timeout(turn.ms_left and turn.ms_left / 1000):
                    held = [tools[name] for name in transcript.agent.tools]
                    events = await request(turn, endpoint, _budget(transcript, endpoint, held))
            except TimeoutError:
                return TurnResult(kind="out_of_time", ms=turn.ms_left or 0)
        if not events:
            return TurnResult(kind="full")
        events = [_with_losses(event) for event in events]
        recorded = await services.log.append(position, *events)
        if recorded[0] is not events[0] and (wasted := first(events, ev.ModelRequestEnd)):  # Another try was quicker.
            late = position._replace(name=f"r{turn.n}/late{activity.info().attempt}")
            usage = wasted.model_usage.model_copy(update={"lost_requests": 0})
            await services.log.append(late, wasted.model_copy(update={"purpose": "discarded", "model_usage": usage}))
        return _what_happens_next(recorded, self._calls(run, transcript.agent, tools, recorded))

    def _calls(self, run: PinnedRun, agent: ev.Agent, tools: dict[str, Tool], said: Sequence[ev.Event]) -> list[Call]:
        calls = (event for event in said if isinstance(event, ev.ToolUse))
        return [describe(call, agent, tools, is_hooked(self._services.settings, run, call.name)) for call in calls]

    async def _compact(self, turn: Turn, endpoint: Endpoint, budget: Budget) -> list[ev.Event]:
        if not budget.transcript.exchanges:
            return []
        run = await self._services.run(turn.run)
        at, agent = run.at(f"r{turn.n}", turn.thread), endpoint.agent.id
        ruling = await consult(self._services, run, "before_compaction", at, agent, "", tokens=budget.prompt_tokens)
        if ruling.refusal:
            return []
        started = time.monotonic()
        compacted, reply = await summarise(endpoint, budget, ruling.value)
        return [*([span(endpoint.agent, reply, "compaction", started)] if reply else []), compacted]

    async def _take_turn(self, turn: Turn, endpoint: Endpoint, budget: Budget) -> list[ev.Event]:
        if budget.is_full:
            return []
        started, transcript = time.monotonic(), budget.transcript
        try:
            with Preview(self._services.store.live, turn, activity.info().attempt) as preview:
                reply = await self._ask(endpoint, budget, preview)
        except Overflow as overflow:
            guess = max(budget.prompt_tokens * 3 // 4, _SMALLEST_GUESSED_WINDOW)
            window = overflow.window if overflow.window and overflow.window < budget.window else guess
            wasted = overflow.spent and span(endpoint.agent, Reply(usage=overflow.spent), "discarded", started)
            return [*filter(None, [wasted]), ev.ContextLimited(window=min(window, budget.window), overflowed=True)]
        if endpoint.discovered.kind in ("ollama", "lmstudio") and not endpoint.discovered.window and turn.n == 1:
            self._models.endpoints.ask_again_next_time(
                endpoint
            )  # These tell their window only once the model is loaded.
        is_narrower = budget.window < transcript.window and not endpoint.stands_in_for  # Or it would stay so.
        narrowed = [ev.ContextLimited(window=budget.window, overflowed=False)] * is_narrower
        return [*narrowed, span(endpoint.agent, reply, "turn", started), *_what_was_said(reply, turn.n)]

    async def _ask(self, endpoint: Endpoint, budget: Budget, preview: Preview) -> Reply:
        transcript, agent = budget.transcript, budget.transcript.agent
        tools = budget.tools
        if endpoint.native_tools:
            prompt = Prompt(agent.system_prompt, transcript.opening, budget.output_tokens, transcript.exchanges, tools)
            try:
                return await endpoint.ask(prompt, preview.of_reply)
            except NoNativeTools:
                endpoint.discovered.native_tools = False
        return await ConstrainedTurn(endpoint, transcript, budget.output_tokens, preview.of_workings).take(tools)
