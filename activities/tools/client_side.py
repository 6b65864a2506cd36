"""Tools that whoever started the run carries out."""

from collections.abc import Collection

from pydantic import ConfigDict

from ...composition.schema import ClientTool, TeamConfig
from ...ontology import events as ev
from ...ontology.errors import BadInput
from ...ontology.extensions import server_of
from ..dialogue.receiving import CLIENT
from ..models.narration import clipped
from ..models.replies import as_text
from ..operators.questions import answer_to
from .declaration import Arguments, Context, Effect, Result, Tool

_LONGEST_ARGUMENTS_SHOWN = 20_000


class _Any(Arguments):
    """The client checks them."""

    model_config = ConfigDict(extra="allow")


def client_tools_of(team: TeamConfig, taken: Collection[str]) -> dict[str, Tool]:
    declared: dict[str, ClientTool] = {}
    for tool in (tool for node in team.nodes for tool in node.client_tools or ()):
        if tool.name in taken or server_of(tool.name):
            raise BadInput(f"The client's tool {tool.name} has the name of one of Longshift's own. Rename it.")
        known = declared.setdefault(tool.name, tool)
        if (known.description, known.input_schema) != (tool.description, tool.input_schema):
            raise BadInput(f"Two different tools of the client are called {tool.name}. Rename one.")
    return {name: _as_tool(tool) for name, tool in declared.items()}


def _as_tool(declared: ClientTool) -> Tool:
    async def handler(context: Context, arguments: Arguments) -> Result:
        shown = clipped(as_text(arguments.model_extra or {}), _LONGEST_ARGUMENTS_SHOWN)
        agent, at = context.agent.id, context.run.at(f"{context.tool_use_id}/result", context.transcript.thread)
        text = f"{agent} needs the result of {declared.name} with {shown}"
        answer = await answer_to(context.services, context.run, at, "question", text, agent_id=agent)
        relayed = [ev.ResultRelayed()] * (answer.by == CLIENT)
        # A model's server has no flag for an error, so the words must say it.
        said = f"The call failed. {answer.text}".strip() if relayed and answer.is_error else answer.text
        return Result(clipped(said, context.max_bytes), answer.is_error, events=relayed)

    schema = {"type": "object", "properties": {}} | declared.input_schema
    kind = Effect.UNREPEATABLE
    return Tool(declared.name, declared.description, _Any, handler, None, kind, "Standard", True, given_schema=schema)
