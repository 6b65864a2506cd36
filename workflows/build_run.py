"""BuildRun: one request to one team, from admission to its verdict."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import FailureError

from .calling import (
    call,
    call_quickly,
    cause_of,
    chore,
    despite_cancellation,
    history_is_long,
    start_apart,
    stop_if_cancelled,
)
from .conversing import Conversation
from .inbox import Inbox, inbox_signal
from .leasing import Lease, until_free_to_work
from .oversight import Oversight
from .session import Session
from .topologies import TOPOLOGIES

with workflow.unsafe.imports_passed_through():
    from ..activities.admission import AdmissionActivities
    from ..activities.closing import ClosingActivities
    from ..activities.gates.outputs import GateActivities
    from ..activities.gates.reviews import ReviewActivities
    from ..activities.knowledge.seeding import SeedActivities
    from ..activities.media.comfyui.finishing import ImageFinishingActivities
    from ..activities.operators.finishing import FinishingActivities
    from ..activities.preparation import PreparationActivities
    from ..ontology.leases import NEWS, LeaseState, News
    from ..ontology.messages import (
        CloseRun,
        InitCommand,
        Iteration,
        OpenRun,
        Outset,
        Team,
        Waiting,
        summary_workflow_id,
    )
    from ..ontology.operators import finishing_workflow_id
    from ..ontology.runs import RunProgress, RunResult, RunStatus
    from ..ontology.state import PlanState, RunState

_CARRIED = "carriedState"


@workflow.defn(name="BuildRun")
class BuildRun:
    """The input is loosely typed, so that a mistake in it ends in a message and not in endless retries."""

    @workflow.init
    def __init__(self, request: Any = None) -> None:
        self._id = workflow.info().workflow_id
        carried = workflow.info().continued_run_id and isinstance(request, dict) and request.get(_CARRIED)
        self._state = RunState.model_validate(carried or {})
        self.inbox = Inbox("steer", "answer", "interrupt", "follow_up", "pause", "resume", "send")
        self._oversight = Oversight(self._id, self._state, self.inbox)
        self._lease = self._state.lease and Lease(self._state.lease, self._id)

    @workflow.run
    async def run(self, request: Any = None) -> RunResult:
        state = self._state
        try:
            team = state.team = state.team or await despite_cancellation(self._open(request))
        except FailureError as error:
            state.status = RunStatus.FAILED
            return RunResult(id=self._id, status=state.status, error=cause_of(error))

        if team.rules.converses and request.get("opening"):
            self.inbox.put_first("send", request["opening"])
        overseeing = asyncio.create_task(self._oversight.keep())
        if self._lease:
            self._lease.begin()
        try:
            close = CloseRun(run=self._id, status=RunStatus.COMPLETED, result_thread=await self._work(team))
        except (FailureError, asyncio.CancelledError) as error:
            if workflow.cancellation_reason() is not None:
                close = CloseRun(run=self._id, status=RunStatus.CANCELLED)
            else:
                close = CloseRun(run=self._id, status=RunStatus.FAILED, error=cause_of(error))
        if self._lease:
            self._lease.end()
        result = await despite_cancellation(self._close(team, close))
        overseeing.cancel()
        if result.status == RunStatus.CANCELLED:
            stop_if_cancelled()
        return result

    steer = inbox_signal("steer", 'Guide the agents: "text", or {"text": ..., "agent_id": ...}')
    answer = inbox_signal("answer", 'Answer a question: "text", "approve", "deny", or {"id": ..., "text": ...}')
    interrupt = inbox_signal("interrupt", "Cut the work under way short. With text it steers, without it pauses")
    follow_up = inbox_signal("follow_up", 'Queue a new run in this project: "message"')
    pause = inbox_signal("pause", "Start no further request or command")
    resume = inbox_signal("resume", "Go on after a pause")
    send = inbox_signal("send", "From a conversation's client. Operators use steer")

    @workflow.signal(dynamic=True)
    def any_other(self, name: str, arguments: Sequence[RawValue]) -> None:
        if name == "thread_waiting":
            with suppress(ValueError, IndexError):
                return self._oversight.note(Waiting.model_validate_json(arguments[0].payload.data))
        if name == NEWS and self._lease:  # It came while the run continued as new.
            with suppress(ValueError, IndexError):
                return self._lease.hear(News.model_validate_json(arguments[0].payload.data))
        return self.inbox.put(name, arguments)

    @workflow.query(name="status")
    def status(self) -> RunProgress:
        state = self._state
        return RunProgress(
            id=self._id, status=state.status, current_step=state.current_step, total_steps=state.total_steps
        )

    async def _open(self, request: Any) -> Team:
        host = request.get("host") if isinstance(request, dict) and isinstance(request.get("host"), str) else None
        opening = OpenRun(run=self._id, execution=workflow.info().first_execution_run_id, request=request, host=host)
        return await call_quickly(AdmissionActivities.open, opening, "Check the request and pin the team", host=host)

    async def _work(self, team: Team) -> str:
        state, host = self._state, team.rules.host
        if not state.prepared:
            await self._prepare(team)
        if team.rules.converses:
            return await Conversation(team, state, self._renew, self._oversight).hold()
        while True:
            result = await TOPOLOGIES[team.topology](Session(team, state, self._renew, self._oversight.hear_own_thread))
            done = Iteration(run=self._id, number=state.iteration, result_thread=result)
            if not team.graded_iterations:
                break
            falls_short = await call(ReviewActivities.grade, done, f"Grade iteration {done.number}", host=host)
            if not falls_short or state.iteration >= team.graded_iterations or state.clock.is_up:
                break
            state.iteration, state.finished, state.plan = state.iteration + 1, {}, PlanState()
        if team.may_have_checks:
            await call(GateActivities.final_checks, done, "Check the finished work", host=host)
        if team.finishes_images:
            stop_if_cancelled()
            with suppress(FailureError):  # The work is done, with or without larger copies.
                await call(ImageFinishingActivities.finish, self._id, "Re-render the images at 2K", host=host)
        stop_if_cancelled()
        return result

    async def _renew(self) -> None:
        await self._oversight.caught_up()
        if history_is_long():
            stop_if_cancelled()
            workflow.continue_as_new({_CARRIED: self._state.model_dump(mode="json")})

    async def _prepare(self, team: Team) -> None:
        state, host = self._state, team.rules.host
        state.total_steps, state.clock.limit_ms = team.total_steps, team.session_seconds * 1000 or None
        stop_if_cancelled()
        if outset := await chore(PreparationActivities.take_workspace, self._id, "Record the workspace", team.rules):
            await self._set_out(team, outset)
        state.prepared = True
        stop_if_cancelled()
        await chore(
            PreparationActivities.start_sandbox, self._id, "Start the sandbox", team.rules, slow=team.has_sandbox
        )
        for index, label in enumerate(team.init_commands):
            stop_if_cancelled()
            init = InitCommand(run=self._id, index=index)
            await call(PreparationActivities.init_command, init, f"Init: {label}", host=host)
        if team.seeds_knowledge:  # After init, which may fetch the documents.
            stop_if_cancelled()
            await call(SeedActivities.seed_for_run, self._id, "Seed the knowledge", host=host)

    async def _set_out(self, team: Team, outset: Outset) -> None:
        """The workspace comes before the lease, so that no run holds a GPU while it queues for something else."""
        state = self._state
        state.summarisers_need = outset.summarisers_need
        if outset.inherited:
            state.inherit(outset.inherited)
        if outset.need:
            state.lease = LeaseState.of(outset.need)
            self._lease = Lease(state.lease, self._id)
            self._lease.begin()
            stop_if_cancelled()
            if not team.rules.converses:
                await until_free_to_work(state)

    async def _close(self, team: Team, close: CloseRun) -> RunResult:
        await self._oversight.caught_up()
        self._oversight.is_ending = True
        if close.status == RunStatus.COMPLETED and team.opens_finishing_pass:
            opening = call_quickly(FinishingActivities.open_for_run, self._id, "Open the finishing pass", host=None)
            if project := await opening:
                await start_apart("FinishingPass", finishing_workflow_id(project), {"project": project})
        result = await chore(ClosingActivities.close, close, "Close the run", team.rules, slow=team.has_sandbox)
        self._state.status = result.status
        if team.has_summariser:
            summary = {"run": self._id, "need": self._state.summarisers_need}
            await start_apart("SummariseRun", summary_workflow_id(self._id), summary)
        if self._lease:
            await self._lease.ended()
        await self._oversight.caught_up()  # A signal that came too late is logged as such.
        return result
