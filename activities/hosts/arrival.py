"""Putting a moved project's files in place, and telling its runs what was lost. It may be repeated."""

import asyncio
import secrets
from contextlib import suppress

from ...ontology import events as ev
from ...ontology.content import one_line
from ...ontology.files import MOUNT, Manifest, printable
from ...ontology.runs import StepStatus
from ...store.host_tables import Move
from ...store.log import only
from ...store.transcript import Transcript
from ..sandbox.workbench import began_on_lost_host
from ..services import PinnedRun, Services
from ..tools.declaration import identity_of
from ..workspace.folder import Folder, remove_tree
from ..workspace.last_known import Known, last_known_of_project

_MOST_LISTED, _LONGEST_LISTED = 30, 200


async def arrive(services: Services, asking: PinnedRun, move: Move) -> None:
    known = await last_known_of_project(services.store, services.snapshots, asking.project)
    await _put_in_place(services, asking.folder, known.files if known else {})
    open_runs = await services.store.hosts.open_runs(asking.project)
    for run in [await services.read_run(name) for name in dict.fromkeys([*open_runs, asking.id])]:
        await _tell(services, run, move, known if known and known.run == run.id and run.id in open_runs else None)
    await services.store.hosts.note_arrival(move)


async def has_yet_to_hear(services: Services, run: PinnedRun, transcript: Transcript) -> bool:
    """Whether the project has moved, and this agent has made no request since."""
    queued = await services.log.about(run.id, "user.steer_queued") if run.epoch else []
    return any(
        steer.steer_id.startswith(f"{ev.FROM_THE_ENGINE}moved-") and steer.steer_id not in transcript.steers
        for steer in (only([item.event], ev.SteerQueued) for item in queued)
        if steer.agent_id == transcript.agent.id
    )


async def _put_in_place(services: Services, folder: Folder, files: Manifest) -> None:
    """The folder appears whole or not at all, so a try that stalled cannot spoil what another has finished."""
    root = folder.root
    if not root.exists():
        (draft := root.with_name(f".{root.name}.{secrets.token_hex(4)}")).mkdir()
        await services.snapshots.put_back(Folder(draft, MOUNT), files, {})
        if not root.exists():
            draft.rename(root)
    for leftover in root.parent.glob(f".{root.name}.*"):
        with suppress(OSError):
            await asyncio.to_thread(remove_tree, leftover)


async def _tell(services: Services, run: PinnedRun, move: Move, known: Known | None) -> None:
    """`known` is given for the run that was at work on the files."""
    at = run.at(f"moved/{move.id}")
    moved = ev.WorkspaceMoved(from_host=move.from_host, from_path=move.from_path, to_host=run.project.host)
    notice = ev.Notice(text=f"Host {move.from_host} was lost. The project has moved to host {run.project.host}.")
    if known is None:
        await services.log.append(at, moved, notice, after_end=True)
        return
    working = [step for step in await services.store.runs.steps(run.id) if step.status == StepStatus.RUNNING]
    since = services.log.read(run.id, after=known.as_of)
    losses = {
        "lost_commands": [_brief(item.event.command) async for item in since if isinstance(item.event, ev.CommandRan)],
        "unknown_commands": [
            command for step in working for command in await _in_flight(services, run, step.thread_id)
        ],
        "lost_paths": [printable(path) for path, entry in known.files.items() if entry.kind == "unreadable"],
    }
    moved = moved.model_copy(update=losses)
    # A steer reaches an agent before its next request, keeps it from finishing unaware, and outlasts compaction.
    steers = [
        ev.SteerQueued(steer_id=f"{ev.FROM_THE_ENGINE}moved-{move.id}-{agent}", text=_in_words(moved), agent_id=agent)
        for agent in dict.fromkeys(step.agent_id for step in working)
    ]
    async with services.recording(run) as (recorded, _):
        await services.log.append(at, moved, notice, recorded, *steers, after_end=True)


async def _in_flight(services: Services, run: PinnedRun, thread: str) -> list[str]:
    return [
        _brief(str(call.input.get("command")))
        for exchange in (await services.transcript(run, thread)).exchanges[-1:]
        for call in exchange.calls
        if call.tool_use_id not in exchange.results
        and await began_on_lost_host(services, run, identity_of(thread, call.tool_use_id))
    ]


def _brief(command: str) -> str:
    return one_line(command, _LONGEST_LISTED)


def _in_words(moved: ev.WorkspaceMoved) -> str:
    def listed(heading: str, items: list[str]) -> list[str]:
        earlier = [f"- ({len(items) - _MOST_LISTED} more before these)"] * (len(items) > _MOST_LISTED)
        return [heading, *earlier, *(f"- {item}" for item in items[-_MOST_LISTED:])] if items else []

    return "\n".join(
        [
            "The machine that held the workspace was lost, and the work has moved to another. The files are as last "
            "recorded, with all that write_file and edit_file did since. The sandbox is new, so background processes "
            f"and whatever commands made outside {MOUNT} are gone.",
            *listed(
                "These commands ran, but their changes to files are lost. What they did over the network stands:",
                moved.lost_commands,
            ),
            *listed(
                "These were running. Their changes to files are lost, and the rest is unknown:", moved.unknown_commands
            ),
            *listed("These paths had no copy:", moved.lost_paths),
            "No command of yours was run again. Look at the files, and redo what is still needed.",
        ]
    )
