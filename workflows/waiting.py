"""Waiting for a person. It costs a few timers, and no worker's time."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from temporalio import workflow

from .calling import call, call_quickly

with workflow.unsafe.imports_passed_through():
    from ..activities.operators.questions import QuestionActivities
    from ..ontology.messages import Announcement, Asked, Waiting
    from ..ontology.state import ThreadState

_MOST_REMINDERS = 200
KEEP_SANDBOX_SECONDS = 20  # A quick answer should not cost the agent its background processes.

TellRun = Callable[[str, Waiting], Awaitable[None]]


async def mind_question(question: Asked) -> None:
    """Announce it and send its reminders. Returns only at its deadline, having answered it by default."""

    async def remind() -> None:
        for reminder in range(_MOST_REMINDERS + 1 if question.remind_seconds else 1):
            if reminder:
                await workflow.sleep(question.remind_seconds or 0, summary="Until the next reminder")
            announcement = Announcement(question=question, reminder=reminder)
            await call(QuestionActivities.announce, announcement, f"Announce question {question.id}", host=None)

    reminding = asyncio.create_task(remind())
    try:
        if not question.deadline_seconds:
            await workflow.wait_condition(lambda: False)
        await workflow.sleep(question.deadline_seconds or 0, summary="Until the deadline")
        await call_quickly(QuestionActivities.answer_by_default, question, "Answer by default", host=None)
    finally:
        reminding.cancel()
        reminding.add_done_callback(lambda done: done.cancelled() or done.exception())  # Or asyncio logs it.


async def stop_minding(minding: asyncio.Task[None]) -> None:
    minding.cancel()
    await asyncio.gather(minding, return_exceptions=True)


async def signal_run(run: str, waiting: Waiting) -> None:
    await workflow.get_external_workflow_handle(run).signal("thread_waiting", waiting)


async def wait_for_answer(state: ThreadState, question: Asked, tell_run: TellRun) -> None:
    run, minding = state.rules.run, asyncio.create_task(mind_question(question))
    patience: int | None = KEEP_SANDBOX_SECONDS

    def any_news(answers: int) -> Callable[[], bool]:
        return lambda: state.orders.answers != answers or state.orders.halted or minding.done()

    try:
        await tell_run(run, Waiting(thread=state.thread, label=f"`{question.id}` {question.label}"))
        while not state.orders.halted:
            news = any_news(state.orders.answers)  # Counted before looking, so that no answer slips between.
            if await call_quickly(QuestionActivities.is_answered, question, "Look for the answer", host=None):
                break
            if minding.done():
                await minding
            with suppress(TimeoutError):
                await workflow.wait_condition(news, timeout=patience)
            if patience and not news():
                released = await call(
                    QuestionActivities.release_sandbox, question.run, "Release the sandbox", host=state.rules.host
                )
                patience = None if released else patience * 2
    finally:
        await stop_minding(minding)
    await tell_run(run, Waiting(thread=state.thread, label=None))
