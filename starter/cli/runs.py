"""Commands that start, read and operate runs."""

import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter, validators

from .options import Json, RunId

if TYPE_CHECKING:
    from ...ontology.views import Run
    from ..client import Longshift, RunHandle


@asynccontextmanager
async def _client() -> AsyncIterator["Longshift"]:
    from ..client import Longshift
    from .output import report

    async with Longshift.connect(report=report) as client:
        yield client


async def _conclude(handle: "RunHandle", json: bool) -> int:
    from .output import print_json
    from .summary import exit_status, print_outcome

    ended = await handle.wait()
    print_json(ended) if json else print_outcome(ended, handle.temporal_url)
    return exit_status(ended)


def _acknowledge(state: "Run", json: bool) -> None:
    from .output import line, out, print_json
    from .summary import status_of

    print_json(state) if json else out.print(line(f"{state.id} is ", status_of(state), "."))


async def run(
    template: str,
    message: Annotated[str, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    model: Annotated[str | None, Parameter(name=["--model", "--model-id"])] = None,
    workspace: str | None = None,
    project: str | None = None,
    detach: bool = False,
    rubric: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None,
    rubric_iterations: int = 3,
    preferred_instance: str | None = None,
    max_tokens: int | None = None,
    context_window: int | None = None,
    reasoning_effort: str | None = None,
    subagent_instance: str | None = None,
    verifier_instance: str | None = None,
    json: Json = False,
) -> int:
    """Run a team and show its progress.

    Exits with 0 when the run completes, 3 when it completes with review notes, and 1 when it fails.

    Parameters
    ----------
    template
        A shipped template's id, or a file.
    message
        What the team should do. With -, it is read from standard input.
    model
        The model of every agent: a name, local, or local:REPO.
    workspace
        The folder to work in. Without it, the run gets a new one.
    project
        A name for the workspace, so that later runs can go on in it.
    detach
        Print the run's id and return at once.
    rubric
        Something that must be true of the result. May be repeated. A grader checks each.
    rubric_iterations
        How often the team may work on it in all.
    preferred_instance
        The slot of every agent.
    max_tokens
        The longest reply.
    context_window
        Tokens that a conversation may grow to before it is compacted.
    reasoning_effort
        low, medium, high or xhigh.
    subagent_instance
        The slot of spawned subagents.
    verifier_instance
        The slot of the step verifier.
    """
    import asyncio

    from .live import follow
    from .output import line, print_json, progress

    overrides = {
        "modelId": model,
        "preferredInstance": preferred_instance,
        "maxTokens": max_tokens,
        "contextWindow": context_window,
        "reasoningEffort": reasoning_effort,
        "subagentInstance": subagent_instance,
        "verifierInstance": verifier_instance,
    }
    outcome = {"rubric": "\n".join(rubric), "maxIterations": rubric_iterations} if rubric else None
    if message == "-":
        message = sys.stdin.buffer.read(1 << 21).decode("utf-8-sig", errors="replace")
    async with _client() as client:
        handle = await client.start(
            template,
            message,
            workspace=workspace,
            project=project,
            overrides=overrides,
            outcome=outcome,
            source_agent="cli",
        )
        if detach:
            print_json(await handle.admitted()) if json else print(handle.id)
            return 0
        try:
            progress.print(line((f"Run {handle.id}", "bold")))
            await follow(client, handle)
        except asyncio.CancelledError:  # Ctrl-C.
            if (await handle.get()).status.is_final:
                return await _conclude(handle, json)
            paused = await handle.pause()
            progress.print(line(("Paused.", "yellow"), " To go on, or to end it:"))
            progress.print(f"  longshift resume {handle.id}\n  longshift cancel {handle.id}")
            if json:
                print_json(paused)
            return 130
        return await _conclude(handle, json)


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
    from .summary import status_of

    async with _client() as client:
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
    from .summary import print_outcome, print_steps

    async with _client() as client:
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

    async with _client() as client:
        handle = await client.run(run)
        await handle.keep_going()
        await follow(client, handle)
        return await _conclude(handle, json)


async def wait(run: RunId, /, *, json: Json = False) -> int:
    """Block until a run ends, and exit as `run` does."""
    async with _client() as client:
        handle = await client.run(run)
        await handle.keep_going()
        return await _conclude(handle, json)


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

    write, opening = sys.stdout.buffer.write, b"["
    async with _client() as client:
        async for item in (await client.run(run)).events(after=min(max(after, 0), 2**62), follow=follow):
            write(opening * json + to_json(item.flat()) + b"\n")
            opening = b","
            if follow:
                sys.stdout.flush()
    write((b"[]\n" if opening == b"[" else b"]\n") * json)


async def pause(run: RunId, /, *, json: Json = False) -> None:
    """Pause a run. The request or command under way finishes first."""
    async with _client() as client:
        _acknowledge(await (await client.run(run)).pause(), json)


async def resume(run: RunId, /, *, move_endpoint: bool = False, json: Json = False) -> None:
    """Resume a run. This command's API key replaces the run's if it is for the same endpoint.

    Parameters
    ----------
    move_endpoint
        Use this command's endpoint and key from now on.
    """
    async with _client() as client:
        _acknowledge(await (await client.run(run)).resume(move_endpoint=move_endpoint), json)


async def cancel(run: RunId, /, *, json: Json = False) -> None:
    """End a run and its commands. Its files stay."""
    async with _client() as client:
        _acknowledge(await (await client.run(run)).cancel(), json)


async def restore(run: RunId, /, *, undo: bool = False, to: str | None = None, json: Json = False) -> None:
    """Put a workspace back as it was before a run.

    Parameters
    ----------
    undo
        Put it back as it was before the last restore instead.
    to
        Put it back as an earlier restore found it, by the id that it printed.
    """
    from .output import print_json
    from .summary import print_files

    async with _client() as client:
        handle = await client.run(run)
        done = await handle.restore(undo=undo, to=to)
    if json:
        print_json(done)
    elif done.changes:
        print_files(done.changes)
        print(f"Restored. To get back what was there: longshift restore {handle.id} --to {done.replaced[:12]}")
    else:
        print("No file's content had to change.")


async def delete(run: RunId | None = None, /, *, project: str | None = None, json: Json = False) -> None:
    """Delete what is stored about a run or a project. A folder of your own is never deleted.

    Parameters
    ----------
    project
        Delete this project, its runs, and its workspace if Longshift made it.
    """
    from ...ontology.errors import BadInput
    from .output import harmless, print_json

    if (run is None) == (project is None):
        raise BadInput("Name a run, or give --project NAME.")
    async with _client() as client:
        if project is None:
            handle = await client.run(run or "")
            await handle.delete()
            deleted = handle.id
        else:
            await client.delete_project(deleted := project)
    print_json({"deleted": deleted}) if json else print(f"Deleted {harmless(deleted)}.")


COMMANDS = (run, runs, show, watch, wait, events, pause, resume, cancel, restore, delete)
