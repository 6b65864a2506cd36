"""The one agent loop. Every topology is a function over it."""

import asyncio
from itertools import groupby
from typing import TypeVar

from temporalio import workflow

from .calling import In, Method, call, call_quickly, history_is_long, stop_if_cancelled
from .dispatching import run_dispatch
from .leasing import until_free_to_work
from .waiting import TellRun, signal_run, wait_for_answer

with workflow.unsafe.imports_passed_through():
    from ..activities.gates.reviews import ReviewActivities
    from ..activities.models.turns import ModelActivities
    from ..activities.operators.signals import SignalActivities
    from ..activities.tools.dispatch import ToolActivities
    from ..ontology.loops import is_looping, remember
    from ..ontology.messages import Call, CallResult, Stop, ThreadEnd, ToolCall, Turn, TurnResult, Worked
    from ..ontology.state import ThreadState

_MOST_EMPTY_REPLIES = 3

Out = TypeVar("Out", bound=Worked)


class _Interrupted(Exception):
    pass


class AgentLoop:
    def __init__(self, state: ThreadState, tell_run: TellRun = signal_run) -> None:
        self._state, self._tell_run = state, tell_run

    async def run(self) -> ThreadEnd | None:
        """None once this workflow's history is long. The state then says where another is to go on."""
        state = self._state
        while (stop := await self._turn_or_interrupt()) is None:
            if history_is_long():
                stop_if_cancelled()
                return None
        return ThreadEnd(stop=stop, turns=state.turns, ms=state.clock.spent_ms)

    async def _turn_or_interrupt(self) -> Stop | None:
        state = self._state
        try:
            stop = await self._take_turn()
            return None if stop == Stop.REPLIED and await self._has_more_to_do() else stop
        except _Interrupted:
            await call(ToolActivities.cut_short, self._position(), f"{state.member.id}: stop", host=state.rules.host)
            return Stop.INTERRUPTED if state.orders.halted else None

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

    async def _has_more_to_do(self) -> bool:
        """An agent that has replied goes on if its critic objects, or if a steer came meanwhile."""
        state, member = self._state, self._state.member
        if state.turns >= member.max_turns:
            return False
        if state.refinements < member.refinements:
            state.refinements += 1
            if (await self._request(ReviewActivities.reflect, "reflect", host=state.rules.host)).kind == "refine":
                return True
        summary = f"{member.id}: look for steers"
        return await call_quickly(SignalActivities.take_steers, self._position(), summary, host=None)

    def _position(self) -> Turn:
        state = self._state
        return Turn(run=state.rules.run, thread=state.thread, n=state.requests, ms_left=state.clock.left_ms)

    async def _request(self, method: Method[Turn, TurnResult], what: str, host: str | None = None) -> TurnResult:
        if self._state.clock.is_up:
            return TurnResult(kind="out_of_time")
        self._state.requests += 1
        result = await self._perform(method, self._position(), what, host=host, quick=False)
        self._state.clock.spent_ms += result.ms
        return result

    async def _run_calls(self, calls: list[Call]) -> list[CallResult]:
        """In the order given, except that neighbouring read-only calls run together."""
        results: list[CallResult] = []
        for read_only, group in groupby(enumerate(calls), key=lambda numbered: numbered[1].read_only):
            for batch in [list(group)] if read_only else ([one] for one in group):
                if self._state.clock.is_up:
                    return results
                done = await asyncio.gather(*(self._run_call(index, planned) for index, planned in batch))
                self._state.clock.spent_ms += max(result.ms for result in done)
                results += done
        return results

    async def _run_call(self, index: int, planned: Call) -> CallResult:
        state, host = self._state, self._state.rules.host
        request = ToolCall(**dict(self._position()), index=index)
        result = await self._perform(ToolActivities.call, request, planned.label, host=host, quick=planned.quick)
        if result.dispatch is None:
            return result
        answered = request.model_copy(update={"children": await run_dispatch(state, request, result.dispatch)})
        return await self._perform(ToolActivities.call, answered, f"{planned.label}: collect", host=host, quick=True)

    async def _perform(self, method: Method[In, Out], request: In, what: str, *, host: str | None, quick: bool) -> Out:
        """One activity, held back by a pause or a lease, cut short by an interrupt, and repeated after a question."""
        state, summary = self._state, f"{self._state.member.id}: {what}"
        while True:
            stop_if_cancelled()
            await until_free_to_work(state)
            if state.orders.halted:
                raise _Interrupted
            if quick:
                result = await call_quickly(method, request, summary, host=host)
            else:
                result = await self._unless_interrupted(asyncio.create_task(call(method, request, summary, host=host)))
            if result.question is None:
                return result
            await wait_for_answer(state, result.question, self._tell_run)

    async def _unless_interrupted(self, work: asyncio.Task[Out]) -> Out:
        state = self._state
        before = state.orders.interrupts_of(state.member.id)
        try:
            await workflow.wait_condition(
                lambda: work.done() or state.orders.halted or state.orders.interrupts_of(state.member.id) != before
            )
            if not work.done():
                raise _Interrupted
            return work.result()
        finally:
            work.cancel()
            work.add_done_callback(lambda done: done.cancelled() or done.exception())  # Or asyncio logs it.
