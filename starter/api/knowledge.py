"""A project's knowledge: searching it, its sources, sharing it, and seed jobs."""

from typing import Annotated

from fastapi import APIRouter, Depends
from pydantic import Field

from ...ontology.base import Public
from ...ontology.knowledge import Collection, Found, NewNote, NewSeed, Saved, Search, SeedJob, Source
from ...ontology.operators import Label
from ...ontology.saved import Sent
from ..knowledge import Knowledge, library_packs
from .context import CHANGES_NOTHING, Admin, Client, RowId, SeenProject, Who
from .paging import Page, Paging

router = APIRouter(prefix="/api", tags=["Knowledge"])
_OF_A_PROJECT = "/projects/{project_id}/knowledge"


async def _knowledge(project: SeenProject, client: Client) -> Knowledge:
    return await Knowledge.of(client, project.name)


Known = Annotated[Knowledge, Depends(_knowledge)]


class Readers(Sent):
    projects: list[Label] = Field(default_factory=list, max_length=1000)
    all: bool = False


class PackSummary(Public):
    name: str
    description: str


@router.get("/knowledge-packs")
async def list_knowledge_packs(client: Client, paging: Paging) -> Page[PackSummary]:
    packs = sorted(library_packs(client.settings).items())
    return paging.of([PackSummary(name=name, description=pack.manifest.description) for name, pack in packs])


@router.post(f"{_OF_A_PROJECT}/search", openapi_extra=CHANGES_NOTHING)
async def search_knowledge(knowledge: Known, search: Search) -> Found:
    return await knowledge.search(**dict(search))


@router.get(f"{_OF_A_PROJECT}/collections")
async def list_collections(knowledge: Known, who: Who, paging: Paging) -> Page[Collection]:
    """The project's own, and those that are shared with it."""
    found = await knowledge.collections()
    return paging.of([one.model_copy(update={"shared_with": list(filter(who.sees, one.shared_with))}) for one in found])


@router.delete(f"{_OF_A_PROJECT}/collections/{{collection_id}}", status_code=204)
async def forget_collection(knowledge: Known, collection_id: RowId) -> None:
    await knowledge.forget_collection(collection_id)


@router.put(f"{_OF_A_PROJECT}/collections/{{collection_id}}/readers")
async def share_collection(knowledge: Known, _: Admin, collection_id: RowId, readers: Readers) -> Collection:
    """Replaces the other projects that may search it."""
    return await knowledge.share(collection_id, readers.projects, with_all=readers.all)


@router.get(f"{_OF_A_PROJECT}/sources")
async def list_sources(knowledge: Known, paging: Paging, collection: str | None = None) -> Page[Source]:
    return paging.cut(await knowledge.sources(collection, paging.offset, paging.reach))


@router.post(f"{_OF_A_PROJECT}/sources", status_code=201)
async def write_note(knowledge: Known, note: NewNote, who: Who) -> Saved:
    """Sending the same note again adds nothing."""
    return await knowledge.write(note, who.name)


@router.delete(f"{_OF_A_PROJECT}/sources/{{source_id}}", status_code=204)
async def forget_source(knowledge: Known, source_id: RowId) -> None:
    await knowledge.forget_source(source_id)


@router.get(f"{_OF_A_PROJECT}/seed-jobs")
async def list_seed_jobs(knowledge: Known, paging: Paging) -> Page[SeedJob]:
    """Newest first."""
    return paging.cut(await knowledge.jobs(paging.offset, paging.reach))


@router.post(f"{_OF_A_PROJECT}/seed-jobs", status_code=202)
async def start_seed_job(knowledge: Known, seed: NewSeed) -> SeedJob:
    return await knowledge.seed(seed.folders)


@router.get(f"{_OF_A_PROJECT}/seed-jobs/{{job_id}}")
async def get_seed_job(knowledge: Known, job_id: str) -> SeedJob:
    return await knowledge.job(job_id)


@router.post(f"{_OF_A_PROJECT}/seed-jobs/{{job_id}}/stop")
async def stop_seed_job(knowledge: Known, job_id: str) -> SeedJob:
    return await knowledge.stop(job_id)
