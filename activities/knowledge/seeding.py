"""Seed jobs. One keeps no state of its own: a new try passes over the files and passages that are done."""

import asyncio
import time
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

from temporalio import activity

from ...composition.packs import packs_of
from ...ontology import events as ev
from ...ontology.errors import BadInput, LongshiftError
from ...ontology.files import printable
from ...ontology.knowledge import Collection, Seed, SeedEnded, SeedJob, SeedProgress, SeedStatus
from ...ontology.secret_names import is_secret
from ...store.knowledge.jobs import SeedJobs
from ...store.knowledge.vectors import NoVectors
from ...store.tables import Project
from ..services import Services
from ..workspace.access import permitted
from ..workspace.folder import Folder, Refused
from ..workspace.snapshots import folder_of
from .files import listing_of
from .indexing import BY_WORDS_ONLY, Indexer

_MOST_PROBLEMS = 50
_MOST_PROBLEMS_LOGGED = 5
_REPORT_SECONDS = 0.25


def _located(workspace: Folder, written: Sequence[str]) -> set[str]:
    try:
        paths = {workspace.locate(path.replace("\\", "/")) for path in written}
    except Refused as refusal:
        raise BadInput(f"Knowledge cannot be seeded: {refusal}") from None
    for path in paths:
        if is_secret(path) or printable(path) != path:
            raise BadInput(f"Knowledge is never seeded from {printable(path)}, which may hold secrets.")
    return paths


def _with_nested(asked: set[str], seeded: set[str]) -> list[str]:
    """Nested folders each hold the files that they share, so they are read together, or one would keep old text."""
    folders = sorted(map(PurePosixPath, asked | seeded))
    around = [folder for folder in folders if any(PurePosixPath(path).is_relative_to(folder) for path in asked)]
    return [str(folder) for folder in folders if any(map(folder.is_relative_to, around))]


class _Progress:
    def __init__(self, jobs: SeedJobs, job: SeedJob) -> None:
        self._jobs, self._job, self._told = jobs, job.id, ("", 0.0)
        # To a new try, what an earlier one changed looks unchanged.
        self.now = SeedProgress(files_changed=job.files_changed, files_removed=job.files_removed)

    def note(self, *problems: str) -> None:
        new = [problem for problem in problems if problem not in self.now.problems]
        self.now.problems.extend(new[: max(0, _MOST_PROBLEMS - len(self.now.problems))])

    async def add(self, status: SeedStatus, *, at_once: bool = False, **counts: Any) -> None:
        self.now = self.now.model_copy(update={name: getattr(self.now, name) + n for name, n in counts.items()})
        if at_once or status != self._told[0] or time.monotonic() > self._told[1] + _REPORT_SECONDS:
            await self._jobs.report(self._job, status, self.now)
            self._told = status, time.monotonic()


class SeedActivities:
    def __init__(self, services: Services) -> None:
        self._services, self._store = services, services.store.knowledge
        self._indexer = Indexer(services.store, services.settings)

    @activity.defn(name="SeedForRun")
    async def seed_for_run(self, run_id: str) -> None:
        run, log = await self._services.run(run_id), self._services.log
        assert run.project.id
        folders = run.template.knowledge_folders or []
        job = await self._store.jobs.ensure(f"seed-{run.execution}", run.project.id, folders, run.id)
        await log.append(run.at("seeding"), ev.Notice(text=f"Seeding knowledge from {', '.join(folders)}."))
        packs = await self._indexer.packs(packs_of(run.team, self._services.library.packs))
        job = await self._seed(job, run.project, packs)
        notices = [str(job), *(f"Knowledge: {problem}" for problem in job.problems[:_MOST_PROBLEMS_LOGGED])]
        if not any(agent.may_call("search_knowledge") for agent in run.agents.values()):
            notices.append("No agent of this team can search the knowledge. Give one the profile 'knowledge'.")
        await log.append(run.at("seeded"), *(ev.Notice(text=text) for text in notices))

    @activity.defn(name="Seed")
    async def seed(self, seed: Seed) -> None:
        async with self._services.store.runs.session() as session:
            if not (project := await session.get(Project, seed.project)):
                raise LongshiftError("The project has been deleted.")
        job = await self._store.jobs.ensure(seed.job, seed.project, seed.folders)
        project.refuse_other_host(self._services.settings.host_id)
        if not project.managed and permitted(self._services.settings, project.local_path) != folder_of(project).root:
            raise LongshiftError(f"The workspace {project.local_path} has become a link to another folder.")
        await self._seed(job, project, [])

    @activity.defn(name="SeedEnded")
    async def ended(self, ended: SeedEnded) -> None:
        await self._store.jobs.report(ended.job, "failed" if ended.error else "stopped", error=ended.error)

    async def _seed(self, job: SeedJob, project: Project, packs: Sequence[Collection]) -> SeedJob:
        assert project.id
        if job.is_over:
            return job
        progress = _Progress(self._store.jobs, job)
        try:
            await self._read(project.id, folder_of(project), job.folders, progress)
            own = [one for one in await self._store.collections.readable(project.id) if one.is_own]
            await self._embed([*own, *packs], progress)
        except NoVectors as error:
            progress.now.problems.insert(0, f"{error} {BY_WORDS_ONLY}")
        except LongshiftError as error:
            await self._store.jobs.report(job.id, "failed", progress.now, str(error))
            raise
        await progress.add("completed")
        return job.model_copy(update=dict(progress.now) | {"status": "completed"})

    async def _read(self, project: int, workspace: Folder, written: Sequence[str], progress: _Progress) -> None:
        if not workspace.root.is_dir():  # A disk that is not mounted must not look like deleted files.
            raise LongshiftError(f"The workspace {workspace.root} is not there.")
        known = {one.name: one for one in await self._store.collections.readable(project) if one.is_own}
        paths = _with_nested(_located(workspace, written), {name for name, one in known.items() if one.is_folder})
        listings = {path: await asyncio.to_thread(listing_of, workspace, path) for path in paths}
        await progress.add("reading", files=len({file for listing in listings.values() for file in listing.files}))
        counted: set[str] = set()
        for path, listing in listings.items():
            progress.note(*listing.problems)
            if not (listing.files or path in known):
                continue
            collection = await self._store.collections.ensure(project, path, is_folder=True)
            async for done in self._indexer.follow(project, collection, workspace, listing):
                if done.path in counted:
                    continue
                counted.add(done.path)
                progress.note(*filter(None, [done.problem]))
                is_removed, is_changed = done.outcome == "removed", done.outcome == "changed"
                await progress.add(
                    "reading",
                    at_once=is_removed or is_changed,
                    files_done=not is_removed,
                    files_changed=is_changed,
                    files_removed=is_removed,
                )

    async def _embed(self, collections: Sequence[Collection], progress: _Progress) -> None:
        if not any(collection.passages for collection in collections):
            return
        backlog = await self._indexer.backlog(await self._indexer.space(), collections)
        await progress.add("embedding", passages=len(backlog))
        async for done in self._indexer.work_off(backlog):
            await progress.add("embedding", at_once=True, passages_done=done - progress.now.passages_done)
        for collection in collections:
            await self._store.vectors.index(backlog.space, collection)
