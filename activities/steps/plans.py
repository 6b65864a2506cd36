"""The run's plan, as the log has it."""

from temporalio import activity

from ...composition.schema import TeamConfig
from ...ontology import events as ev
from ...ontology.content import one_line
from ...ontology.messages import Iteration
from ...ontology.plans import Outline, Plan, PlanStep, in_series
from ...ontology.views import PlanView
from ...store.log import only
from ..services import Services


def declared_plan(team: TeamConfig, goal: str, lent: list[PlanStep]) -> Plan:
    """The template's own steps. A planner's step only adds its words to the next declared one for the same agent."""
    spare, steps = list(lent), []
    for number, declared in enumerate(team.plan_steps or (), 1):
        if lender := next((step for step in spare if step.assigned_agent_id == declared.agent_id), None):
            spare.remove(lender)
        words = dict.fromkeys(filter(None, [declared.description.strip(), lender and lender.description.strip()]))
        steps.append(
            PlanStep(
                step_number=number,
                description="\n".join(words) or "Do your part of the request.",
                assigned_agent_id=declared.agent_id,
                depends_on=declared.depends_on or [],
                required_outputs=declared.required_outputs,
                check=declared.check,
            )
        )
    return Plan(goal=goal, steps=in_series(steps))


def in_words(plan: PlanView, room: int) -> str:
    width = max(40, room // (2 * len(plan.steps)))
    lines = [f"The plan: {one_line(plan.goal, 300)}"]
    for step in plan.steps:
        after = f", after {', '.join(map(str, step.depends_on))}" * bool(step.depends_on)
        result = f" -> {one_line(step.result, width)}" if step.result else ""
        task = one_line(step.description, width)
        lines.append(f"{step.step_number}. [{step.status}] {step.assigned_agent_id}{after}: {task}{result}")
    return "\n".join(lines)


class PlanActivities:
    def __init__(self, services: Services) -> None:
        self._services = services

    @activity.defn(name="LoadPlan")
    async def load(self, iteration: Iteration) -> list[Outline]:
        log, run = self._services.log, await self._services.run(iteration.run)
        written = await log.latest(run.id, "plan", ev.PlanWritten)
        if written is None or written.iteration != iteration.number:
            plan = declared_plan(run.team, one_line(await self._services.request(run), 300), [])
            created = ev.PlanWritten(type="plan.created", iteration=iteration.number, plan=plan)
            written = only(await log.append(run.at(f"plan{iteration.number}"), created), ev.PlanWritten)
        return [Outline.of(step) for step in written.plan.steps]
