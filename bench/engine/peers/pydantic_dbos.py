"""Pydantic AI on DBOS, with the tool as a step."""

import os

import uvloop
from dbos import DBOS
from pydantic_ai import Agent, UsageLimits
from pydantic_ai.durable_exec.dbos import DBOSDurability

from ..workload import INSTRUCTIONS, MODEL, text
from .serving import serve

DBOS(config={"name": "bench", "system_database_url": os.environ["DATABASE_URL"], "enable_otlp": False})


@DBOS.step()
async def write_file(path: str, content: str) -> str:
    """Create a file, or replace all of its content."""
    return text(f"wrote {path}")


_AGENT = Agent(
    f"openai-chat:{MODEL}",
    name="writer",
    instructions=INSTRUCTIONS,
    tools=[write_file],
    capabilities=[DBOSDurability()],
)


@DBOS.workflow()
async def run(task: str) -> tuple[str, None]:
    return (await _AGENT.run(task, usage_limits=UsageLimits(request_limit=None))).output, None


async def main() -> None:
    DBOS.launch()
    await serve(run)


if __name__ == "__main__":
    uvloop.run(main())
