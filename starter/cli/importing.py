"""The command that brings in what other runtimes made."""

import gc
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from .options import Json


async def import_(
    path: str, /, *, output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None, json: Json = False
) -> int:
    """Turn a transcript into a run, or a crew or a folder of agents into a template.

    Parameters
    ----------
    path
        A session file of Pi, Claude Code or the Claude Agent SDK; a CrewAI project; or a .claude folder, its
        project, or one agent's file.
    output
        The template's file, or a folder for it. Without it, the template goes into the current folder.
    """
    source = Path(path).expanduser()
    if source.is_dir() or source.suffix.lower() in (".py", ".md", ".yaml", ".yml"):
        from .imported_teams import import_and_show

        import_and_show(source, output, json)
        return 0
    if output:
        from ...ontology.errors import BadInput

        raise BadInput(f"--output is for a template, and {path} is no crew or folder of agents.")
    return await _transcript(source, json)


async def _transcript(path: Path, json: bool) -> int:
    from .import_report import print_report
    from .output import print_json
    from .session import connected

    gc.disable()  # A transcript is millions of objects, and all are needed to the end.
    async with connected() as client:
        found = await client.import_transcript(path)
    print_json(found) if json else print_report(found)
    return 0


COMMANDS = (import_,)
