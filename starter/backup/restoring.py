"""Making a home from a backup. It is put together aside, and moved into place only once it is whole and safe."""

import asyncio
import os
from datetime import datetime
from pathlib import Path

from sqlmodel import select

from ...activities.locks import exclusively
from ...activities.programs import Report
from ...activities.services import Services
from ...activities.tools.catalog import load_library
from ...activities.workspace.folder import remove_tree
from ...ontology.base import Public
from ...ontology.errors import BadInput
from ...settings import Settings
from ...store import dumps
from ...store.database import Store, open_store
from ...store.tables import Project
from ..connection import connect_temporal
from ..deployments import hold_deployments
from ..schedules import hold_schedules
from ..stack.stack import Stack
from .archive import HOME, TEMPORAL, Manifest, table_entry, unpack
from .open_runs import OpenRun, end_open_runs, hold_open_runs

_ASIDE, _CONFIG = ".restoring", "config.toml"
_SET_ASIDE_CONFIG = "config.restored.toml"


class Restored(Public):
    home: str
    as_of: datetime
    runs: int
    open_runs: list[OpenRun]
    notes: list[str]


async def restore_backup(settings: Settings, file: Path, report: Report, *, temporal_restored: bool) -> Restored:
    home, aside = settings.home, settings.home / _ASIDE
    async with exclusively(settings.folder("stack") / "lock"):  # No command starts a server here meanwhile.
        _refuse_data(home)
        await _clear_away(aside, settings)
        try:
            aside.mkdir(mode=0o700)
            manifest = await asyncio.to_thread(unpack, file.expanduser(), aside)
            notes = [f"Not in the backup: {gap}" for gap in manifest.not_included] + _choose_config(home, aside / HOME)
            stack = Stack(Settings.load(aside / HOME), report)
            open_runs, held = await _fill(stack, manifest, aside, home, temporal_restored)
            await stack.down()
            _move_in(aside / HOME, home)
        finally:
            await _clear_away(aside, settings)
    return Restored(
        home=str(home), as_of=manifest.created_at, runs=manifest.dump.runs, open_runs=open_runs, notes=notes + held
    )


def _refuse_data(home: Path) -> None:
    """Commands that only look, such as `status`, leave empty folders, ports and logs."""
    for path in home.iterdir():
        if path.name in (_ASIDE, _CONFIG, "logs", "lost+found"):
            continue
        held = list(path.iterdir()) if path.is_dir() and not path.is_symlink() else [path]
        if any(path.name != "stack" or not (one.suffix == ".port" or one.name == "lock") for one in held):
            raise BadInput(f"{home} is in use: it holds {path.name}. Set LONGSHIFT_HOME to a new folder.")


async def _clear_away(aside: Path, settings: Settings) -> None:
    if (aside / HOME / "stack").is_dir():
        await Stack(Settings(home=aside / HOME, cache=settings.cache)).down()
    await asyncio.to_thread(remove_tree, aside)


def _choose_config(home: Path, new: Path) -> list[str]:
    """One that was put in the new home names the new servers, so it wins."""
    if not (home / _CONFIG).exists():
        return []
    if had_one := (new / _CONFIG).exists():
        (new / _CONFIG).replace(new / _SET_ASIDE_CONFIG)
    (new / _CONFIG).write_bytes((home / _CONFIG).read_bytes())
    return [f"This home's {_CONFIG} was kept. That of the backup is {_SET_ASIDE_CONFIG}."] * had_one


async def _fill(
    stack: Stack, manifest: Manifest, aside: Path, home: Path, temporal_restored: bool
) -> tuple[list[OpenRun], list[str]]:
    """Gives the runs that were open, and a note on each other thing that now waits for a person."""
    settings, brings_temporal = stack.settings, manifest.has_temporal and stack.uses_own_temporal
    if temporal_restored and stack.uses_own_temporal:
        raise BadInput("--temporal-restored is for a cluster of your own, and TEMPORAL_ADDRESS names none.")
    if brings_temporal:
        (aside / TEMPORAL).rename(stack.temporal.folder / TEMPORAL)
    # All that can refuse comes before the rows go in, since an outside database keeps them.
    library = load_library(settings)
    await (stack.up(worker=False) if brings_temporal else stack.database_up())
    temporal = await connect_temporal(stack) if brings_temporal or temporal_restored else None
    await dumps.load(stack.database_url, manifest.dump, lambda table: aside / table_entry(table))
    async with open_store(settings, stack.database_url) as store:
        await _move_workspaces(store, settings, Path(manifest.home), home)
        held = await hold_schedules(store, temporal) + await hold_deployments(store)
        if temporal is None:
            return await end_open_runs(store, manifest.created_at), held
        return await hold_open_runs(Services(settings, store, library), temporal, manifest.created_at), held


async def _move_workspaces(store: Store, settings: Settings, old: Path, new: Path) -> None:
    async with store.runs.session() as session, session.begin():
        for project in await session.exec(select(Project).where(Project.host == settings.host_id)):
            folder = Path(project.local_path)
            if folder.parent.is_relative_to(old / "workspaces") and ".." not in folder.parts:
                project.local_path = str(new / folder.relative_to(old))
            elif project.managed:  # Deleting its project would delete that folder.
                project.managed = False


def _move_in(new: Path, home: Path) -> None:
    """The servers' state goes last, so a home that has it has everything."""
    os.sync()
    for path in sorted(new.iterdir(), key=lambda path: path.name == "stack"):
        if path.name == "stack":
            for part in path.iterdir():
                if part.name != "lock":
                    part.replace(home / "stack" / part.name)
        elif not (path.name in (_CONFIG, "logs") and (home / path.name).exists()):
            path.replace(home / path.name)
    os.sync()
