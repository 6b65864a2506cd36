"""The tools of MCP servers."""

import asyncio
import base64
import io
from typing import TYPE_CHECKING, Any

from pydantic import ConfigDict
from pydantic_core import to_json

from ...ontology import events as ev
from ...ontology.errors import LongshiftError, choices
from ...ontology.extensions import McpTool, matches, mcp_tool_name, server_of
from ..brevity import may_take_time
from ..mcp.connections import Unavailable
from ..services import PinnedRun, Services
from ..workspace.folder import Refused
from .declaration import Arguments, Context, Effect, Result, Tool
from .images import prepared
from .outside import Interrupted, perform

if TYPE_CHECKING:
    from mcp.types import CallToolResult

_MOST_IMAGES = 4


class _Any(Arguments):
    """The server checks them."""

    model_config = ConfigDict(extra="allow")


def wanted_by(agent: ev.Agent) -> list[str]:
    return [pattern for pattern in (*agent.tools, *agent.requestable) if server_of(pattern)]


def _guards(services: Services, run: PinnedRun) -> list[str]:
    """A misspelt name in one of these would leave the real tool open."""
    return [
        *(pattern for agent in run.agents.values() for pattern in (*agent.restricted, *agent.binding.denied)),
        *(pattern for node in run.team.nodes for pattern in node.exclude_tools or ()),
        *(pattern for hook in services.settings.hooks.values() for pattern in hook.tools),
    ]


async def list_served_tools(services: Services, run: PinnedRun) -> None:
    """Pin what the servers offer now. A server that cannot be reached ends the run before any model call."""
    wishes = [(pattern, agent) for agent in run.agents.values() for pattern in wanted_by(agent)]
    if not wishes or await services.log.at(run.at("tools")):
        return
    may_take_time("ask the MCP servers for their tools")
    offered: dict[str, McpTool] = {}
    for server, vaults in {(server_of(pattern) or "", tuple(agent.binding.vaults)) for pattern, agent in wishes}:
        try:
            listed = await (await services.mcp.connection(run, server, vaults)).tools()
        except Unavailable as error:
            raise LongshiftError(str(error)) from None
        offered |= {mcp_tool_name(server, tool.remote_name): tool for tool in listed}
    for pattern, agent in wishes:
        if not any(matches(name, [pattern]) for name in offered):
            raise LongshiftError(f"No tool {pattern!r} is served for {agent.id}. {choices(pattern, offered)}")
    servers = {tool.server for tool in offered.values()}
    for pattern in (pattern for pattern in _guards(services, run) if server_of(pattern) in servers):
        if not any(matches(name, [pattern]) for name in offered):
            raise LongshiftError(f"No tool {pattern!r} is served, so it cannot be guarded. {choices(pattern, offered)}")
    kept = {name: offered[name] for name in sorted(offered) if matches(name, (pattern for pattern, _ in wishes))}
    await services.log.append(run.at("tools"), ev.ToolsListed(tools=kept))


def as_tool(name: str, listed: McpTool) -> Tool:
    effect = Effect.READ_ONLY if listed.read_only else Effect.REPEATABLE if listed.idempotent else Effect.UNREPEATABLE

    async def handler(context: Context, arguments: Arguments) -> Result:
        place = context.run, listed.server, tuple(context.transcript.agent.binding.vaults)

        async def call() -> Result:
            try:
                connection = await context.services.mcp.connection(*place)
                answer = await connection.call(listed.remote_name, arguments.model_extra or {})
            except Unavailable as error:
                raise Interrupted(error) from None
            result = await asyncio.to_thread(_as_result, answer)
            return Result(connection.scrubber.text(result.text), result.is_error, images=result.images)

        try:  # Connecting has no effect yet, so it comes before the point of no return.
            seconds = (await context.services.mcp.connection(*place)).server.timeout_seconds
        except Unavailable as error:
            raise Refused(f"{error} Nothing was done.") from None
        return await perform(context, effect, seconds, call)

    schema: dict[str, Any] = {"type": "object", "properties": {}} | listed.input_schema
    return Tool(name, listed.description, _Any, handler, listed.server, effect, "Elevated", given_schema=schema)


def _as_result(answer: "CallToolResult") -> Result:
    texts, images = [], []
    for block in answer.content:
        if block.type == "text":
            texts.append(block.text)
        elif block.type == "image" and len(images) < _MOST_IMAGES:
            try:
                caption, image = prepared(io.BytesIO(base64.b64decode(block.data)))
            except (Refused, ValueError) as error:
                texts.append(f"[{error}]")
            else:
                texts.append(f"[{caption}]")
                images.append(image)
        elif block.type == "resource":
            texts.append(getattr(block.resource, "text", f"[Binary data at {block.resource.uri}]"))
        else:
            texts.append(f"[{block.type}: {getattr(block, 'uri', 'not shown')}]")
    structured = to_json(answer.structured_content).decode() if answer.structured_content is not None else ""
    return Result("\n".join(texts) or structured, answer.is_error, images=images)
