"""Scheduled runs."""

from typing import Annotated

from fastapi import APIRouter, Depends

from ...ontology.base import Public
from ...ontology.schedules import NewSchedule, Schedule
from ..schedules import Scheduler
from .context import Client, Who
from .paging import Page, Paging
from .runs import RunOut, shown
from .starting import plan_for

router = APIRouter(prefix="/api/schedules", tags=["Schedules"])
_LONGEST_HISTORY = 10_000


class Triggered(Public):
    run_id: str | None  # None while it waits for the schedule's open run.


async def _scheduler(client: Client, who: Who) -> Scheduler:
    return Scheduler(client, who.projects)


Schedules = Annotated[Scheduler, Depends(_scheduler)]


@router.post("", status_code=201)
async def add_schedule(new: NewSchedule, schedules: Schedules, client: Client, who: Who) -> Schedule:
    """`run` is checked now, as if it were started. Its runs use the worker's model."""
    return await schedules.add(new, await plan_for(client, who, new.run), new.run.template)


@router.get("")
async def list_schedules(schedules: Schedules, paging: Paging) -> Page[Schedule]:
    return paging.of(await schedules.listed())


@router.get("/{name}")
async def get_schedule(name: str, schedules: Schedules) -> Schedule:
    return await schedules.get(name)


@router.delete("/{name}", status_code=204)
async def remove_schedule(name: str, schedules: Schedules) -> None:
    """Its runs stay."""
    await schedules.remove(name)


@router.post("/{name}/pause")
async def pause_schedule(name: str, schedules: Schedules) -> Schedule:
    return await schedules.pause(name)


@router.post("/{name}/resume")
async def resume_schedule(name: str, schedules: Schedules) -> Schedule:
    return await schedules.resume(name)


@router.post("/{name}/run")
async def run_schedule_now(name: str, schedules: Schedules) -> Triggered:
    """Under its overlap policy, and also while it is paused."""
    return Triggered(run_id=await schedules.run_now(name))


@router.get("/{name}/runs")
async def list_scheduled_runs(name: str, schedules: Schedules, client: Client, paging: Paging) -> Page[RunOut]:
    """Newest first."""
    runs = await schedules.history(name, min(paging.offset + paging.reach, _LONGEST_HISTORY))
    return paging.of([shown(client, run) for run in runs])
