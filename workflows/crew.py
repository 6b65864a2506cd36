"""Running a step: one agent's attempts at one piece of work, each a thread followed by its gates."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import nullcontext, suppress
from typing import TypeVar

from temporalio import workflow
from temporalio.exceptions import FailureError

from .calling import call, call_quickly, chore, stop_if_cancelled
from .leasing import own_lease, until_free_to_work

with workflow.unsafe.imports_passed_through():
    from ..activities.gates.decisions import DecisionActivities
    from ..activities.gates.outputs import GateActivities
    from ..activities.gates.reviews import ReviewActivities
    from ..activities.steps.attempts import AttemptActivities
    from ..ontology import messages as m
    from ..ontology.runs import StepKind
    from ..ontology.state import Clock, Orders, Shift, ThreadState

_REVIEWS = {
    "decide": (DecisionActivities.decide, "ask the decision layer"),
    "judge": (ReviewActivities.judge, "judge the trajectory"),
    "verify": (ReviewActivities.verify, "verify the work"),
}
_SESSION_LIMIT = "circuit_breaker.session_timeout_seconds"
_STEP_LIMIT = "circuit_breaker.step_timeout_seconds"

T = TypeVar("T")
Loop = Callable[[ThreadState], Awaitable[m.ThreadEnd | None]]


class Crew:
    """Used by the run for its topology's steps, and by a thread for its delegates and subagents."""

    def __init__(self, rules: m.Rules, shift: Shift, begin_here: Loop | None = None) -> None:
        """With `begin_here`, a thread becomes a child workflow only if it grows long."""
        self._begin_here = begin_here
        self._rules = rules
        self._shift = shift

    async def step(self, step: m.Assignment, member: m.Member, *, earlier_attempts: int = 0) -> m.StepEnd:
        """Give an agent fresh attempts until one stands, or no other could help."""
        outer, rounds = self._shift.clock, self._rules.step_rounds
        began, (clock, limit) = outer.spent_ms, self._clock_for(step)
        number = earlier_attempts
        while True:
            stop_if_cancelled()
            await workflow.wait_condition(lambda: not self._shift.orders.paused)
            await until_free_to_work(self._shift)
            number += 1
            is_last = number - earlier_attempts >= rounds
            attempt = m.Attempt(run=self._rules.run, step=step, number=number, is_last=is_last, ms_left=clock.left_ms)
            verdict = await self._attempt(attempt, member, clock, limit)
            # Steps that run side by side use the same stretch of time, not the sum of theirs.
            outer.spent_ms = max(outer.spent_ms, began + clock.spent_ms)
            if not verdict.retry or is_last or clock.is_up:
                break
        spent = f"\nAttempts: {rounds} (step_rounds)." if is_last else f" It ran out of time ({limit})."
        reason = verdict.reason + spent * verdict.retry
        return m.StepEnd(
            thread=attempt.thread, attempts=number, status=verdict.status, reason=reason, planned=verdict.planned
        )

    def _clock_for(self, step: m.Assignment) -> tuple[Clock, str]:
        """A lead's step lasts as long as the work that it hands out, so only the session bounds it."""
        left, own = self._shift.clock.left_ms, self._rules.step_seconds * 1000
        if own and step.kind != StepKind.LEAD and (left is None or own <= left):
            return Clock(limit_ms=own), _STEP_LIMIT
        return Clock(limit_ms=left), f"{_STEP_LIMIT} or {_SESSION_LIMIT}" if step.origin else _SESSION_LIMIT

    async def _attempt(self, attempt: m.Attempt, member: m.Member, clock: Clock, limit: str) -> m.Verdict:
        host, name = self._rules.host, f"{member.id}: step {attempt.step.key}, attempt {attempt.number}"
        await chore(AttemptActivities.begin, attempt, f"{name}: brief the agent", self._rules)
        end = await self._thread(attempt, member, name)
        clock.spent_ms += end.ms
        attempt = attempt.model_copy(update={"ms_left": clock.left_ms})
        gate = m.GateAttempt(attempt=attempt, end=end, limit=limit)
        verdict = await chore(GateActivities.check_outputs, gate, f"{name}: check the files", self._rules)
        clock.spent_ms += verdict.ms
        if not verdict.reviews:
            return verdict
        for method, what in (_REVIEWS[review] for review in verdict.reviews):
            stop_if_cancelled()
            await call(method, attempt, f"{name}: {what}", host=host)
        return await call_quickly(AttemptActivities.finish, attempt, f"{name}: record the verdict", host=None)

    async def _thread(self, attempt: m.Attempt, member: m.Member, summary: str) -> m.ThreadEnd:
        stop_if_cancelled()
        state = ThreadState(
            rules=self._rules,
            thread=attempt.thread,
            member=member,
            iteration=attempt.step.iteration,
            clock=Clock(limit_ms=attempt.ms_left),
            orders=self._shift.orders,
        )

        async def tell_here(orders: Orders) -> None:
            state.orders = orders

        if self._begin_here and (end := await self._relaying(self._begin_here(state), state.orders, tell_here)):
            return end
        name, lease = m.thread_workflow_id(self._rules.run, attempt.thread), own_lease()
        with lease.lent_to(name) if lease else nullcontext() as lent:
            state.lease = lent
            child = await workflow.start_child_workflow(
                "AgentThread",
                state,
                result_type=m.ThreadEnd,
                id=name,
                task_timeout=m.WORKFLOW_TASK_TIMEOUT,
                static_summary=summary,
            )
            if lease:
                lease.has_started(name)
            stop_if_cancelled()
            return await self._relaying(child, state.orders, lambda orders: child.signal("orders", orders))

    async def _relaying(self, work: Awaitable[T], told: Orders, tell: Callable[[Orders], Awaitable[None]]) -> T:
        async def relay(told: Orders) -> None:
            while True:
                await workflow.wait_condition(lambda told=told: self._shift.orders != told)
                told = self._shift.orders
                with suppress(FailureError):  # The thread may just have ended.
                    await tell(told)

        relaying = asyncio.create_task(relay(told))
        try:
            return await work
        finally:
            relaying.cancel()
