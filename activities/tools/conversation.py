"""Tools that speak rather than act."""

from pydantic import Field

from ..operators.questions import answer_to
from .declaration import Arguments, Context, Effect, Result, tool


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
