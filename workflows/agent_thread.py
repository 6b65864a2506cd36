"""AgentThread: the one agent loop. Every topology is a function over it."""

import asyncio
from itertools import groupby
from typing import Any

from temporalio import workflow

from .calling import Method, call, call_quickly, history_is_long, stop_if_cancelled
from .dispatching import run_dispatch

with workflow.unsafe.imports_passed_through():
    from ..activities.gates.reviews import ReviewActivities
    from ..activities.models.turns import ModelActivities
    from ..activities.tools.dispatch import ToolActivities
    from ..ontology.loops import is_looping, remember
    from ..ontology.messages import Call, CallResult, Stop, ThreadEnd, ToolCall, Turn, TurnResult
    from ..ontology.state import ThreadState

_MOST_EMPTY_REPLIES = 3


@workflow.defn(name="AgentThread")
class AgentThread:
    @workflow.init
    def __init__(self, state: ThreadState) -> None:
        self._state = state.model_copy(deep=True)

    @workflow.run
    async def run(self, _: ThreadState) -> ThreadEnd:
        state = self._state
        while (stop := await self._take_turn()) is None or (stop == Stop.REPLIED and await self._must_refine()):
            if history_is_long():
                stop_if_cancelled()
                workflow.continue_as_new(state)
        return ThreadEnd(stop=stop, turns=state.turns, ms=state.clock.spent_ms)

    @workflow.signal(name="pause")
    def pause(self, _: Any = None) -> None:
        self._state.paused = True

    @workflow.signal(name="resume")
    def resume(self, _: Any = None) -> None:
        self._state.paused = False

    async def _take_turn(self) -> Stop | None:
        state = self._state
        if state.turns >= state.member.max_turns:
            return Stop.TURN_LIMIT
        reply = await self._ask_model()
        if reply.kind in ("overflow", "out_of_time"):
            return Stop.CONTEXT_OVERFLOW if reply.kind == "overflow" else Stop.OUT_OF_TIME
        state.turns += 1
        state.empty_replies = state.empty_replies + 1 if reply.kind == "empty" else 0
        if reply.kind == "answer":
            return Stop.REPLIED
        if reply.kind == "empty":
            return Stop.NO_ANSWER if state.empty_replies >= _MOST_EMPTY_REPLIES else None

        results = await self._run_calls(reply.calls)
        if state.clock.is_up:
            return Stop.OUT_OF_TIME
        if any(result.ends for result in results):
            return Stop.REPLIED
        threshold = state.rules.loop_threshold
        state.recent = remember(state.recent, [result.fingerprint for result in results], threshold)
        return Stop.LOOP if is_looping(state.recent, threshold) else None

    async def _ask_model(self) -> TurnResult:
        """The model's next reply, compacting as needed. An overflow is tried again only once."""
        overflowed = False
        while True:
            reply = await self._request(ModelActivities.turn, f"model turn {self._state.turns + 1}")
            if reply.kind not in ("full", "overflow") or (reply.kind == "overflow" and overflowed):
                return reply
            overflowed |= reply.kind == "overflow"
            await self._request(ModelActivities.compact, "compact the conversation")

    async def _must_refine(self) -> bool:
        state = self._state
        if state.refinements >= state.member.refinements or state.turns >= state.member.max_turns:
            return False
        state.refinements += 1
        return (await self._request(ReviewActivities.reflect, "reflect", host=state.rules.host)).kind == "refine"

    async def _request(self, method: Method[Turn, TurnResult], what: str, host: str | None = None) -> TurnResult:
        state = self._state
        await self._may_go_on()
        if state.clock.is_up:
            return TurnResult(kind="out_of_time")
        state.requests += 1
        turn = Turn(run=state.rules.run, thread=state.thread, n=state.requests, ms_left=state.clock.left_ms)
        result = await call(method, turn, f"{state.member.id}: {what}", host=host)
        state.clock.spent_ms += result.ms
        return result

    async def _run_calls(self, calls: list[Call]) -> list[CallResult]:
        """In the order given, except that neighbouring read-only calls run together."""
        results: list[CallResult] = []
        for read_only, group in groupby(enumerate(calls), key=lambda numbered: numbered[1].read_only):
            for batch in [list(group)] if read_only else ([one] for one in group):
                await self._may_go_on()
                if self._state.clock.is_up:
                    return results
                done = await asyncio.gather(*(self._run_call(index, planned) for index, planned in batch))
                self._state.clock.spent_ms += max(result.ms for result in done)
                results += done
        return results

    async def _run_call(self, index: int, planned: Call) -> CallResult:
        state, host, summary = self._state, self._state.rules.host, f"{self._state.member.id}: {planned.label}"
        request = ToolCall(
            run=state.rules.run,
            thread=state.thread,
            n=state.requests,
            ms_left=state.clock.left_ms,
            index=index,
            host=host,
        )
        result = await (call_quickly if planned.quick else call)(ToolActivities.call, request, summary, host=host)
        if result.dispatch is None:
            return result
        answered = request.model_copy(update={"children": await run_dispatch(state, request, result.dispatch)})
        return await call_quickly(ToolActivities.call, answered, f"{summary}: collect", host=host)

    async def _may_go_on(self) -> None:
        stop_if_cancelled()
        if self._state.paused:
            await workflow.wait_condition(lambda: not self._state.paused)
