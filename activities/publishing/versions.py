"""Making a version from what a run recorded. It needs nothing of the run afterwards."""

import posixpath

from ...composition.schema import ProjectTemplate
from ...ontology import events as ev
from ...ontology.deployments import Publication, Recipe
from ...ontology.errors import BadInput
from ...ontology.files import MOUNT, Manifest, printable
from ...ontology.pages import is_hidden, some_of
from ...ontology.runs import ForkPoint
from ...ontology.secret_names import is_secret
from ...store.database import Store
from ...store.deployments import VersionRow
from ...store.log import Position, first
from ...store.tables import BuildRun, Project
from ..lineage import find_cut
from ..sandbox.specs import limits_of
from ..sandbox.stations import stations_of
from ..workspace.last_known import last_known
from ..workspace.snapshots import Snapshots

_MOST_LEFT_OUT_NAMED = 100


async def version_of(
    store: Store, snapshots: Snapshots, wish: Publication, run: BuildRun, project: Project
) -> VersionRow:
    """Hold the blobs until it is stored."""
    folder = posixpath.relpath(posixpath.join(MOUNT, wish.path), MOUNT)
    files = _below(await _recorded(store, snapshots, run.id, wish.after_step), folder)
    left_out: list[str] = []
    if not wish.command:
        files = {path: entry for path, entry in files.items() if entry.kind == "file" and not is_hidden(path)}
        left_out = sorted(filter(is_secret, files))
        files = {path: entry for path, entry in files.items() if not is_secret(path)}
    if not (sizes := [entry.size for entry in files.values() if entry.kind == "file"]):
        raise BadInput(f"Run {run.id} has no files to publish in {wish.path!r}.")
    if not wish.command and "index.html" not in files:
        sites = [printable(posixpath.normpath(f"{folder}/{p}/..")) for p in files if p.endswith("/index.html")]
        fix = f"Give one of these as the path: {some_of(sites)}." if sites else "For an app, give a command and a port."
        raise BadInput(f"A site needs an index.html, and {wish.path!r} has none. {fix}")
    recipe = await _recipe(store, wish, run)
    return VersionRow(
        run=run.id,
        project=project.name,
        project_id=project.id,
        path=folder,
        snapshot=await snapshots.of_stored(files),
        files=len(sizes),
        size=sum(sizes),
        left_out=[printable(path) for path in left_out[:_MOST_LEFT_OUT_NAMED]],
        recipe=recipe and recipe.model_dump(mode="json"),
    )


async def _recorded(store: Store, snapshots: Snapshots, run_id: str, after_step: int | None) -> Manifest:
    if after_step:
        return await snapshots.manifest((await find_cut(store, ForkPoint(run=run_id, after_step=after_step))).snapshot)
    known = await last_known(store.log, snapshots, run_id)
    return known.files if known else {}


def _below(files: Manifest, folder: str) -> Manifest:
    prefix = "" if folder == "." else f"{folder}/"
    return {p.removeprefix(prefix): e for p, e in files.items() if p.startswith(prefix) and e.kind != "unreadable"}


async def _recipe(store: Store, wish: Publication, run: BuildRun) -> Recipe | None:
    if not (wish.command and wish.port):
        return None
    agents = {name: ev.Agent.model_validate(agent) for name, agent in (run.agents or {}).items()}
    stations = list(stations_of(ProjectTemplate.model_validate(run.template).team, agents).values())
    station = next((s for s in stations if any(agents[a].may_call("run_command") for a in s.agents)), stations[0])
    started = first(await store.log.at(Position(run.id, None, "sandbox")), ev.SandboxStarted)
    return Recipe(
        command=wish.command,
        port=wish.port,
        start_seconds=wish.start_seconds,
        backend=started and started.backend,
        image=station.image,
        limits=limits_of(station),
        init_commands=station.init_commands,
        allowlists=station.rules([]).allowlists,
        init_allowlists=station.rules([], for_init=True).allowlists,
    )
