"""The command that brings in what other runtimes made."""

from pathlib import Path

from .options import Json


async def import_(path: str, /, *, json: Json = False) -> int:
    """Turn a transcript into a run, or a crew or a folder of agents into a template.

    Parameters
    ----------
    path
        A session file of Pi, Claude Code or the Claude Agent SDK.
    """
    return await _transcript(Path(path).expanduser(), json)


async def _transcript(path: Path, json: bool) -> int:
    from .import_report import print_report
    from .output import print_json
    from .session import connected

    async with connected() as client:
        found = await client.import_transcript(path)
    print_json(found) if json else print_report(found)
    return 0


COMMANDS = (import_,)
