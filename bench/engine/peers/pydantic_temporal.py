"""Pydantic AI on Temporal. It continues as new only when it must, since doing so sooner is slower."""

import uvloop
from pydantic_ai import Agent, ModelMessage, RunContext, UsageLimits
from pydantic_ai.durable_exec.temporal import PydanticAIPlugin, TemporalDurability
from temporalio import workflow

from ..workload import INSTRUCTIONS, MODEL, text
from .on_temporal import serve_workflow

_FULL_HISTORY = 40 << 20  # Temporal terminates a workflow at 50 MiB.


async def write_file(path: str, content: str) -> str:
    """Create a file, or replace all of its content."""
    return text(f"wrote {path}")


def _carry_on(context: RunContext[None]) -> None:
    if workflow.info().get_current_history_size() > _FULL_HISTORY:
        workflow.continue_as_new(args=[None, context.messages])


_AGENT = Agent(
    f"openai-chat:{MODEL}",
    name="writer",
    instructions=INSTRUCTIONS,
    tools=[write_file],
    capabilities=[TemporalDurability(continue_as_new=_carry_on)],
)


@workflow.defn
class Writer:
    __pydantic_ai_agents__ = (_AGENT,)

    @workflow.run
    async def run(self, task: str | None, carried: list[ModelMessage] | None) -> str:
        return (await _AGENT.run(task, message_history=carried, usage_limits=UsageLimits(request_limit=None))).output


if __name__ == "__main__":
    uvloop.run(serve_workflow([PydanticAIPlugin()], Writer))
