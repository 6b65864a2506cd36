"""BuildRun: one request to one team, from admission to its verdict."""

import asyncio
from typing import Any

from temporalio import workflow
from temporalio.exceptions import FailureError

from .calling import call, call_quickly, cause_of, despite_cancellation, history_is_long, stop_if_cancelled
from .session import Session
from .topologies import TOPOLOGIES

with workflow.unsafe.imports_passed_through():
    from ..activities.admission import AdmissionActivities
    from ..activities.closing import ClosingActivities
    from ..activities.gates.outputs import GateActivities
    from ..activities.gates.reviews import ReviewActivities
    from ..activities.preparation import PreparationActivities
    from ..ontology.messages import CloseRun, FinalCheck, InitCommand, Iteration, OpenRun, SetStatus, Team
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
        self._ending = False

    @workflow.run
    async def run(self, request: Any = None) -> RunResult:
        state = self._state
        try:
            team = state.team = state.team or await despite_cancellation(self._open(request))
        except FailureError as error:
            state.status = RunStatus.FAILED
            return RunResult(id=self._id, status=state.status, error=cause_of(error))

        recording = asyncio.create_task(self._record_status_changes())
        try:
            close = CloseRun(run=self._id, status=RunStatus.COMPLETED, result_thread=await self._work(team))
        except (FailureError, asyncio.CancelledError) as error:
            if workflow.cancellation_reason() is not None:
                close = CloseRun(run=self._id, status=RunStatus.CANCELLED)
            else:
                close = CloseRun(run=self._id, status=RunStatus.FAILED, error=cause_of(error))
        self._ending = True
        await despite_cancellation(recording)
        result = await despite_cancellation(call(ClosingActivities.close, close, "Close the run", host=team.rules.host))
        state.status = result.status
        if result.status == RunStatus.CANCELLED:
            stop_if_cancelled()
        return result

    @workflow.signal(name="pause")
    def pause(self, _: Any = None) -> None:
        self._state.paused = True

    @workflow.signal(name="resume")
    def resume(self, _: Any = None) -> None:
        self._state.paused = False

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
        workflow.set_current_details(f"{team.topology} team of {len(team.members)}. See `longshift show`.")
        if not state.prepared:
            await self._prepare(team)
        while True:
            result = await TOPOLOGIES[team.topology](Session(team, state, self._renew))
            if not team.graded_iterations:
                break
            done = Iteration(run=self._id, number=state.iteration, result_thread=result)
            falls_short = await call(ReviewActivities.grade, done, f"Grade iteration {done.number}", host=host)
            if not falls_short or state.iteration >= team.graded_iterations or state.clock.is_up:
                break
            state.iteration, state.finished, state.plan = state.iteration + 1, {}, PlanState()
        for agent in team.checked_members:
            check = FinalCheck(run=self._id, agent=agent, result_thread=result)
            await call(GateActivities.final_check, check, f"{agent}: check the finished work", host=host)
        stop_if_cancelled()
        return result

    async def _renew(self) -> None:
        if history_is_long():
            await workflow.wait_condition(lambda: self._state.status == self._true_status())
            stop_if_cancelled()
            workflow.continue_as_new({_CARRIED: self._state.model_dump(mode="json")})

    async def _prepare(self, team: Team) -> None:
        self._state.total_steps, self._state.clock.limit_ms = team.total_steps, team.session_seconds * 1000 or None
        stop_if_cancelled()
        await call(PreparationActivities.take_workspace, self._id, "Record the workspace", host=team.rules.host)
        self._state.prepared = True
        stop_if_cancelled()
        await call(PreparationActivities.start_sandbox, self._id, "Start the sandbox", host=team.rules.host)
        for index, label in enumerate(team.init_commands):
            stop_if_cancelled()
            init = InitCommand(run=self._id, index=index)
            await call(PreparationActivities.init_command, init, f"Init: {label}", host=team.rules.host)

    def _true_status(self) -> RunStatus:
        state = self._state
        return RunStatus.PAUSED if state.paused else RunStatus.RUNNING if state.prepared else RunStatus.PENDING

    async def _record_status_changes(self) -> None:
        state = self._state
        while True:
            await workflow.wait_condition(lambda: self._ending or state.status != self._true_status())
            if self._ending:
                return
            status = self._true_status()
            state.status_changes += 1
            change = SetStatus(run=self._id, change=state.status_changes, status=status)
            await call_quickly(PreparationActivities.set_status, change, f"Status: {status}", host=None)
            state.status = status
