"""Tools that give work to other agents.

Each is called twice: first it asks the workflow to run its tasks as steps, then it reports what those said.
"""

from typing import Annotated

from pydantic import Field

from ...composition.resolver import within_reach
from ...ontology import events as ev
from ...ontology.messages import Dispatch
from ...ontology.runs import StepKind, StepStatus
from ...store.log import only
from ..agents import SUBAGENT
from ..models.narration import clipped
from ..workspace.folder import Refused
from .declaration import Arguments, Context, Result, tool

MAX_DEPTH = 3
MAX_SUBAGENTS = 200

Task = Annotated[str, Field(pattern=r"\S")]


class Delegate(Arguments):
    agent_id: str
    task: Task


class SpawnSubagents(Arguments):
    tasks: list[Task] = Field(min_length=1, max_length=MAX_SUBAGENTS)


def _dispatch(context: Context, kind: StepKind, tasks: int, agents: list[str]) -> Result:
    if context.transcript.start.depth >= MAX_DEPTH:
        raise Refused(f"Work can be handed down only {MAX_DEPTH} levels. Do this yourself.")
    return Result("", dispatch=Dispatch(kind=kind, tasks=tasks, candidates=list(map(context.run.member, agents))))


async def _reports(context: Context, threads: list[str]) -> list[tuple[bool, str]]:
    reports = []
    for thread in threads:
        ended = only(await context.services.log.at(context.run.at("finish", thread)), ev.StepFinished)
        done = ended.status == StepStatus.COMPLETED
        parts = [ended.result if done else f"Not done. {ended.error}", *(ended.review_notes if done else ())]
        parts += [f"Files: {', '.join(ended.files[:30])}"] if ended.files else []
        reports.append((done, clipped("\n".join(filter(None, parts)), max(80, context.max_bytes // len(threads)))))
    return reports


@tool(Delegate, group=None, quick=True)
async def delegate(context: Context, arguments: Delegate) -> Result:
    """Give one task to another agent and wait for its report. It sees nothing of your conversation."""
    if context.children is not None:
        [(done, report)] = await _reports(context, context.children)
        return Result(report or "Done.", is_error=not done)
    me, target = context.transcript.agent.id, context.run.agent_meant(arguments.agent_id)
    if target not in (reachable := within_reach(context.run.team, me)):
        problem = "You cannot delegate to yourself" if target == me else f"You cannot delegate to {target!r}"
        raise Refused(f"{problem}. The valid ids are: {', '.join(reachable) or 'none'}.")
    return _dispatch(context, StepKind.DELEGATE, 1, [target])


@tool(SpawnSubagents, group=None, quick=True)
async def spawn_subagents(context: Context, arguments: SpawnSubagents) -> Result:
    """Run independent tasks side by side, each by a fresh subagent, and get their reports.

    Make each task complete in itself, and have no two write the same file.
    """
    if context.children is not None:
        reports = await _reports(context, context.children)
        text = "\n\n".join(f"Task {number}: {report}" for number, (_, report) in enumerate(reports, 1))
        return Result(text, is_error=not any(done for done, _ in reports))
    places = [name for name in context.run.agents if name.startswith(SUBAGENT)]
    return _dispatch(context, StepKind.SUBAGENT, len(arguments.tasks), places)
