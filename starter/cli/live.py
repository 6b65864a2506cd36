"""Following a run on the terminal: a line for each thing that happens, and one that shows what is under way."""

import asyncio

from rich.live import Live

from ..client import Longshift
from ..handle import RunHandle
from .narrator import Narrator
from .output import line, progress


async def follow(client: Longshift, run: RunHandle) -> None:
    narrator = Narrator(run.id)
    helpers = [asyncio.create_task(_stream_text(client, run, narrator)), asyncio.create_task(_mind_the_stack(client))]
    try:
        with Live(narrator, console=progress, transient=True, refresh_per_second=8, redirect_stdout=False):
            async for item in run.events(follow=True):
                if told := narrator.tell(item):
                    progress.print(told)
    finally:
        for helper in helpers:
            helper.cancel()
        await asyncio.gather(*helpers, return_exceptions=True)


async def _stream_text(client: Longshift, run: RunHandle, narrator: Narrator) -> None:
    if progress.is_terminal:
        async with (await client.store()).live.watching(run.id, narrator.streaming):
            await asyncio.Event().wait()


async def _mind_the_stack(client: Longshift) -> None:
    """Say why nothing is happening. Starting the stack again would undo a `down` from another terminal."""
    was_running = True
    while True:
        await asyncio.sleep(2)
        if not (running := client.stack.status().running) and was_running:
            progress.print(line(("Part of the stack has stopped. The run goes on after `longshift up`.", "yellow")))
        was_running = running
