"""The OpenAI Agents SDK on Temporal."""

import uvloop
from agents import Agent, OpenAIProvider, RunConfig, Runner, set_tracing_disabled
from openai import AsyncOpenAI
from temporalio import activity, workflow
from temporalio.openai_agents import ModelActivityParameters, OpenAIAgentsPlugin
from temporalio.openai_agents.workflow import activity_as_tool

from ..workload import INSTRUCTIONS, MODEL, text
from .on_temporal import TIMEOUT, serve_workflow
from .serving import MOST_TURNS


@activity.defn
async def write_file(path: str, content: str) -> str:
    """Create a file, or replace all of its content."""
    return text(f"wrote {path}")


_TOOLS = [activity_as_tool(write_file, start_to_close_timeout=TIMEOUT)]


@workflow.defn
class Writer:
    @workflow.run
    async def run(self, task: str, _carried: None) -> str:
        agent = Agent(name="writer", instructions=INSTRUCTIONS, model=MODEL, tools=[*_TOOLS])
        asked = [{"role": "user", "content": [{"type": "input_text", "text": task}]}]
        result = await Runner.run(agent, asked, max_turns=MOST_TURNS, run_config=RunConfig(tracing_disabled=True))
        return result.final_output


async def main(*, local: bool) -> None:
    set_tracing_disabled(True)
    plugin = OpenAIAgentsPlugin(
        ModelActivityParameters(start_to_close_timeout=TIMEOUT, use_local_activity=local),
        OpenAIProvider(openai_client=AsyncOpenAI(max_retries=0), use_responses=False),
        add_temporal_spans=False,
    )
    await serve_workflow([plugin], Writer, [write_file])


if __name__ == "__main__":
    uvloop.run(main(local=False))
