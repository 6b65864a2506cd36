"""Deleting the runs that ended long ago."""

import re
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from sqlmodel import col, select

from ..activities.workspace.snapshots import Snapshots
from ..ontology.base import Public
from ..ontology.errors import BadInput
from ..ontology.imports import Source
from ..ontology.projects import PRODUCTION, SCRATCH
from ..ontology.runs import RunOptions
from ..store.database import Store
from ..store.tables import BuildRun, Project
from .client import Longshift
from .housekeeping import forget_run

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_LONGEST_AGE = timedelta(days=36500)


class _Stored(NamedTuple):
    id: str
    finished_at: datetime | None
    imported_at: datetime | None
    project: str | None
    workspace: str | None
    tier: str | None
    is_managed: bool
    made_its_project: bool
    needs: str | None  # The run that this one, still open, goes on from.


class PrunedRun(Public):
    id: str
    finished_at: datetime
    workspace: str | None  # The folder that goes with it.


class Pruned(Public):
    runs: list[PrunedRun]
    skipped: dict[str, str]  # Runs that are old enough, with the reason that they stay.


def parse_age(written: str) -> timedelta:
    match = re.fullmatch(r"([0-9]{1,6}) ?([smhdw])", written.strip())
    if not match or (age := timedelta(**{_UNITS[match[2]]: int(match[1])})) > _LONGEST_AGE:
        raise BadInput(f"{written!r} is not an age. Give a number and s, m, h, d or w, such as 30d.")
    return age


async def prune(client: Longshift, age: timedelta, *, dry_run: bool = False) -> Pruned:
    store, settings, pruned = await client.store(), client.settings, Pruned(runs=[], skipped={})
    cutoff, projects = datetime.now(UTC) - age, await _by_project(store)
    needed = {run.needs for runs in projects.values() for run in runs}
    finishing = dict(await store.finishing.unfinished())

    scheduled = {row.project or row.request.get("workspace") for row in await store.schedules.listed()}

    def reason_to_keep(run: _Stored) -> str | None:
        if run.tier == PRODUCTION:
            return "its project is in Production."
        if run.project in finishing:
            return "its project's finishing pass is open."
        return "an open run goes on from it." if run.id in needed else None

    for runs in projects.values():
        old = {run: end for run in runs if (end := run.finished_at) and (run.imported_at or end) < cutoff}
        pruned.skipped.update({run.id: reason for run in old if (reason := reason_to_keep(run))})
        going = [run for run in old if run.id not in pruned.skipped]
        founder = next((run for run in going if run.made_its_project), None)
        if founder and len(going) < len(runs):  # Only this run shows that the project may go, so it goes last.
            pruned.skipped[founder.id] = "later runs use its workspace."
            going.remove(founder)
            founder = None
        if len(going) == len(runs) and (last := runs[-1]).tier == SCRATCH:
            founder = founder or (None if scheduled & {last.project, last.workspace} else last)
        for run in sorted(going, key=lambda run: run is founder):
            try:
                if not dry_run:
                    await _forget(client, run, with_project=run is founder)
            except BadInput as error:  # Something began in its project just now.
                pruned.skipped[run.id] = str(error)
            else:
                workspace = run.workspace if run is founder and run.is_managed else None
                pruned.runs.append(PrunedRun(id=run.id, finished_at=old[run], workspace=workspace))
    if not dry_run:
        await Snapshots(store, settings).sweep()
    return pruned


async def _by_project(store: Store) -> dict[str | None, list[_Stored]]:
    query = select(BuildRun.id, BuildRun.finished_at, BuildRun.options, Project).outerjoin(Project)
    imports = select(BuildRun.id, BuildRun.imported).where(col(BuildRun.imported).is_not(None))
    async with store.runs.session() as session:
        rows = await session.exec(query.order_by(col(BuildRun.created_at)))
        imported = {id: Source.model_validate(source).imported_at for id, source in await session.exec(imports)}
    projects = defaultdict(list)
    for run_id, finished_at, options, project in rows:
        asked = RunOptions.model_validate(options or {})
        place = (project.name, project.local_path, project.workspace_tier) if project else (None, None, None)
        # A project that nobody named has the id of the run that it was made for.
        made_it = bool(project and project.managed and project.name == run_id and not asked.project)
        needs = None if finished_at else asked.fork.run if asked.fork else asked.follow_up
        projects[place[0]].append(
            _Stored(
                run_id, finished_at, imported.get(run_id), *place, bool(project and project.managed), made_it, needs
            )
        )
    return projects


async def _forget(client: Longshift, run: _Stored, *, with_project: bool) -> None:
    store, temporal = await client.store(), await client.temporal(worker=False)
    if with_project and len(await store.runs.newest(2, run.project)) > 1:
        raise BadInput("later runs use its workspace.")
    await forget_run(store, temporal, client.settings, run.id, with_project=with_project)
