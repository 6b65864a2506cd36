"""Carrying out a plan: each step starts once its own dependencies are done."""

import asyncio

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from .calling import call_quickly
from .session import Session
from .side_by_side import SideBySide

with workflow.unsafe.imports_passed_through():
    from ..activities.steps.plans import PlanActivities
    from ..ontology import messages as m
    from ..ontology.plans import Outline, Progress, startable
    from ..ontology.runs import StepKind, StepStatus

# Waiting for running steps so as to continue as new costs time, so it is put off until history is really long.
_DRAIN_AT_EVENTS = 20_000
_MOST_FAILURES_NAMED = 10
_PROGRESS: dict[StepStatus, Progress] = {StepStatus.COMPLETED: "completed", StepStatus.SKIPPED: "skipped"}


class PlanRunner:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._team, self._state, self._plan = session.team, session.state, session.state.plan
        self._steps: list[Outline] = []
        self._replanning = asyncio.Lock()

    async def run(self) -> list[str]:
        """The thread that finished each step. Raises, once nothing else can run, if a step failed for good."""
        await self._load()
        slot_of = {member.id: member.slot for member in self._team.members}
        capacity = {member.slot: member.capacity for member in self._team.members}
        async with SideBySide() as running:
            while (ready := startable(self._steps, self._plan.progress, slot_of, capacity)) or running:
                if not running:
                    await self._session.renew()
                    self._session.require_time()
                draining = running and workflow.info().get_current_history_length() > _DRAIN_AT_EVENTS
                for step in () if draining or self._state.clock.is_up else ready:
                    self._plan.progress[step.number] = "running"
                    running.start(self._work(step))
                await running.next_to_end()
        self._require_success()
        return self._threads([step.number for step in self._steps if not step.dropped])

    async def _load(self) -> None:
        current = m.Iteration(run=self._team.rules.run, number=self._state.iteration)
        self._steps = await call_quickly(PlanActivities.load, current, "Read the plan", host=None)
        self._state.total_steps = len(self._steps)

    def _threads(self, numbers: list[int]) -> list[str]:
        return [self._plan.newest[number].thread for number in numbers if number in self._plan.newest]

    async def _work(self, outline: Outline) -> None:
        number, earlier = outline.number, self._plan.newest.get(outline.number)
        step = self._session.assignment(
            f"p{number}", StepKind.PLAN_STEP, outline.agent, number, self._threads(outline.after)
        )
        end = self._plan.newest[number] = await self._session.crew.step(
            step, self._team.member(outline.agent), earlier_attempts=earlier.attempts if earlier else 0
        )
        progress = _PROGRESS.get(end.status, "failed")
        if progress == "failed" and self._state.replans < self._team.max_replans and not self._state.clock.is_up:
            self._state.replans += 1
            await self._replan(self._state.replans, end)
            progress = "pending"
        self._plan.progress[number] = progress

    async def _replan(self, count: int, failed: m.StepEnd) -> None:
        """Let the planner amend the plan. Whether or not it does, the step runs again and is told why."""
        if self._team.planner and self._team.can_amend_plan:
            async with self._replanning:
                planner = self._team.member(self._team.planner)
                step = self._session.assignment(
                    f"replan{count}", StepKind.REPLANNING, planner.id, None, [failed.thread], owes_nothing=True
                )
                await self._session.crew.step(step, planner)
                await self._load()

    def _require_success(self) -> None:
        progress = {s.number: self._plan.progress.get(s.number, "pending") for s in self._steps if not s.dropped}
        if failed := [number for number, state in progress.items() if state == "failed"]:
            lines = [f"Step {n} failed: {self._plan.newest[n].reason}" for n in failed[:_MOST_FAILURES_NAMED]]
            if blocked := [str(number) for number, state in progress.items() if state == "pending"]:
                lines.append(f"These steps could not start: {', '.join(blocked)}.")
            lines.append(f"Replans: {self._state.replans} (circuit_breaker.max_replans_per_session).")
            raise ApplicationError("\n".join(lines))
