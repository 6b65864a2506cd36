"""LangGraph with the Postgres saver, which commits each step before the next begins."""

import os
import secrets
from collections.abc import Sequence
from typing import Annotated, TypedDict

import uvloop
from langchain_core.messages import AnyMessage, HumanMessage, SystemMessage
from langchain_openai import ChatOpenAI
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import START, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from ..workload import INSTRUCTIONS, MODEL, text
from .serving import MOST_TURNS, serve


async def write_file(path: str, content: str) -> str:
    """Create a file, or replace all of its content."""
    return text(f"wrote {path}")


def _appended(messages: list[AnyMessage], writes: Sequence[list[AnyMessage]]) -> list[AnyMessage]:
    return [*messages, *(message for write in writes for message in write)]


class State(TypedDict):
    # The usual channel stores the whole conversation at each step. This one stores what is new.
    messages: Annotated[list[AnyMessage], DeltaChannel(_appended)]


async def main() -> None:
    model = ChatOpenAI(model=MODEL, base_url=os.environ["OPENAI_BASE_URL"]).bind_tools([write_file])

    async def ask(state: State) -> State:
        return {"messages": [await model.ainvoke([SystemMessage(INSTRUCTIONS), *state["messages"]])]}

    async def route(state: State) -> str:
        return tools_condition(state["messages"])

    graph = StateGraph(State).add_node("model", ask).add_node("tools", ToolNode([write_file]))
    graph.add_edge(START, "model").add_conditional_edges("model", route).add_edge("tools", "model")
    async with AsyncPostgresSaver.from_conn_string(os.environ["DATABASE_URL"]) as saver:
        await saver.setup()
        agent = graph.compile(checkpointer=saver)

        async def run(task: str) -> tuple[str, None]:
            config = {"configurable": {"thread_id": secrets.token_hex(8)}, "recursion_limit": 2 * MOST_TURNS}
            ended = await agent.ainvoke({"messages": [HumanMessage(task)]}, config, durability="sync")
            return ended["messages"][-1].content, None

        await serve(run)


if __name__ == "__main__":
    uvloop.run(main())
