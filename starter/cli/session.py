"""What the commands about runs share: a client, and following a run to its end."""

import asyncio
import sys
from contextlib import AbstractAsyncContextManager

from ...ontology.views import Run
from ..client import Longshift
from ..handle import RunHandle
from .live import follow
from .output import line, out, print_json, progress, report
from .summary import exit_status, print_outcome, status_of


def connected() -> AbstractAsyncContextManager[Longshift]:
    return Longshift.connect(report=report, source_agent="cli")


def text_or_input(text: str) -> str:
    return sys.stdin.buffer.read(1 << 21).decode("utf-8-sig", errors="replace") if text == "-" else text


def acknowledge(state: Run, json: bool) -> None:
    print_json(state) if json else out.print(line(f"{state.id} is ", status_of(state), "."))


async def conclude(handle: RunHandle, json: bool) -> int:
    ended = await handle.wait()
    print_json(ended) if json else print_outcome(ended, handle.temporal_url)
    return exit_status(ended)


async def attend(client: Longshift, handle: RunHandle, *, detach: bool, json: bool) -> int:
    """Show a run that this command started. Ctrl-C pauses it."""
    if detach:
        print_json(await handle.admitted()) if json else print(handle.id)
        return 0
    try:
        progress.print(line((f"Run {handle.id}", "bold")))
        await follow(client, handle)
    except asyncio.CancelledError:
        if not (await handle.get()).status.is_final:
            paused = await handle.pause()
            progress.print(line(("Paused.", "yellow"), " To go on, or to end it:"))
            progress.print(f"  longshift resume {handle.id}\n  longshift cancel {handle.id}")
            if json:
                print_json(paused)
            return 130
    return await conclude(handle, json)


def new_project_name(project: str) -> str:
    from ...ontology.errors import BadInput
    from ...ontology.runs import usable_project_name

    try:
        usable_project_name(project)
    except ValueError as error:
        raise BadInput(f"--project {error}") from None
    return project


async def begin_project(client: "Longshift", project: str) -> None:
    """Makes it, unless it exists."""
    store = await client.store()
    if not await store.runs.project_named(project):
        await store.projects.add(new_project_name(project))
