"""AgentThread: the one agent loop. Every topology is a function over it."""

import asyncio
from itertools import groupby
from typing import Any

from temporalio import workflow

from .calling import call, call_quickly, stop_if_cancelled

with workflow.unsafe.imports_passed_through():
    from ..activities.models.turns import ModelActivities
    from ..activities.tools.dispatch import ToolActivities
    from ..ontology.loops import is_looping, remember
    from ..ontology.messages import Call, CallResult, Stop, ThreadEnd, ThreadState, ToolCall, Turn, TurnResult

_MOST_EMPTY_REPLIES = 3
# Short histories are quick to replay, which is what a worker does when it takes a thread over.
_HISTORY_EVENTS = 1000


@workflow.defn(name="AgentThread")
class AgentThread:
    @workflow.init
    def __init__(self, state: ThreadState) -> None:
        self._state = state.model_copy()

    @workflow.run
    async def run(self, _: ThreadState) -> ThreadEnd:
        state = self._state
        while (stop := await self._take_turn()) is None:
            info = workflow.info()
            if info.is_continue_as_new_suggested() or info.get_current_history_length() > _HISTORY_EVENTS:
                stop_if_cancelled()
                workflow.continue_as_new(state)
        return ThreadEnd(stop=stop, turns=state.turns)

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
        if reply is None:
            return Stop.CONTEXT_OVERFLOW
        state.turns += 1
        state.empty_replies = state.empty_replies + 1 if reply.kind == "empty" else 0
        if reply.kind == "answer":
            return Stop.REPLIED
        if reply.kind == "empty":
            return Stop.NO_ANSWER if state.empty_replies >= _MOST_EMPTY_REPLIES else None

        results = await self._run_calls(reply.calls)
        if any(result.ends for result in results):
            return Stop.REPLIED
        state.recent = remember(state.recent, [result.fingerprint for result in results], state.loop_threshold)
        return Stop.LOOP if is_looping(state.recent, state.loop_threshold) else None

    async def _ask_model(self) -> TurnResult | None:
        """The model's next reply, compacting as needed. None if even that does not make the prompt fit."""
        state, overflowed = self._state, False
        while True:
            summary = f"{state.member.id}: model turn {state.turns + 1}"
            reply = await call(ModelActivities.turn, await self._next_request(), summary, host=None)
            if reply.kind not in ("full", "overflow"):
                return reply
            if reply.kind == "overflow" and overflowed:
                return None
            overflowed |= reply.kind == "overflow"
            summary = f"{state.member.id}: compact the conversation"
            await call(ModelActivities.compact, await self._next_request(), summary, host=None)

    async def _next_request(self) -> Turn:
        await self._may_go_on()
        self._state.requests += 1
        return Turn(run=self._state.run, thread=self._state.thread, n=self._state.requests)

    async def _run_calls(self, calls: list[Call]) -> list[CallResult]:
        """In the order given, except that neighbouring read-only calls run together."""
        results: list[CallResult] = []
        for read_only, group in groupby(enumerate(calls), key=lambda numbered: numbered[1].read_only):
            for batch in [list(group)] if read_only else ([one] for one in group):
                await self._may_go_on()
                results += await asyncio.gather(*(self._run_call(index, planned) for index, planned in batch))
        return results

    async def _run_call(self, index: int, planned: Call) -> CallResult:
        state, summary = self._state, f"{self._state.member.id}: {planned.label}"
        request = ToolCall(run=state.run, thread=state.thread, n=state.requests, index=index, host=state.host)
        if planned.quick:
            return await call_quickly(ToolActivities.call, request, summary, host=state.host)
        return await call(ToolActivities.call, request, summary, host=state.host)

    async def _may_go_on(self) -> None:
        stop_if_cancelled()
        if self._state.paused:
            await workflow.wait_condition(lambda: not self._state.paused)
