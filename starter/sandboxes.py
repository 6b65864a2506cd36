"""An operator's own work in a run's sandbox: commands and snapshots."""

import asyncio
import os
import secrets
from pathlib import Path

from ..activities.sandbox.backends import best_backend, remove_sandbox, remove_snapshot
from ..activities.sandbox.lifecycle import put_away
from ..activities.sandbox.specs import owner_of, snapshot_folder, stations_to_start
from ..activities.sandbox.workbench import Workbench, account
from ..activities.services import PinnedRun, Services
from ..activities.tools.catalog import load_library
from ..ontology import events as ev
from ..ontology.errors import BadInput, choices
from ..ontology.sandboxes import ContainerSnapshot
from ..settings import Settings
from ..store.database import Store
from ..store.log import Position, first
from ..store.tables import ContainerSnapshotRow, Project

_LOGGED_BYTES = 20_000
_SHOWN_BYTES = 50 * 2**20


class Sandboxes:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store, settings
        self._services = Services(settings, store, load_library(settings))

    async def execute(self, run_id: str, command: str, agent: str | None, seconds: int | None) -> ev.CommandRan:
        """The result holds all the output, and the log its start and end."""
        run, bench, is_open = await self._workbench(run_id, agent)
        name, advice = secrets.token_hex(4), "Give a larger --timeout."
        try:
            finished = await bench.run(name, command, seconds or self._settings.command_timeout_seconds)
            ran = bench.record(ev.CommandRan, finished, None, account(finished, _LOGGED_BYTES, advice))
            await self._store.log.append(run.at(f"exec/{name}"), ran, after_end=True)
            return ran.model_copy(update={"output": account(finished, _SHOWN_BYTES, advice)})
        except asyncio.CancelledError:
            await bench.job(name).call_off()
            stopped = ev.CommandRan(command=command, exit_code=None, output="Interrupted.", sandbox=bench.station.name)
            await self._store.log.append(run.at(f"exec/{name}"), stopped, after_end=True)
            raise
        finally:
            if bench.folder.name.startswith("exec-"):
                await remove_sandbox(bench.folder)
            elif not (is_open or await self._store.runs.writer_of(run.project)):
                await put_away(self._services, run, bench.folder)

    async def snapshot(self, run_id: str, name: str, agent: str | None) -> ContainerSnapshot:
        if not name.isprintable() or len(name) > 100:
            raise BadInput("A snapshot's name is up to 100 printable characters.")
        run, bench, _ = await self._workbench(run_id, agent)
        if not bench.folder.exists():
            raise BadInput(
                f"Run {run_id} has no sandbox now. One is there while it runs, or with persistent_container."
            )
        backend = "docker" if (bench.folder / "docker").exists() else "bubblewrap"
        snapshot_id = f"snap-{secrets.token_hex(4)}"
        self._settings.folder("snapshots")
        try:
            size = await bench.sandbox.save(self._folder(snapshot_id))
        except BaseException:
            await remove_snapshot(self._folder(snapshot_id))
            raise
        place = {"project_id": run.project.id or 0, "backend": backend, "base_image": bench.station.image}
        return await self._store.container_snapshots.add(
            ContainerSnapshotRow(id=snapshot_id, name=name, size=size, **place)
        )

    async def purge(self, snapshot: ContainerSnapshot) -> None:
        if project := await self._store.runs.project_named(snapshot.project):
            await self._require_here_and_idle(project)
        await remove_snapshot(self._folder(snapshot.id))
        await self._store.container_snapshots.purge(snapshot.id)

    def _folder(self, snapshot_id: str) -> Path:
        return snapshot_folder(self._settings.home, snapshot_id)

    async def _require_here_and_idle(self, project: Project, but_for: str | None = None) -> None:
        project.refuse_other_host(self._settings.host_id)
        if (writer := await self._store.runs.writer_of(project)) not in (None, but_for):
            raise BadInput(f"Run {writer} is using this workspace. Wait for it to end.")

    async def _workbench(self, run_id: str, agent: str | None) -> tuple[PinnedRun, Workbench, bool]:
        services, is_open = self._services, not (await self._store.runs.status(run_id)).is_final
        if not await services.log.at(Position(run_id, None, "workspace")):
            await self._store.runs.refuse_imported(run_id, "sandbox")
            raise BadInput(f"Run {run_id} has not reached its workspace.")
        run = await services.run(run_id)
        await self._require_here_and_idle(run.project, but_for=run_id)
        names = run.sandboxes_of(run.agent_meant(agent)) if agent else [stations_to_start(run)[0].name]
        if not (names := names or [name for name in run.stations if name == agent]):
            raise BadInput(f"No agent {agent!r}. {choices(agent or '', (node.id for node in run.team.nodes))}")

        start = first(await services.log.at(run.at("sandbox")), ev.SandboxStarted)
        if is_own := bool(start and (is_open or run.team.persistent_container)):
            owner = owner_of(run)
        else:
            owner, backend = f"exec-{os.getpid()}", self._settings.sandbox or await best_backend()
            start = start or ev.SandboxStarted(backend=backend, network=True, description="")
        bench = await Workbench.open(services, run, names[0], owner, "operator/", start)
        bench.outlives_run = True
        if not is_own:  # Running init again would repeat its effects on a finished workspace.
            bench.init_commands = []
        elif is_open and not bench.is_set_up():
            raise BadInput(f"Run {run_id} is still setting up its sandbox.")
        return run, bench, is_open
