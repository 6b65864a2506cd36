"""Every tool that can be routed."""

from ...composition.library import Library
from ...settings import Settings
from .commands import run_command
from .conversation import reply
from .declaration import Tool
from .reading import list_files, read_file, search_files
from .writing import edit_file, write_file

TOOLS: dict[str, Tool] = {
    tool.name: tool for tool in (read_file, list_files, search_files, write_file, edit_file, run_command, reply)
}


def load_library(settings: Settings) -> Library:
    """The library, checked against the tools that exist, with the operator's own entries on top."""
    return Library.load({name: tool.group for name, tool in TOOLS.items()}, settings.home / "library")
