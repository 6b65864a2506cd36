"""The command that brings in what other runtimes made."""

import gc
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from .options import Json


async def import_(
    path: str,
    /,
    *more: str,
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None,
    json: Json = False,
) -> int:
    """Turn transcripts into runs, or a crew or a folder of agents into a template.

    Parameters
    ----------
    path
        A session file of Pi, Claude Code or the Claude Agent SDK; a CrewAI project; or a .claude folder, its
        project, or one agent's file.
    more
        Further session files.
    output
        The template's file, or a folder for it. Without it, the template goes into the current folder.
    """
    from ...ontology.errors import BadInput

    sources = [Path(one).expanduser() for one in (path, *more)]
    if team := next((s for s in sources if s.is_dir() or s.suffix.lower() in (".py", ".md", ".yaml", ".yml")), None):
        from .imported_teams import import_and_show

        if more:
            raise BadInput(f"{team} is no transcript, so import it alone. For many agents, name their folder.")
        import_and_show(team, output, json)
        return 0
    if output:
        raise BadInput(f"--output is for a template, and {path} is no crew or folder of agents.")
    return await _transcripts(sources, json)


async def _transcripts(paths: list[Path], json: bool) -> int:
    """One that is refused does not stop the others."""
    from ...ontology.errors import BadInput
    from .import_report import print_report
    from .output import line, print_json, progress
    from .session import connected

    gc.disable()  # A transcript is millions of objects, and all are needed to the end.
    reports, refusals, are_several = [], 0, len(paths) > 1
    if are_several:
        from ..importing.transcripts.claude import without_subagents

        paths = without_subagents(paths)
    async with connected() as client:
        for index, path in enumerate(paths):
            if index:
                gc.collect(0)
            try:
                reports.append(await client.import_transcript(path))
            except BadInput as error:
                if not are_several:
                    raise
                progress.print(line((str(error), "yellow")))
                refusals += 1
            else:
                if not json:
                    print_report(reports[-1])
    if json:
        print_json(reports if are_several else reports[0])
    return 0 if not refusals else 1 if reports else 2


COMMANDS = (import_,)
