"""Commands about sandboxes."""

import shlex
import sys
from typing import Annotated

from cyclopts import App, Parameter

from .options import Json, RunId

Agent = Annotated[str | None, Parameter(help="Use this agent's sandbox, where the team has several.")]
SnapshotId = Annotated[str, Parameter(help="From `longshift snapshot list`.")]

snapshot_app = App(name="snapshot", help="Save what is installed in a sandbox, and start later runs from it.")


async def exec(
    run: RunId, /, *command: str, agent: Agent = None, timeout: int | None = None, json: Json = False
) -> int:
    """Run a command in a run's sandbox, under the same limits and network policy. Exits as the command does.

    Parameters
    ----------
    command
        One shell line in quotes, or a program and its arguments after --.
    timeout
        In seconds.
    """
    from ...ontology.errors import BadInput
    from .output import harmless, out, print_json
    from .session import connected

    if not "".join(command).strip() or (timeout is not None and timeout < 1):
        raise BadInput("Give a command, as in `longshift exec RUN -- ls -l`, and no --timeout below 1.")
    line = command[0] if len(command) == 1 else shlex.join(command)
    async with connected() as client:
        ran = await (await client.run(run)).exec(line, agent=agent, timeout_seconds=timeout)
    if json:
        print_json({"exitCode": ran.exit_code, "output": ran.output})
    elif ran.output:
        print(harmless(ran.output) if out.is_terminal else ran.output, file=sys.stdout)
    return 1 if ran.exit_code is None else ran.exit_code


async def commands(run: RunId, /, *, json: Json = False) -> None:
    """List every command that ran in a run's sandboxes. With --json, each has its output."""
    from ...ontology.content import one_line
    from .output import print_json, print_table
    from .session import connected

    async with connected() as client:
        found = await (await client.run(run)).commands()
    if json:
        return print_json(found)
    rows = [
        [
            *(f"{entry.timestamp.astimezone():%X}", entry.agent_name or "operator", entry.container_name),
            *("-" if entry.exit_code is None else str(entry.exit_code), f"{entry.execution_time_ms / 1000:.1f} s"),
            one_line(entry.command),
        ]
        for entry in found
    ]
    return print_table(["TIME", "BY", "SANDBOX", "EXIT", "TOOK", "COMMAND"], rows)


@snapshot_app.command
async def create(run: RunId, /, *, name: str = "", agent: Agent = None, json: Json = False) -> None:
    """Save the sandbox of an open run, or a persistent one. The workspace is no part of it."""
    from .output import print_json
    from .session import connected

    async with connected() as client:
        made = await (await client.run(run)).snapshot(name, agent=agent)
    print_json(made) if json else print(made.id)


@snapshot_app.command(name="list")
async def list_snapshots(*, project: str | None = None, deleted: bool = False, json: Json = False) -> None:
    """List snapshots, with --deleted also those that can still be restored."""
    from .output import print_json, print_table
    from .session import connected

    async with connected() as client:
        found = await (await client.store()).container_snapshots.listed()
    found = [s for s in found if project in (None, s.project) and (deleted or not s.deleted_at)]
    if json:
        return print_json(found)
    states = ["deleted" if s.deleted_at else "in use" if s.restored_at else "" for s in found]
    rows = [
        [s.id, s.project, f"{s.created_at.astimezone():%F %R}", f"{s.size / 2**20:,.1f} MB", state, s.name]
        for s, state in zip(found, states, strict=True)
    ]
    return print_table(["ID", "PROJECT", "MADE", "SIZE", "STATE", "NAME"], rows)


@snapshot_app.command
async def restore(snapshot: SnapshotId, /, *, json: Json = False) -> None:
    """Start the project's later runs from a snapshot, instead of from the image and init. Undoes its deletion."""
    from .output import harmless, print_json
    from .session import connected

    async with connected() as client:
        rows = (await client.store()).container_snapshots
        await rows.restore((await rows.get(snapshot)).id)
        found = await rows.get(snapshot)
    print_json(found) if json else print(f"Later runs of {harmless(found.project)} start from {found.id}.")


@snapshot_app.command
async def delete(snapshot: SnapshotId, /, *, purge: bool = False, json: Json = False) -> None:
    """Delete a snapshot. It can still be restored, unless --purge also frees its space."""
    from .output import print_json
    from .session import connected

    async with connected() as client:
        rows = (await client.store()).container_snapshots
        found = await rows.get(snapshot)
        await ((await client.sandboxes()).purge(found) if purge else rows.delete(found.id))
    print_json({"deleted": found.id}) if json else print(f"{'Purged' if purge else 'Deleted'} {found.id}.")


COMMANDS = (exec, commands, snapshot_app)
