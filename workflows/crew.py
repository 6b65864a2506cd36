"""What a topology works with: it can run a step, which is one agent's attempts at one piece of work."""

import asyncio
from contextlib import suppress

from temporalio import workflow
from temporalio.exceptions import ApplicationError, FailureError

from .agent_thread import AgentThread
from .calling import call, stop_if_cancelled

with workflow.unsafe.imports_passed_through():
    from ..activities.steps import StepActivities
    from ..ontology.messages import (
        WORKFLOW_TASK_TIMEOUT,
        Attempt,
        FinishAttempt,
        Member,
        RunState,
        Team,
        ThreadEnd,
        ThreadState,
        thread_workflow_id,
    )


class Crew:
    def __init__(self, run: str, team: Team, state: RunState) -> None:
        self.run = run
        self.team = team
        self.state = state

    async def step(self, number: int, member: Member, follows: list[str]) -> str:
        """Give an agent fresh attempts until one passes the gate, and return that attempt's thread."""
        self.state.current_step, host, tries = number, self.team.host, 0
        while True:
            stop_if_cancelled()
            await workflow.wait_condition(lambda: not self.state.paused)
            tries += 1
            attempt = Attempt(run=self.run, agent=member.id, step=number, attempt=tries, follows=follows)
            name = f"{member.id}: step {number}, attempt {tries}"
            await call(StepActivities.begin, attempt, f"{name}: brief the agent", host=host)
            finish = FinishAttempt(attempt=attempt, end=await self._thread(attempt.thread, member, name))
            verdict = await call(StepActivities.finish, finish, f"{name}: check the files", host=host)
            if verdict.passed:
                return attempt.thread
            if not verdict.retry:
                raise ApplicationError(verdict.reason)
            if tries >= self.team.step_rounds:
                raise ApplicationError(f"{verdict.reason} That was attempt {tries} of {tries} (step_rounds).")

    async def _thread(self, thread: str, member: Member, summary: str) -> ThreadEnd:
        stop_if_cancelled()
        team, paused = self.team, self.state.paused
        child = await workflow.start_child_workflow(
            AgentThread.run,
            ThreadState(
                run=self.run,
                thread=thread,
                host=team.host,
                member=member,
                loop_threshold=team.loop_threshold,
                paused=paused,
            ),
            id=thread_workflow_id(self.run, thread),
            task_timeout=WORKFLOW_TASK_TIMEOUT,
            static_summary=summary,
        )
        relay = asyncio.create_task(self._relay_pauses(child, paused))
        try:
            stop_if_cancelled()
            return await child
        finally:
            relay.cancel()

    async def _relay_pauses(self, child: workflow.ChildWorkflowHandle[AgentThread, ThreadEnd], told: bool) -> None:
        while True:
            await workflow.wait_condition(lambda told=told: self.state.paused != told)
            told = self.state.paused
            with suppress(FailureError):  # The thread may just have ended.
                await child.signal(AgentThread.pause if told else AgentThread.resume)
