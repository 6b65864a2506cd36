"""What a topology works with.

Finished steps are remembered, so after the run continues as new its topology simply starts again from the top.
"""

from collections.abc import Awaitable, Callable, Sequence

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from .agent_loop import AgentLoop
from .crew import Crew
from .waiting import TellRun

with workflow.unsafe.imports_passed_through():
    from ..ontology import messages as m
    from ..ontology.runs import StepKind, StepStatus
    from ..ontology.state import RunState


class Session:
    def __init__(self, team: m.Team, state: RunState, renew: Callable[[], Awaitable[None]], tell_run: TellRun) -> None:
        self.team = team
        self.state = state
        self.crew = Crew(team.rules, state)
        # Starting and ending a child workflow costs Temporal as much as several turns do.
        self._alone = Crew(team.rules, state, lambda thread: AgentLoop(thread, tell_run).run())
        self.renew = renew  # Continues as new if that is due. Call it only while no step is running.

    def assignment(
        self,
        key: str,
        kind: StepKind,
        agent: str,
        number: int | None,
        follows: Sequence[str],
        owes_nothing: bool = False,
    ) -> m.Assignment:
        iteration = self.state.iteration
        self.state.current_step = number or self.state.current_step
        return m.Assignment(
            key=key if iteration == 1 else f"i{iteration}-{key}",
            kind=kind,
            agent=agent,
            number=number,
            follows=list(follows),
            owes_nothing=owes_nothing,
            iteration=iteration,
        )

    async def step(
        self,
        key: str,
        kind: StepKind,
        agent: str,
        *,
        number: int | None = None,
        follows: Sequence[str] = (),
        owes_nothing: bool = False,
    ) -> m.StepEnd:
        """A step that runs alone, and that the run cannot do without."""
        step = self.assignment(key, kind, agent, number, follows, owes_nothing)
        if step.key not in self.state.finished:
            await self.renew()
            self.require_time()
            self.state.finished[step.key] = await self._alone.step(step, self.team.member(agent))
        end = self.state.finished[step.key]
        if end.status == StepStatus.FAILED and kind != StepKind.PLANNING:
            raise ApplicationError(end.reason)
        return end

    def require_time(self) -> None:
        if self.state.clock.is_up:
            limit = f"{self.team.session_seconds} s of working time"
            raise ApplicationError(f"The run timed out after {limit}. Raise circuit_breaker.session_timeout_seconds.")
