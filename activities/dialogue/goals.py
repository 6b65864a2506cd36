"""Grading a conversation's work against a goal's rubric."""

from temporalio import activity

from ...ontology import events as ev
from ...ontology.content import as_blocks
from ...ontology.dialogue import LEAD_THREAD, Goal, GoalResult
from ...ontology.files import changed_paths
from ...ontology.messages import Grading, Heard, TurnOver
from ...store.log import first, only
from ..agents import VERIFIER
from ..gates.assessment import assess, file_sections
from ..gates.reviews import on_disk
from ..models.access import ModelAccess
from ..services import PinnedRun, Services


def task_of(goal: Goal) -> str:
    criteria = "".join(f"\n- {criterion}" for criterion in goal.outcome.rubric)
    return f"{goal.text}\n\nA grader will hold your answer and your files to these criteria:{criteria}"


async def _goal_of(services: Services, run: PinnedRun, heard: Heard) -> Goal:
    sent = only(await services.log.at(run.at(heard.goal or "")), ev.ClientSent)
    return next(one for one in sent.sending.inputs if isinstance(one, Goal))


async def _begin(services: Services, run: PinnedRun, goal: Goal, iteration: int) -> None:
    started = ev.GradingStarted(goal_id=goal.id, iteration=iteration)
    await services.log.append(run.at(f"{goal.id}/{iteration}/start"), started)


async def abandon(services: Services, run: PinnedRun, over: TurnOver, error: str | None) -> None:
    """Taking the next grading's position also keeps a verdict that is still on its way out of the log."""
    goal = await _goal_of(services, run, over.heard)
    result, why = ("failed", error) if error else ("interrupted", "The work was interrupted.")
    for iteration in (over.gradings, over.gradings + 1):  # The first may have ended just as it was interrupted.
        last = first(await services.log.at(run.at(f"{goal.id}/{iteration - 1}")), ev.GoalGraded)
        if last and last.result != "needs_revision":
            return
        await _begin(services, run, goal, iteration)
        graded = ev.GoalGraded(goal_id=goal.id, iteration=iteration, result=result, explanation=why)
        await services.log.append(run.at(f"{goal.id}/{iteration}"), graded)


class GoalActivities:
    def __init__(self, services: Services, models: ModelAccess) -> None:
        self._services = services
        self._models = models

    @activity.defn(name="GradeGoal")
    async def grade(self, grading: Grading) -> bool:
        """Whether the agent is to work on it again."""
        services, run = self._services, await self._services.run(grading.run)
        goal = await _goal_of(services, run, grading.heard)
        if not (recorded := await services.log.at(at := run.at(f"{goal.id}/{grading.iteration}"))):
            await _begin(services, run, goal, grading.iteration)
            kind, material = "span.outcome_evaluation_end", await self._material(run, goal)
            found = await assess(self._models, run, at, run.agents[VERIFIER], kind, goal.outcome.rubric, material)
            recorded = await services.log.append(at, *found, _graded(goal, grading, only(found, ev.Assessed)))
        if (graded := only(recorded, ev.GoalGraded)).result != "needs_revision":
            return False
        advice = f"A grader read your work. {graded.explanation} Improve it, then answer again."
        await services.log.append(at._replace(thread=LEAD_THREAD), ev.SystemMessage(content=as_blocks(advice)))
        return True

    async def _material(self, run: PinnedRun, goal: Goal) -> dict[str, str]:
        services = self._services
        before = await services.files_at(run, "workspace")
        async with services.recording(run) as (_, now):
            paths = sorted(changed_paths(before, now), key=lambda path: path.count("/"))
        answer = (await services.transcript(run, LEAD_THREAD)).answer
        return {"The request": goal.text, "The agent's answer": answer} | file_sections(on_disk(run, paths))


def _graded(goal: Goal, grading: Grading, assessed: ev.Assessed) -> ev.GoalGraded:
    is_last = grading.iteration + 1 >= goal.outcome.max_iterations
    results: dict[str, GoalResult] = {
        "passed": "satisfied",
        "inconclusive": "failed",
        "failed": "max_iterations_reached" if is_last else "needs_revision",
    }
    why = assessed.objections or " ".join(f"Met: {c.text} ({c.evidence})" for c in assessed.criteria)
    return ev.GoalGraded(
        goal_id=goal.id, iteration=grading.iteration, result=results[assessed.verdict], explanation=why
    )
