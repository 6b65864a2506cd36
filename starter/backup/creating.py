"""Taking a backup.

While Temporal is stopped no run takes a further step, so what is saved is what a crash at that moment would leave.
The workers stay up, and a model request under way is neither lost nor made again.
"""

import asyncio
import sqlite3
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing
from datetime import UTC, datetime
from pathlib import Path

from sqlmodel import select

from ...activities.locks import exclusively
from ...activities.workspace.snapshots import Snapshots
from ...ontology.base import Public
from ...ontology.errors import BadInput
from ...store import dumps
from ...store.database import Store, open_store
from ...store.tables import Project
from ..stack.stack import Stack
from .archive import HOME, TEMPORAL, Manifest, Writer, refuse_existing, table_entry

# Processes, ports and sandboxes belong to a machine, and are made anew.
_NOT_SAVED = ("stack", "logs", "sandboxes", "units", "lost+found")
_MOST_NAMED = 5


class Backup(Public):
    file: str
    size: int
    runs: int
    not_included: list[str]


async def create_backup(stack: Stack, written: Path) -> Backup:
    settings, file = stack.settings, written.expanduser().parent.resolve() / written.name
    refuse_existing(file)
    if not file.parent.is_dir():
        raise BadInput(f"{file.parent} is not a folder.")
    if file.is_relative_to(settings.home):
        raise BadInput(f"{file} is inside the home that it would save. Choose another place.")

    await stack.database_up()
    async with open_store(settings, stack.database_url) as store, Snapshots(store, settings).holding(exclusive=False):
        saved = [path for path in sorted(settings.home.iterdir()) if _is_saved(path, stack)]
        with Writer.to(file) as writer:
            async with _standing_still(stack):
                moment, has_temporal = datetime.now(UTC), await asyncio.to_thread(_add_temporal, stack, writer)
                dumped = await dumps.dump(store.engine, lambda table: writer.entry(table_entry(table)))
                for path in saved:
                    await asyncio.to_thread(writer.add, f"{HOME}/{path.name}", path)
            # Blobs never change, and no sweep runs meanwhile, so runs need not wait for these.
            await asyncio.to_thread(writer.add, f"{HOME}/blobs", settings.folder("blobs"))
            gaps = list(_gaps(stack, await _projects(store), writer.unreadable))
            writer.add_manifest(
                Manifest(
                    created_at=moment,
                    home=str(settings.home),
                    dump=dumped,
                    has_temporal=has_temporal,
                    not_included=gaps,
                )
            )
    return Backup(file=str(file), size=file.stat().st_size, runs=dumped.runs, not_included=gaps)


def _is_saved(path: Path, stack: Stack) -> bool:
    return path.name not in (*_NOT_SAVED, "blobs") and not stack.settings.cache.is_relative_to(path)


@asynccontextmanager
async def _standing_still(stack: Stack) -> AsyncIterator[None]:
    was_running = False
    try:
        async with exclusively(stack.temporal.folder / "lock"):  # Or any command would start Temporal again.
            if was_running := stack.uses_own_temporal and bool(stack.temporal.daemon.pid):
                await stack.temporal.daemon.stop()
            yield
    finally:
        if was_running:
            await stack.up(worker=False)


def _add_temporal(stack: Stack, writer: Writer) -> bool:
    if not (stack.uses_own_temporal and (state := stack.temporal.folder / TEMPORAL).exists()):
        return False
    with tempfile.TemporaryDirectory(dir=state.parent) as scratch:
        # By way of SQLite, since the newest part may still be in its write-ahead log.
        with closing(sqlite3.connect(state)) as source, closing(sqlite3.connect(copy := Path(scratch, TEMPORAL))) as to:
            source.backup(to)
        writer.add(TEMPORAL, copy)
    return True


async def _projects(store: Store) -> list[Project]:
    async with store.runs.session() as session:
        return list(await session.exec(select(Project)))


def _some(names: list[str]) -> str:
    return ", ".join(names[:_MOST_NAMED]) + f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)


def _gaps(stack: Stack, projects: list[Project], unreadable: list[str]) -> Iterator[str]:
    settings = stack.settings
    if not stack.uses_own_temporal:
        yield "your Temporal cluster's histories. Without them, a restore ends the runs that were open."
    if settings.secret_key:
        yield "secret_key, unless it is in config.toml. The new home needs the same one to read stored keys."
    if settings.blob_url:
        yield "the bucket of blob_url. Give a restored home its own copy, since it deletes what it does not use."
    if folders := [project.local_path for project in projects if not project.managed]:
        yield f"your own folders: {_some(folders)}."
    if hosts := sorted({project.host for project in projects} - {settings.host_id}):
        yield f"the workspaces on other hosts: {_some(hosts)}."
    if unreadable:
        yield f"what this user may not read: {_some(unreadable)}."
