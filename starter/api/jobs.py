"""A thin view of runs, for callers that only submit work and poll for it."""

from datetime import datetime

from fastapi import APIRouter

from ...ontology.base import Public
from ...ontology.runs import RunStatus, RunUsage
from .context import Client, SeenRun, Stored, Who
from .paging import Page, Paging
from .runs import list_runs
from .starting import NewRun, Starter

router = APIRouter(prefix="/api/v1/jobs", tags=["Jobs"])


class Job(Public):
    id: str
    status: RunStatus
    result: str | None
    error: str | None
    review_notes: str | None
    usage: RunUsage
    created_at: datetime
    finished_at: datetime | None


@router.post("")
async def submit_job(request: NewRun, starter: Starter) -> Job:
    return Job(**dict(await (await starter.start(request)).get()))


@router.get("")
async def list_jobs(client: Client, store: Stored, who: Who, paging: Paging) -> Page[Job]:
    runs = await list_runs(client, store, who, paging)
    return Page(data=[Job(**dict(run)) for run in runs.data], next_page=runs.next_page)


@router.get("/{run_id}")
async def get_job(run: SeenRun) -> Job:
    return Job(**dict(await run.get()))


@router.post("/{run_id}/cancel")
async def cancel_job(run: SeenRun) -> Job:
    return Job(**dict(await run.cancel()))
