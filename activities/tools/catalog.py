"""Every tool that can be routed."""

from functools import cache

from ...composition.library import Library
from ...ontology import events as ev
from ...ontology.errors import BadInput
from ...ontology.extensions import matches, server_of
from ...settings import Settings
from ...store.log import only
from ..services import PinnedRun, Services
from .client_side import client_tools_of
from .comfyui import comfyui_image, comfyui_restyle, comfyui_video
from .commands import run_command
from .conversation import ask_operator, message_teammate, notify_operator, reply
from .declaration import Tool
from .film import cut_film
from .installed import installed_tools
from .knowledge import search_knowledge, write_knowledge
from .memory import MEMORY_TOOLS
from .memory_stores import MEMORY_STORE_TOOLS
from .planning import create_plan, read_plan, update_plan
from .previewing import preview
from .reading import list_files, read_file, search_files
from .served import as_tool, wanted_by
from .skills import load_skill
from .speech import SPEECH_TOOLS
from .teamwork import delegate, spawn_subagents
from .web import download_pdf, web_fetch, web_search
from .writing import edit_file, write_file

_BUILT_IN = (
    *(read_file, list_files, search_files, write_file, edit_file, run_command, preview, load_skill),
    *(web_search, web_fetch, download_pdf, search_knowledge, write_knowledge),
    *(reply, ask_operator, notify_operator, message_teammate),
    *(delegate, spawn_subagents, create_plan, read_plan, update_plan),
    *(comfyui_image, comfyui_restyle, comfyui_video),
    *(*SPEECH_TOOLS, cut_film),
    *MEMORY_TOOLS,
    *MEMORY_STORE_TOOLS,
)


@cache
def local_tools() -> dict[str, Tool]:
    tools: dict[str, Tool] = {}
    for tool in (*_BUILT_IN, *installed_tools()):
        if tools.setdefault(tool.name, tool) is not tool:
            raise BadInput(f"Two tools are called {tool.name}. Rename the one in the entry points longshift.tools.")
    return tools


async def tools_of(services: Services, run: PinnedRun) -> dict[str, Tool]:
    if run.tools is None:
        tools, is_served = (
            local_tools() | client_tools_of(run.team, local_tools()),
            any(map(wanted_by, run.agents.values())),
        )
        listed = only(await services.log.at(run.at("tools")), ev.ToolsListed).tools if is_served else {}
        held = {name for agent in run.agents.values() for name in (*agent.tools, *agent.requestable)}
        for name in (name for name in held if name not in tools and not server_of(name)):
            raise BadInput(f"The tool {name} is not installed on the worker on host {services.settings.host_id}.")
        run.tools = tools | {name: as_tool(name, tool) for name, tool in listed.items()}
    return run.tools


def require_tools(library: Library, patterns: list[str], where: str) -> None:
    """A guard with a misspelt name would guard nothing."""
    for pattern in patterns:
        spans_servers = pattern.startswith(("*", "mcp__*"))
        if not (library.has_tool(pattern) or spans_servers or any(matches(n, [pattern]) for n in library.tool_groups)):
            raise BadInput(f"{where}: {library.no_tool(pattern)}")


def load_library(settings: Settings) -> Library:
    """The library, checked against the tools that exist, with the operator's own entries on top."""
    groups = {name: tool.group for name, tool in local_tools().items()}
    for name in settings.mcp_servers.keys() & {"custom", *groups.values()}:
        raise BadInput(f"The setting mcp_servers.{name} has the name of a built-in group of tools. Rename it.")
    library = Library.load(groups, settings.home / "library", settings.mcp_servers.keys(), settings.hooks.keys())
    require_tools(library, settings.restricted_tools, "The setting restricted_tools")
    for name, hook in settings.hooks.items():
        require_tools(library, hook.tools, f"The setting hooks.{name}.tools")
    return library
