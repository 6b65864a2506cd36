"""Finding runs, and operating them."""

from datetime import UTC, datetime, timedelta
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Query
from sqlmodel import col

from ...ontology.base import Public
from ...ontology.errors import NotFound
from ...ontology.operators import Label, Words
from ...ontology.runs import RunStatus, Step
from ...ontology.saved import Sent
from ...ontology.views import PlanView, Run
from ...store.runs import PROJECT_NAME
from ...store.tables import BuildRun
from ..client import Longshift
from .context import Client, SeenRun, Stored, Who
from .paging import Page, Paging

router = APIRouter(prefix="/api/runs", tags=["Runs"])

_EPOCH, _TICK = datetime.fromtimestamp(0, UTC), timedelta(microseconds=1)


class RunOut(Run):
    temporal_url: str | None


class Guidance(Sent):
    text: Words
    agent_id: Label | None = None


class Interruption(Sent):
    text: Words | None = None
    """Without it, the run pauses."""
    agent_id: Label | None = None


class Receipt(Public):
    logged: bool  # If not, Temporal has it, and a worker will log it.


def shown(client: Longshift, run: Run) -> RunOut:
    return RunOut(**dict(run), temporal_url=None if run.imported else client.temporal_url(quote(run.id, safe="")))


@router.get("")
async def list_runs(
    client: Client,
    store: Stored,
    who: Who,
    paging: Paging,
    status: Annotated[list[RunStatus] | None, Query()] = None,
    project: str | None = None,
    q: Annotated[str | None, Query(description="Part of a title or an id")] = None,
) -> Page[RunOut]:
    """Newest first."""
    tests = []
    if who.projects is not None:
        tests.append(PROJECT_NAME.in_(who.projects))
    if project:
        tests.append(project == PROJECT_NAME)
    if status:
        tests.append(col(BuildRun.status).in_(status))
    if q:
        tests.append(col(BuildRun.title).icontains(q, autoescape=True) | col(BuildRun.id).contains(q, autoescape=True))
    if paging.cursor is not None:
        tests.append(col(BuildRun.created_at) < _EPOCH + paging.cursor * _TICK)
    runs = [shown(client, run) for run in await store.runs.matching(*tests, limit=paging.reach)]
    return paging.cut(runs, lambda run: (run.created_at - _EPOCH) // _TICK)


@router.get("/{run_id}")
async def get_run(run: SeenRun, client: Client) -> RunOut:
    return shown(client, await run.get())


@router.delete("/{run_id}", status_code=204)
async def delete_run(run: SeenRun) -> None:
    await run.delete()


@router.get("/{run_id}/steps")
async def list_steps(run: SeenRun, store: Stored, paging: Paging) -> Page[Step]:
    """One for each attempt, oldest first."""
    return paging.of(await store.runs.steps(run.id))


@router.get("/{run_id}/plan")
async def get_plan(run: SeenRun) -> PlanView:
    if plan := (await run.get()).plan:
        return plan
    raise NotFound(f"Run {run.id} has no plan.")


@router.post("/{run_id}/steer")
async def steer_run(run: SeenRun, said: Guidance) -> Receipt:
    return Receipt(logged=await run.steer(said.text, said.agent_id))


@router.post("/{run_id}/interrupt")
async def interrupt_run(run: SeenRun, said: Interruption | None = None) -> Receipt:
    return Receipt(logged=await (run.interrupt(said.text, said.agent_id) if said else run.interrupt()))


@router.post("/{run_id}/pause")
async def pause_run(run: SeenRun, client: Client) -> RunOut:
    return shown(client, await run.pause())


@router.post("/{run_id}/resume")
async def resume_run(run: SeenRun, client: Client) -> RunOut:
    return shown(client, await run.resume())


@router.post("/{run_id}/cancel")
async def cancel_run(run: SeenRun, client: Client) -> RunOut:
    return shown(client, await run.cancel())
