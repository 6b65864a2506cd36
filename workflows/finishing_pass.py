"""FinishingPass: review a finished build, wait for its owner's answer for as long as that takes, and apply it."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import FailureError

from .calling import call, call_quickly, cause_of, despite_cancellation, stop_if_cancelled
from .inbox import Inbox, inbox_signal
from .waiting import mind_question, stop_minding

with workflow.unsafe.imports_passed_through():
    from ..activities.operators.finishing import FinishingActivities
    from ..ontology.messages import WORKFLOW_TASK_TIMEOUT, Asked, FinishingPhase
    from ..ontology.operators import Finishing, FinishingStatus, FinishingStep


@workflow.defn(name="FinishingPass")
class FinishingPass:
    def __init__(self) -> None:
        self.inbox = Inbox("answer")
        self._signals = 0
        self._status = FinishingStatus.PHASE_1

    @workflow.run
    async def run(self, request: Any = None) -> Finishing:
        named = request.get("project") if isinstance(request, dict) else request
        project = named if isinstance(named, str) else workflow.info().workflow_id.removeprefix("finish-")
        step = FinishingStep(project=project, execution=workflow.info().first_execution_run_id)
        review = await despite_cancellation(
            call_quickly(FinishingActivities.begin_review, step, "Open the gate", host=None)
        )
        try:
            await _run_phase(review, "Phase 1: review the build")
            await self._wait(await call(FinishingActivities.ask, step, "Read the brief", host=review.host))
            applying = await call(FinishingActivities.write_answer, step, "Write the answer", host=review.host)
            self._status = FinishingStatus.PHASE_2
            await _run_phase(applying, "Phase 2: apply the answer")
        except (FailureError, asyncio.CancelledError) as error:
            cancelled = workflow.cancellation_reason() is not None
            step = step.model_copy(update={"note": "The pass was cancelled." if cancelled else cause_of(error)})
        ended = await despite_cancellation(call_quickly(FinishingActivities.close, step, "Close the gate", host=None))
        self._status = ended.status
        while self.inbox:  # Those that came too late are logged as such.
            await self._take_signal(review.run)
        stop_if_cancelled()
        return ended

    answer = inbox_signal("answer", 'Your answer to the brief: "text"')

    @workflow.signal(dynamic=True)
    def any_other(self, name: str, arguments: Sequence[RawValue]) -> None:
        self.inbox.put(name, arguments)

    @workflow.query(name="status")
    def status(self) -> dict[str, str]:
        return {"id": workflow.info().workflow_id, "status": self._status}

    async def _wait(self, question: Asked) -> None:
        self._status = FinishingStatus.AWAITING_ANSWER
        workflow.set_current_details(
            f"{question.label}\n\n---\nSend your answer as the signal `answer`, with a JSON string as its input."
        )
        minding = asyncio.create_task(mind_question(question))
        try:
            while not minding.done():
                await workflow.wait_condition(lambda: bool(self.inbox) or minding.done())
                if self.inbox and await self._take_signal(question.run):
                    return
            await minding
        finally:
            await stop_minding(minding)
            workflow.set_current_details("")

    async def _take_signal(self, run: str) -> bool:
        self._signals, answered = self._signals + 1, False
        with suppress(FailureError):
            answered = (await self.inbox.record_next(run, self._signals)).answered
        self.inbox.skip()
        return answered


async def _run_phase(phase: FinishingPhase, summary: str) -> None:
    stop_if_cancelled()
    await workflow.execute_child_workflow(
        "BuildRun", phase.request, id=phase.run, task_timeout=WORKFLOW_TASK_TIMEOUT, static_summary=summary
    )
