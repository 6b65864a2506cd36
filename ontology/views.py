"""A run and its plan, as they are read back."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from .base import Public
from .imports import Source
from .plans import Plan, PlanStep
from .runs import FileChange, Lineage, RunResult, RunUsage, Step


class PlanStepView(PlanStep):
    status: Literal["pending", "running", "completed", "failed", "skipped"]
    claimed_by: str | None = None
    claimed_at: datetime | None = None
    completed_at: datetime | None = None
    result: str | None = None


class PlanView(Public):
    goal: str
    steps: list[PlanStepView]

    @classmethod
    def of(cls, plan: Plan, attempts: Sequence[Step]) -> "PlanView":
        """The newest attempt at each step decides."""
        newest = {attempt.plan_step_number: attempt for attempt in attempts}
        steps = []
        for step in plan.steps:
            state: dict[str, object] = {"status": "pending"}
            if attempt := newest.get(step.step_number):
                state = {
                    "status": attempt.status.lower(),
                    "claimed_by": attempt.agent_id,
                    "claimed_at": attempt.started_at,
                    "completed_at": attempt.finished_at,
                    "result": attempt.error or attempt.result,
                }
            steps.append(
                PlanStepView.model_validate(dict(step) | state | ({"status": "skipped"} if step.dropped else {}))
            )
        return cls(goal=plan.goal, steps=steps)


class Run(RunResult):
    title: str
    waiting_for: str | None  # Why it has no lease yet.
    template: str | None
    project: str | None
    workspace: str | None
    sandbox: str | None
    source_agent: str
    current_step: int
    total_steps: int
    usage: RunUsage
    steps: list[Step]
    plan: PlanView | None
    lineage: Lineage | None
    imported: Source | None
    outcome_score: float | None
    files: list[FileChange]
    last_seq: int
    created_at: datetime
    finished_at: datetime | None


class FileVersion(Public):
    path: str
    version: int
    agent_id: str
    thread_id: str | None
    written_at: datetime
    size: int
    digest: str
    previous_digest: str | None
    diff: str
