"""Commands that list, inspect and follow runs."""

import sys
from typing import Annotated

from cyclopts import Parameter, validators

from .options import Json, RunId


async def runs(
    *,
    project: str | None = None,
    limit: Annotated[int, Parameter(validator=validators.Number(gte=0, lte=10**9))] = 50,
    json: Json = False,
) -> None:
    """List runs, newest first.

    Parameters
    ----------
    project
        Only this project's.
    limit
        How many. 0 lists all.
    """
    from ...ontology.content import one_line
    from .output import print_json, print_table
    from .session import connected
    from .summary import status_of

    async with connected() as client:
        found = await client.runs(limit or None, project)
    if json:
        print_json(found)
    elif found:
        rows = [
            [r.id, status_of(r), f"{r.created_at.astimezone():%b %d %H:%M}", r.project or "", one_line(r.title, 50)]
            for r in found
        ]
        print_table(["RUN", "STATUS", "STARTED", "PROJECT", "REQUEST"], rows)
    else:
        print("No runs.")


async def show(run: RunId, /, *, json: Json = False) -> None:
    """Show a run's steps, result and files."""
    from .output import print_json
    from .session import connected
    from .summary import print_outcome, print_steps

    async with connected() as client:
        handle = await client.run(run)
        found = await handle.get()
    if json:
        print_json(found)
    else:
        print_steps(found)
        print_outcome(found, handle.temporal_url)


async def watch(run: RunId, /, *, json: Json = False) -> int:
    """Follow a run from its start. Ctrl-C leaves it running."""
    from .live import follow
    from .session import conclude, connected

    async with connected() as client:
        handle = await client.run(run)
        await handle.keep_going()
        await follow(client, handle)
        return await conclude(handle, json)


async def wait(run: RunId, /, *, json: Json = False) -> int:
    """Block until a run ends, and exit as `run` does."""
    from .session import conclude, connected

    async with connected() as client:
        handle = await client.run(run)
        await handle.keep_going()
        return await conclude(handle, json)


async def events(run: RunId, /, *, follow: bool = False, after: int = 0, json: Json = False) -> None:
    """Print a run's log as JSON Lines.

    Parameters
    ----------
    follow
        Go on until the run ends.
    after
        Start after this seq.
    """
    from pydantic_core import to_json

    from .session import connected

    write, opening = sys.stdout.buffer.write, b"["
    async with connected() as client:
        async for item in (await client.run(run)).events(after=min(max(after, 0), 2**62), follow=follow):
            write(opening * json + to_json(item.flat()) + b"\n")
            opening = b","
            if follow:
                sys.stdout.flush()
    write((b"[]\n" if opening == b"[" else b"]\n") * json)


COMMANDS = (runs, show, watch, wait, events)
