"""A run's files as far as its log knows them, which any machine can work out."""

from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import NamedTuple

from ...ontology import events as ev
from ...ontology.files import Entry, Manifest
from ...store.blobs import MissingBlob
from ...store.database import Store
from ...store.log import EventLog, only
from ...store.tables import Project
from .snapshots import Snapshots

_NEW_FILE, _NEW_FOLDER = Entry("file", mode=0o644), Entry("folder", mode=0o755)


class Known(NamedTuple):
    files: Manifest
    run: str | None = None  # The one that last worked on them.
    as_of: int = 0  # What its commands did after this event is not in them.


async def last_known(log: EventLog, snapshots: Snapshots, run_id: str) -> Known | None:
    """The newest snapshot, with the file tools' changes since. None if the run never reached its workspace."""
    recorded = await log.about(run_id, "workspace.recorded")
    # What a later `restore` replaced is logged here too, but is not the run's work.
    if not (newest := next((item for item in recorded if not item.position.startswith("restore-")), None)):
        return None
    event = only([newest.event], ev.WorkspaceRecorded)
    as_of = min(event.as_of or newest.seq, newest.seq)
    since = (only([item.event], ev.ArtifactWritten) for item in await log.artifacts(run_id) if item.seq > as_of)
    return Known(with_changes(await snapshots.manifest(event.snapshot), since), run_id, as_of)


async def last_known_of_project(store: Store, snapshots: Snapshots, project: Project) -> Known | None:
    if not (record := await store.hosts.newest_record(project)):
        return None
    if record.run and record.is_of_the_run:
        return await last_known(store.log, snapshots, record.run)
    return Known(await snapshots.manifest(record.snapshot))


async def keep_beyond(store: Store, snapshots: Snapshots, project: Project, run_id: str) -> None:
    """Before a run is deleted. If it holds the last word on its project's files, a move would bring back older ones."""
    record = store.blobs.bucket and project.managed and await store.hosts.newest_record(project)
    if record and record.run == run_id:
        async with snapshots.holding(exclusive=False):
            try:
                known = await last_known_of_project(store, snapshots, project)
            except MissingBlob:  # It is from before the bucket. That it cannot be had keeps the project in place.
                known = None
            snapshot = await snapshots.of_stored(known.files) if known else record.snapshot
            await store.hosts.keep_files(project, snapshot, record.at)


def with_changes(recorded: Manifest, changes: Iterable[ev.ArtifactWritten]) -> Manifest:
    files = dict(recorded)
    for change in changes:
        path = PurePosixPath(change.path)
        if not change.draft or path.is_absolute():  # Read from a snapshot, or written to a mount.
            continue
        # A command may have cleared the way, by removing what was there.
        for folder in map(str, path.parents[:-1]):
            if folder not in files or files[folder].kind != "folder":
                files[folder] = _NEW_FOLDER
        old = files.get(change.path, _NEW_FILE)
        if old.kind == "folder":
            files = {name: entry for name, entry in files.items() if not name.startswith(f"{change.path}/")}
        mode = (old if old.kind == "file" else _NEW_FILE).mode
        files[change.path] = Entry("file", change.digest, mode, change.size, change.digest[:16])
    return files
