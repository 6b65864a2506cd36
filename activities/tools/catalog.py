"""Every tool that can be routed."""

from ...composition.library import Library
from ...ontology.errors import BadInput, choices
from ...settings import Settings
from .commands import run_command
from .conversation import ask_operator, reply
from .declaration import Tool
from .planning import create_plan, read_plan, update_plan
from .reading import list_files, read_file, search_files
from .teamwork import delegate, spawn_subagents
from .web import download_pdf, web_fetch, web_search
from .writing import edit_file, write_file

TOOLS: dict[str, Tool] = {
    tool.name: tool
    for tools in (
        (read_file, list_files, search_files, write_file, edit_file, run_command),
        (web_search, web_fetch, download_pdf),
        (reply, ask_operator, delegate, spawn_subagents, create_plan, read_plan, update_plan),
    )
    for tool in tools
}


def load_library(settings: Settings) -> Library:
    """The library, checked against the tools that exist, with the operator's own entries on top."""
    for name in set(settings.restricted_tools) - TOOLS.keys():
        raise BadInput(f"The setting restricted_tools names no tool {name!r}. {choices(name, TOOLS)}")
    return Library.load({name: tool.group for name, tool in TOOLS.items()}, settings.home / "library")
