"""Tools that make, read and change the run's plan."""

from itertools import islice
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from ...composition.fields import Output
from ...composition.resolver import within_reach
from ...ontology import events as ev
from ...ontology.extensions import matches
from ...ontology.plans import MAX_PLAN_STEPS, PRIORITIES, Plan, PlanStep, Priority, flaws, in_series
from ..steps.plans import declared_plan, in_words
from ..workspace.folder import Refused
from .declaration import Arguments, Context, Effect, Result, tool
from .hooked import is_hooked


def _priority(written: Any) -> Any:
    return PRIORITIES[written] if written in (0, 1, 2) and isinstance(written, int) else str(written).capitalize()


class NewStep(Arguments):
    description: str = Field(pattern=r"\S")
    agent_id: str
    depends_on: list[int] | None = None
    """The numbers, from 1, of the steps that must finish first. Other steps run side by side."""
    required_outputs: list[Output] | None = None
    """What the step must leave: 'file', 'dir/' or 'dir/ >= N'."""
    required_tools: list[str] | None = None
    priority: Annotated[Priority, BeforeValidator(_priority)] | None = None
    check: str | None = None
    """A command that must succeed when the step is done."""


class CreatePlan(Arguments):
    goal: str
    steps: list[NewStep] = Field(max_length=MAX_PLAN_STEPS)


class ReadPlan(Arguments):
    pass


class Change(Arguments):
    step: int
    description: str | None = None
    agent_id: str | None = None
    depends_on: list[int] | None = None
    drop: bool | None = None
    """Give the step up. The run's owner is told."""


class UpdatePlan(Arguments):
    changes: list[Change] | None = None
    add_steps: list[NewStep] | None = Field(default=None, max_length=MAX_PLAN_STEPS)
    """Numbered on from the last step."""


def _numbered(context: Context, steps: list[NewStep], start: int) -> list[PlanStep]:
    return [
        PlanStep(
            step_number=number,
            description=step.description,
            assigned_agent_id=context.run.agent_meant(step.agent_id),
            depends_on=sorted(set(step.depends_on or ())),
            required_tools=step.required_tools or [],
            required_outputs=step.required_outputs,
            check=step.check,
            priority=step.priority or "Medium",
        )
        for number, step in enumerate(steps, start)
    ]


def _sound(context: Context, steps: list[PlanStep]) -> list[PlanStep]:
    me, run = context.transcript.agent.id, context.run
    steps = in_series(steps) if run.team.plan_serial_steps else steps
    is_guarded = matches("run_command", run.agents[me].restricted) or is_hooked(
        context.services.settings, run, "run_command"
    )
    if is_guarded and any(step.check for step in steps):  # A check would run with neither approval nor hooks.
        raise Refused("The operator reviews commands here, so a step cannot have a check. Leave it out.")
    tools = {agent: run.agents[agent].tools for agent in [*within_reach(run.team, me), me]}
    if problems := list(islice(flaws(steps, tools), 10)):
        raise Refused(" ".join(["The plan was not accepted.", *problems]))
    return steps


@tool(CreatePlan, group=None, quick=True, ends_thread=True)
async def create_plan(context: Context, arguments: CreatePlan) -> Result:
    """Split the work into steps for your agents. The plan then runs, and you are called back to sum it up."""
    if context.transcript.planned:
        raise Refused("You have just made a plan.")
    steps, team = _numbered(context, arguments.steps, 1), context.run.team
    if team.plan_steps:
        plan = declared_plan(team, arguments.goal, steps)
    else:
        plan = Plan(goal=arguments.goal, steps=_sound(context, steps))
    created = ev.PlanWritten(type="plan.created", iteration=context.transcript.start.iteration, plan=plan)
    return Result(f"The plan of {len(plan.steps)} steps will now run.", events=[created])


@tool(ReadPlan, group=None, effect=Effect.READ_ONLY, quick=True)
async def read_plan(context: Context, arguments: ReadPlan) -> Result:
    """See the plan, with each step's status and result."""
    plan = (await context.services.store.runs.get(context.run.id)).plan
    return Result(in_words(plan, context.max_bytes) if plan else "There is no plan.")


@tool(UpdatePlan, group=None, quick=True)
async def update_plan(context: Context, arguments: UpdatePlan) -> Result:
    """Change steps that are pending or failed, or add new ones. What a step owes cannot be changed."""
    run, view = context.run, (await context.services.store.runs.get(context.run.id)).plan
    if view is None or not (written := await context.services.log.latest(run.id, "plan", ev.PlanWritten)):
        raise Refused("There is no plan.")
    steps = [*written.plan.steps, *_numbered(context, arguments.add_steps or [], len(view.steps) + 1)]
    for change in arguments.changes or ():
        if not (1 <= change.step <= len(view.steps) and view.steps[change.step - 1].status in ("pending", "failed")):
            raise Refused(f"Step {change.step} is not a pending or failed step, so nothing was changed.")
        fields = {
            "description": change.description,
            "assigned_agent_id": change.agent_id and context.run.agent_meant(change.agent_id),
            "depends_on": change.depends_on,
            "dropped": change.drop,
        }
        given = {name: value for name, value in fields.items() if value is not None}
        steps[change.step - 1] = steps[change.step - 1].model_copy(update=given)
    plan = written.plan.model_copy(update={"steps": _sound(context, steps)})
    return Result("The plan is changed.", events=[written.model_copy(update={"type": "plan.updated", "plan": plan})])
