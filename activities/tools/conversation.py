"""Tools that speak rather than act."""

import hashlib

from pydantic import Field

from ...ontology import events as ev
from ...ontology.errors import choices
from ..models.narration import fenced
from ..operators.questions import answer_to
from ..workspace.folder import Refused
from .declaration import Arguments, Context, Effect, Result, tool

_MOST_MESSAGES = 20  # In one attempt, so that an agent in a loop floods neither a chat nor a teammate's context.


class Reply(Arguments):
    message: str


@tool(Reply, group=None, effect=Effect.READ_ONLY, quick=True, ends_thread=True)
async def reply(context: Context, arguments: Reply) -> Result:
    """End your work, with your answer or a short account of what you did."""
    return Result("Delivered.")


class AskOperator(Arguments):
    question: str = Field(pattern=r"\S", max_length=20_000)
    default: str | None = None
    """What to assume if the deadline passes."""
    deadline_seconds: int | None = Field(default=None, ge=1, le=10**9)


@tool(AskOperator, group=None, quick=True)
async def ask_operator(context: Context, arguments: AskOperator) -> Result:
    """Ask the person who runs this job, and wait for the answer. It may take days, so ask only what you must."""
    answer = await answer_to(
        context.services,
        context.run,
        context.run.at(f"{context.identity}/question", context.transcript.thread),
        "question",
        arguments.question,
        agent_id=context.transcript.agent.id,
        deadline_seconds=arguments.deadline_seconds,
        default=arguments.default,
    )
    return Result(answer.text)


def _refuse_a_flood(context: Context, name: str) -> None:
    if context.transcript.tool_calls[name] > _MOST_MESSAGES:
        raise Refused(f"Over {_MOST_MESSAGES} calls to {name} in one step. Put the rest in your reply.")


class NotifyOperator(Arguments):
    message: str = Field(pattern=r"\S", max_length=2000)


@tool(NotifyOperator, group=None, quick=True)
async def notify_operator(context: Context, arguments: NotifyOperator) -> Result:
    """Tell the person who runs this job something that should not wait for its end. You get no answer."""
    _refuse_a_flood(context, "notify_operator")
    return Result("Sent. Go on.", events=[ev.OperatorNotified(agent_id=context.agent.id, text=arguments.message)])


class MessageTeammate(Arguments):
    agent_id: str
    message: str = Field(pattern=r"\S", max_length=2000)


@tool(MessageTeammate, group=None, quick=True)
async def message_teammate(context: Context, arguments: MessageTeammate) -> Result:
    """Leave a note for another agent of your team, who reads it when it next works. You get no answer."""
    _refuse_a_flood(context, "message_teammate")
    run, sender = context.run, context.agent.id
    teammates = [node.id for node in run.team.nodes if node.id != sender]
    if (recipient := run.agent_meant(arguments.agent_id)) not in teammates:
        raise Refused(f"No teammate {recipient!r}. {choices(recipient, teammates) if teammates else 'You work alone.'}")
    # With the run in it, since a fork keeps its run's notes and makes calls of the same identity.
    name = ev.FROM_A_TEAMMATE + hashlib.sha256(f"{run.id}/{context.identity}".encode()).hexdigest()[:10]
    text = f"Your teammate {sender} writes:\n{fenced(arguments.message)}"
    await context.services.log.append(run.at(name), ev.SteerQueued(steer_id=name, text=text, agent_id=recipient))
    return Result(f"{recipient} will read it if it works again in this run.")
