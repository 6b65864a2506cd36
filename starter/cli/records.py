"""Commands about what a run left: its files, its audit, its replies and its histories."""

import sys
from pathlib import Path

from .options import Json, RunId


def _print_diff(text: str) -> None:
    """Exact when piped, so that it can be applied."""
    from .output import line, out

    if not out.is_terminal:
        sys.stdout.buffer.write(text.encode())
        return
    for row in text.splitlines():
        out.print(line((row, {"+": "green", "-": "red", "@": "cyan"}.get(row[:1], ""))))


async def diff(run: RunId, /, *, step: int | None = None, json: Json = False) -> None:
    """Show what a run changed, as a unified diff.

    Parameters
    ----------
    step
        Only what changed during this step.
    """
    from .output import print_json
    from .session import connected

    async with connected() as client:
        text = await (await client.run(run)).diff(step)
    print_json({"diff": text}) if json else _print_diff(text)


async def artifacts(run: RunId, path: str | None = None, /, *, json: Json = False) -> None:
    """List each version that a run made of its files. With PATH, show that file's changes one by one."""
    from .output import line, out, print_json, print_table
    from .session import connected

    async with connected() as client:
        handle = await client.run(run)
        await (await client.store()).runs.refuse_imported(handle.id, "recorded files")
        found = await handle.artifacts(path)
    if json:
        print_json(found)
    elif not found:
        print("The run wrote no such file.")
    elif path is None:
        rows = [[v.path, f"v{v.version}", v.agent_id, v.thread_id or "", f"{v.size:,} B"] for v in found]
        print_table(["FILE", "VERSION", "AUTHOR", "STEP", "SIZE"], rows)
    for version in found if path and not json else ():
        out.print(line((f"{version.path} v{version.version}, by {version.agent_id}", "bold")))
        sys.stdout.flush()
        _print_diff(version.diff)


async def audit(run: RunId, /, *, json: Json = False) -> None:
    """List a run's tool calls, with their security level and who allowed them."""
    from ...ontology.content import one_line
    from .output import print_json, print_table
    from .session import connected

    async with connected() as client:
        entries = await (await client.store()).reports.tool_audit((await client.run(run)).id)
    if json:
        print_json(entries)
        return
    rows = [
        [
            *(entry[key] for key in ("agentId", "toolName", "securityLevel")),
            f"by {entry['approvedBy']}" if entry["approvedBy"] else "yes" if entry["allowed"] else "no",
            *(one_line(entry[key], 50) for key in ("argsJson", "resultSummary")),
        ]
        for entry in entries
    ]
    print_table(["AGENT", "TOOL", "LEVEL", "ALLOWED", "ARGUMENTS", "RESULT"], rows)


async def record(run: RunId, /, *, json: Json = True) -> None:
    """Print a run's model replies as a recording, for `run --recording` and `demo`."""
    from .output import print_json
    from .session import connected

    async with connected() as client:
        print_json(await (await client.run(run)).record())


async def replay(*runs_or_files: str, export: Path | None = None, json: Json = False) -> int:
    """Check that the installed code can replay histories, child workflows included. Exits with 1 if not.

    Parameters
    ----------
    runs_or_files
        Runs, history files, or folders of them. With none: all that is open, and the 20 newest runs.
    export
        Also save the histories in this folder.
    """
    from ...ontology.errors import BadInput
    from ...ontology.leases import arbiter_id
    from ...ontology.operators import finishing_workflow_id
    from .. import histories
    from ..gpus import open_arbiters
    from .output import line, out, print_json
    from .session import connected

    found = [
        history for name in runs_or_files if Path(name).exists() for history in histories.read_histories(Path(name))
    ]
    names = [name for name in runs_or_files if not Path(name).exists()]
    if names or not runs_or_files:
        async with connected() as client:
            store, temporal = await client.store(), await client.temporal(worker=False)
            if not names:
                names = [finishing_workflow_id(project) for project, _ in await store.finishing.unfinished()]
                names += [
                    *await open_arbiters(temporal),
                    *(row["id"] for row in await store.runs.open_rows()),
                    *(run.id for run in await client.runs()),
                ]
            for name in dict.fromkeys(names):
                workflow_id = name if name.startswith(("finish-", arbiter_id(""))) else (await client.run(name)).id
                if (
                    not (family := [history async for history in histories.family(temporal, workflow_id)])
                    and runs_or_files
                ):
                    await store.runs.refuse_imported(workflow_id, "workflow history")
                    raise BadInput(f"Temporal has no history of {workflow_id}.")
                found += family
    found = list({history.run_id: history for history in found}.values())
    for history in found if export else ():
        histories.export(history, export or Path())

    results = await histories.replay(found)
    mismatches = [result for result in results if result.mismatch]
    if json:
        print_json(results)
    else:
        for result in mismatches:
            out.print(line(("✗ ", "red"), f"{result.workflow_type} {result.workflow_id}: {result.mismatch}"))
        print(f"{len(results) - len(mismatches)} of {len(results)} histories replay.")
    return int(bool(mismatches))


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
    from .session import connected
    from .summary import print_files

    async with connected() as client:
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

    A project's summaries and lessons outlive it. `longshift memory erase` removes them.
    Its schedules are paused, and its deployments stay.

    Parameters
    ----------
    project
        Delete this project, its runs, its memories, and its workspace if Longshift made it.
    """
    import shlex
    from dataclasses import asdict

    from ...ontology.errors import BadInput
    from ...store.memory.entries import Filter
    from .output import harmless, print_json
    from .session import connected

    if (run is None) == (project is None):
        raise BadInput("Name a run, or give --project NAME.")
    async with connected() as client:
        if project is None:
            handle = await client.run(run or "")
            await handle.delete()
            deleted, notes, more = handle.id, [], {}
        else:
            remains = await client.delete_project(deleted := project)
            notes = [
                *(f"Schedule {n} is paused. To remove it: longshift schedule remove {n}" for n in remains.schedules),
                *(f"Deployment {n} stays. To remove it: longshift deployment remove {n}" for n in remains.deployments),
            ]
            more = asdict(remains) | {"notes": notes}
        left = Filter(project=project, run=None if project else deleted, shown="all")
        kept = [entry.id for entry in await (await client.store()).memory.listed(left) if entry.state != "erased"]
    if json:
        return print_json({"deleted": deleted, "remembered": kept} | more)
    print(f"Deleted {harmless(deleted)}.", *notes, sep="\n")
    if kept:
        which = harmless(shlex.join(["--project" if project else "--run", deleted]))
        print(f"What is remembered of it stays ({len(kept)}). To see it, or erase it:")
        print(f"  longshift memory list {which}\n  longshift memory erase {which}")
    return None


COMMANDS = (diff, artifacts, audit, restore, delete, record, replay)
