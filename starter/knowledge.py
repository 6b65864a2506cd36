"""A project's knowledge, as the command line and the API work on it."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from pathlib import Path

from sqlmodel import select

from ..activities.knowledge.files import content_of, document_of
from ..activities.knowledge.indexing import Indexer
from ..activities.knowledge.passages import Unreadable, storable
from ..activities.knowledge.retrieval import Reach, Retriever
from ..activities.workspace.access import register
from ..activities.workspace.folder import Folder
from ..composition.library import SHIPPED
from ..composition.packs import Pack, named, read_packs
from ..ontology.errors import BadInput, Conflict, NotFound, choices
from ..ontology.knowledge import Collection, Found, NewNote, Saved, Seed, SeedJob, Source
from ..ontology.messages import TASK_QUEUE, WORKFLOW_TASK_TIMEOUT
from ..ontology.secret_names import is_secret
from ..settings import Settings
from ..store.database import Store
from ..store.tables import BuildRun, Project
from .client import Longshift

_POLL_SECONDS = 0.25


def library_packs(settings: Settings) -> dict[str, Pack]:
    return read_packs([SHIPPED, settings.home / "library"])


class Knowledge:
    def __init__(self, client: Longshift, store: Store, project: Project) -> None:
        assert project.id
        self._client, self._store, self._project, self._id = client, store, project, project.id
        self._indexer = Indexer(store, client.settings)

    @classmethod
    async def of(cls, client: Longshift, project: str | None) -> "Knowledge":
        """With no name, the project whose workspace is the current folder."""
        store = await client.store()
        if project is not None:
            return cls(client, store, await _named(store, project))
        here = select(Project).filter_by(host=client.settings.host_id, local_path=storable(str(Path.cwd().resolve())))
        async with store.runs.session() as session:
            if not (found := (await session.exec(here)).first()):
                raise BadInput("This folder is no project's workspace. Name a project with --project.")
        return cls(client, store, found)

    @classmethod
    async def begun(cls, client: Longshift, project: str, workspace: Path | None = None) -> "Knowledge":
        """Knowledge may come before a project's first run, so this makes the project, and gives it its workspace."""
        store, folder = await client.store(), workspace and str(register(client.settings, workspace))
        async with store.runs.deciding_on_workspaces() as session:
            row = (await session.exec(select(Project).filter_by(name=project))).first() or Project.unplaced(project)
            row.refuse_other_folder(folder)
            if folder and not row.host:
                row.host, row.local_path = client.settings.host_id, folder
            session.add(row)
        return cls(client, store, row)

    async def search(
        self, query: str, *, limit: int = 5, packs: Sequence[str] = (), filters: Sequence[str] = ()
    ) -> Found:
        settings = self._client.settings
        reach = Reach(self._id, packs=named(packs, library_packs(settings)) if packs else (), filters=filters)
        return await Retriever(self._store, settings).search(reach, query, limit)

    async def collections(self) -> list[Collection]:
        return await self._store.knowledge.collections.readable(self._id)

    async def collection(self, wanted: str | int) -> Collection:
        """One of the project's own, by its name or id."""
        readable = await self.collections()
        for found in (one for one in readable if wanted in (one.id, one.name, f"{one.name}/")):
            if not found.is_own:
                raise NotFound(f"{found.name} is not this project's own. It is shared with it, and is read-only.")
            return found
        own = [one.name for one in readable if one.is_own]
        raise NotFound(f"The project has no collection {wanted!r}. {choices(str(wanted), own)}")

    async def sources(self, collection: str | None = None, offset: int = 0, limit: int | None = None) -> list[Source]:
        only = None if collection is None else (await self.collection(collection)).id
        return await self._store.knowledge.sources.listed(self._id, only, offset, limit)

    async def write(self, note: NewNote, author: str) -> Saved:
        return await self._indexer.write_note(self._id, note, author)

    async def upload(self, files: Sequence[Path], collection: str, author: str) -> list[Saved]:
        """Copies, which replace earlier ones of their names. If one file cannot be read, none is added."""
        documents = {}
        for file in files:
            real, name = file.expanduser().resolve(), storable(file.name)
            try:
                if is_secret(name) or is_secret(real.name) or is_secret(real.parent.name):
                    raise Unreadable("has the name of a secret")
                if real.is_dir():
                    raise Unreadable("is a folder. `longshift knowledge seed` reads those")
                if name in documents:
                    raise Unreadable("has the name of another of these files")
                content = content_of(Folder(real.parent, "/"), real.name, self._client.settings.max_file_mb)
                document = documents[name] = await asyncio.to_thread(document_of, "upload", name, content)
                if not document.passages:
                    raise Unreadable(document.problem or "is empty")
            except (Unreadable, OSError) as error:
                cause = f"cannot be read: {error.strerror}" if isinstance(error, OSError) else error
                raise BadInput(f"{file} {cause}. Nothing was added.") from None
        return [
            await self._indexer.add(self._id, collection, replace(document, author=author))
            for document in documents.values()
        ]

    async def forget_source(self, source: int) -> None:
        """A file goes from each of the nested folders that have it."""
        sources = self._store.knowledge.sources
        twins = await sources.twins(source) if 0 < source < 2**31 else []
        if not any([await sources.remove(twin, self._id) for twin in twins]):
            raise NotFound(f"The project has no source {source}. `longshift knowledge list` shows them.")

    async def forget_collection(self, collection: str | int) -> None:
        await self._store.knowledge.collections.remove((await self.collection(collection)).id)

    async def share(self, collection: str | int, projects: Sequence[str], *, with_all: bool = False) -> Collection:
        """These readers replace the earlier ones."""
        shared = await self.collection(collection)
        readers = [(await _named(self._store, name)).id for name in projects]
        await self._store.knowledge.collections.share(shared.id, readers + [None] * with_all)
        return await self.collection(shared.id)

    async def seed(self, folders: Sequence[str] = ()) -> SeedJob:
        """By default, the folders that were seeded before and the `knowledgeFolders` of the latest run."""
        if not self._project.host:
            raise Conflict("The project has no workspace yet. Start a run in it, or give --workspace.")
        runs = await self._store.runs.matching(BuildRun.project_id == self._id, limit=1)
        if not folders:
            row, _ = (await self._store.runs.row(runs[0].id) if runs else None) or (None, None)
            declared = (row.template.get("knowledgeFolders") if row and row.template else None) or ()
            seeded = (one.name for one in await self.collections() if one.is_own and one.is_folder)
            if not (folders := list(dict.fromkeys([*seeded, *declared]))):
                raise BadInput("The project has no knowledge folders yet. Name one, such as docs.")
        job, run = f"seed-{secrets.token_hex(6)}", runs[0].id if runs else None
        seed = Seed(job=job, project=self._id, host=self._project.host, folders=list(folders), run=run)
        await (await self._client.temporal()).start_workflow(
            "SeedKnowledge", seed, id=job, task_queue=TASK_QUEUE, task_timeout=WORKFLOW_TASK_TIMEOUT
        )
        # After the start, so that a crash between the two leaves no job that nothing works on.
        return await self._store.knowledge.jobs.ensure(job, self._id, seed.folders)

    async def jobs(self, offset: int = 0, limit: int = 20) -> list[SeedJob]:
        return await self._store.knowledge.jobs.newest(self._id, offset, limit)

    async def job(self, job: str) -> SeedJob:
        if not (found := job.isprintable() and await self._store.knowledge.jobs.get(job, self._id)):
            raise NotFound(f"The project has no seed job {job!r}.")
        return found

    async def watch(self, job: str) -> AsyncIterator[SeedJob]:
        """The job as it goes, and last as it ended."""
        while not (now := await self.job(job)).is_over:
            yield now
            await asyncio.sleep(_POLL_SECONDS)
        yield now

    async def stop(self, job: str) -> SeedJob:
        """What it has done is kept."""
        if not (found := await self.job(job)).is_over:
            if found.run_id:
                raise Conflict(f"This job is part of run {found.run_id}. Cancel that.")
            await self._store.knowledge.jobs.report(job, "stopped")
            await self._client.tell(job, lambda workflow: workflow.cancel())
        return await self.job(job)


async def _named(store: Store, name: str) -> Project:
    if not (project := name.isprintable() and await store.runs.project_named(name)):
        raise NotFound(f"No project {name!r}. `longshift runs` shows each run's project.")
    return project


async def reindex(client: Longshift) -> AsyncIterator[tuple[int, int]]:
    """Embed all that today's model has not, and then drop other models' vectors. Yields how many of how many."""
    store = await client.store()
    indexer, collections = Indexer(store, client.settings), await store.knowledge.collections.everything()
    backlog = await indexer.backlog(await indexer.space(), collections)
    async for done in indexer.work_off(backlog):
        yield done, len(backlog)
    for collection in collections:
        await store.knowledge.vectors.index(backlog.space, collection)
    await store.knowledge.vectors.keep_only(backlog.space)
