"""Scheduled runs. A Temporal Schedule starts `BuildRun` itself, so none of Longshift need be up when one is due."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from temporalio import client as temporal
from temporalio.service import RPCError, RPCStatusCode

from ..ontology.content import title_of
from ..ontology.errors import BadInput, Conflict, LongshiftError
from ..ontology.messages import TASK_QUEUE, WORKFLOW_TASK_TIMEOUT
from ..ontology.schedules import EITHER, Schedule, Timing, schedule_id
from ..ontology.views import Run
from ..store.database import Store
from ..store.schedules import ScheduleRow, no_schedule
from ..store.tables import Project
from .handle import polled

if TYPE_CHECKING:
    from .client import Longshift
    from .launch import Launch

_OVERLAP = {
    "skip": temporal.ScheduleOverlapPolicy.SKIP,
    "queue": temporal.ScheduleOverlapPolicy.BUFFER_ONE,
    "cancel": temporal.ScheduleOverlapPolicy.CANCEL_OTHER,
    "allow": temporal.ScheduleOverlapPolicy.ALLOW_ALL,
}
_RESTORED = "Paused, because it was restored from a backup."
_ORPHANED = "Paused, because its project was deleted."
_MISSING = "Temporal does not have it. Resuming makes it anew."
_TIMES_SHOWN = 5
_START_SECONDS = 15


class Scheduler:
    """With `projects`, the schedules of other projects look as if they did not exist."""

    def __init__(self, client: "Longshift", projects: list[str] | None = None) -> None:
        self._client, self._projects = client, projects

    async def add(self, timing: Timing, launch: "Launch", template: str | dict[str, Any] | None) -> Schedule:
        """The launch has been checked. Its runs get `template` instead: a name, or none, is looked up each time."""
        client = self._client
        if launch.request.goes_on_from or launch.request.finish:
            raise BadInput(
                "A scheduled run cannot fork, follow up or finish. Give it a project to go on from the last."
            )
        await client.prepare(launch)
        store, slot = await client.store(), client.own_slot()
        if project := launch.request.project and await store.runs.project_named(launch.request.project):
            project.refuse_other_folder(launch.request.workspace)
        request = launch.request.model_copy(update={"template": template, "source_agent": f"schedule:{timing.name}"})
        row = ScheduleRow(
            **timing.model_dump(by_alias=False, exclude={"paused", "run"}),
            request=request.model_dump(mode="json", exclude_defaults=True),
            sealed_slot=slot and store.sealer.seal(slot),
            sandbox_choice=client.own_sandbox(),
        )
        return await self._add(row, paused=timing.paused)

    async def add_for_deployment(self, name: str, cron: str, time_zone: str, deployment: str, *, paused: bool) -> None:
        """It makes sessions of a Managed Agents deployment, which is read each time."""
        request = {"deployment": deployment, "message": f"A session of {deployment}"}
        row = ScheduleRow(
            name=name, cron=cron, time_zone=time_zone, overlap="allow", catch_up_minutes=60, request=request
        )
        await self._add(row, paused=paused)

    async def outlook(self, name: str) -> tuple[bool, list[datetime]]:
        """Whether it is on, and its next times if it were."""
        row = await (await self._client.store()).schedules.find(name)
        if not (row and (found := await self._describe(row))):
            return False, []
        return not (found.schedule.state.paused or row.is_held), list(found.info.next_action_times[:_TIMES_SHOWN])

    async def _add(self, row: ScheduleRow, *, paused: bool) -> Schedule:
        store = await self._client.store()
        await store.schedules.add(row)
        try:
            await self._create(row, paused=paused)
            if not (made := await self._view(row)).next_times and not paused:
                await (await self._handle(row)).delete()
                raise BadInput(f"cron: {row.cron!r} names no time that is still to come.")
        except BadInput:
            await store.schedules.remove(row.name)
            raise
        return made

    async def listed(self) -> list[Schedule]:
        rows = await (await self._client.store()).schedules.listed()
        return await asyncio.gather(*map(self._view, filter(self._sees, rows)))

    async def get(self, name: str) -> Schedule:
        return await self._view(await self._row(name))

    async def history(self, name: str, limit: int) -> list[Run]:
        return await (await self._client.store()).schedules.history((await self._row(name)).name, limit, self._projects)

    async def pause(self, name: str) -> Schedule:
        """Runs that are open go on."""
        if await self._describe(row := await self._row(name)):
            await (await self._handle(row)).pause(note="Paused by an operator.")
        return await self._view(row)

    @asynccontextmanager
    async def deleting(self, project: Project) -> AsyncIterator[list[str]]:
        """Pauses and names the schedules that would make the project anew. They go on if the deletion is refused."""
        rows = [row for row in await (await self._client.store()).schedules.listed() if row.runs_in(project)]
        were_on = [await self._handle(row) for row in rows if not (await self._view(row)).paused]
        try:
            for handle in were_on:
                await handle.pause(note=_ORPHANED)
            yield [row.name for row in rows]
        except LongshiftError:
            for handle in were_on:
                await handle.unpause()
            raise

    async def resume(self, name: str) -> Schedule:
        """Times that passed during the pause are not made up for."""
        await (await self._usable(name)).unpause()
        return await self.get(name)

    async def run_now(self, name: str) -> str | None:
        """Also while paused. Gives the run's id, or None if it waits for the open run, as its overlap policy says."""
        handle = await self._usable(name)
        before = (await handle.describe()).info
        await handle.trigger()

        async def outcome() -> temporal.ScheduleDescription | None:
            now = await handle.describe()
            is_buffered = now.info.running_actions and now.raw_description.info.buffer_size
            return now if is_buffered or _firings(now.info) > _firings(before) else None

        if not (after := await polled(outcome, _START_SECONDS)):
            raise Conflict(f"Schedule {name} started no run. It can start only one in each second.")
        if after.info.num_actions > before.num_actions:
            action: Any = after.info.recent_actions[-1].action
            return action.workflow_id
        if after.info.num_actions_skipped_overlap > before.num_actions_skipped_overlap:
            raise Conflict(f"Skipped: the last run of {name} is still open.")
        return None

    async def remove(self, name: str) -> None:
        """Its runs stay, and those that are open go on."""
        if await self._describe(row := await self._row(name)):
            await (await self._handle(row)).delete()
        await (await self._client.store()).schedules.remove(name)

    def _sees(self, row: ScheduleRow) -> bool:
        return self._projects is None or row.project in self._projects

    async def _row(self, name: str) -> ScheduleRow:
        if (row := await (await self._client.store()).schedules.find(name)) and self._sees(row):
            return row
        raise no_schedule(name)

    async def _handle(self, row: ScheduleRow) -> temporal.ScheduleHandle:
        return (await self._client.temporal(worker=False)).get_schedule_handle(schedule_id(row.name))

    async def _usable(self, name: str) -> temporal.ScheduleHandle:
        """Sees to a worker, and to what a restore left undone. A held schedule comes out of this paused."""
        handle = await self._handle(row := await self._row(name))
        await self._client.stack.up()
        if not await self._describe(row):
            await self._create(row, paused=True)
        if row.is_held:
            await handle.pause(note=_RESTORED)
            await (await self._client.store()).schedules.release(name)
        return handle

    async def _create(self, row: ScheduleRow, *, paused: bool) -> None:
        action = temporal.ScheduleActionStartWorkflow(
            "FireDeployment" if "deployment" in row.request else "BuildRun",
            row.request,
            id=schedule_id(row.name),
            task_queue=TASK_QUEUE,
            task_timeout=WORKFLOW_TASK_TIMEOUT,
            static_summary=title_of(row.request["message"])[:60] or None,
        )
        schedule = temporal.Schedule(
            action=action,
            spec=temporal.ScheduleSpec(cron_expressions=row.cron.split(EITHER), time_zone_name=row.time_zone),
            policy=temporal.SchedulePolicy(_OVERLAP[row.overlap], timedelta(minutes=row.catch_up_minutes)),
            state=temporal.ScheduleState(paused=paused),
        )
        try:
            await (await self._client.temporal()).create_schedule(schedule_id(row.name), schedule)
        except temporal.ScheduleAlreadyRunningError:
            raise Conflict(f"Temporal already has a schedule {schedule_id(row.name)}.") from None
        except RPCError as error:
            if error.status == RPCStatusCode.INVALID_ARGUMENT:
                raise BadInput(f"cron: {error.message}") from None
            raise LongshiftError(f"Temporal did not take the schedule: {error.message}") from None

    async def _describe(self, row: ScheduleRow) -> temporal.ScheduleDescription | None:
        try:
            return await (await self._handle(row)).describe()
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise LongshiftError(f"Temporal did not describe {row.name}: {error.message}") from None
        return None

    async def _view(self, row: ScheduleRow) -> Schedule:
        found, team = await self._describe(row), row.request.get("template")
        info, is_on = found and found.info, bool(found and not found.schedule.state.paused and not row.is_held)
        note = _RESTORED if row.is_held else found.schedule.state.note if found else _MISSING
        return Schedule(
            **row.model_dump(),
            paused=not is_on,
            note=None if is_on else note or None,
            template=team if isinstance(team, str) else None,
            message=row.request["message"],
            project=row.project,
            has_own_model=row.sealed_slot is not None,
            next_times=list(info.next_action_times[:_TIMES_SHOWN]) if info and is_on else [],
            started=info.num_actions if info else 0,
            skipped=info.num_actions_skipped_overlap if info else 0,
            missed=info.num_actions_missed_catchup_window if info else 0,
        )


def _firings(info: temporal.ScheduleInfo) -> int:
    return info.num_actions + info.num_actions_skipped_overlap


async def hold_schedules(store: Store, client: temporal.Client | None) -> list[str]:
    """After a restore: the home that was backed up may still be running them. Gives what to tell the operator."""
    await store.schedules.hold_all()
    names = [row.name for row in await store.schedules.listed()]
    for name in names:
        with suppress(RPCError):  # Admission refuses its runs in any case.
            if client:
                await client.get_schedule_handle(schedule_id(name)).pause(note=_RESTORED)
    return [f"Schedule {name} is paused. To go on: longshift schedule resume {name}" for name in names]
