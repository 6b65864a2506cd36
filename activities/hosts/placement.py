"""Seeing to it that work on a project's files is done on the host that has them.

A project leaves a lost host only when some work needs it, and goes to the worker that was given that work. So a host
that is back before then has lost nothing, and a lost host's projects spread over the others.
"""

import asyncio
import hashlib
import re
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import ActivityInboundInterceptor, ExecuteActivityInput, Interceptor

from ...ontology import events as ev
from ...ontology import messages as m
from ...ontology.leases import UnitOrder
from ...ontology.operators import FinishingStep
from ...ontology.runs import RunStatus
from ...store.log import Fenced
from ..services import PinnedRun, Services
from .arrival import arrive
from .obstacles import why_it_must_stay


class Stranded(ApplicationError):
    """The project's host is lost, and the project cannot do without it. Temporal tries again."""

    def __init__(self, message: str) -> None:
        super().__init__(message, type="Stranded", category=ApplicationErrorCategory.BENIGN)


def _redirect(host: str) -> ApplicationError:
    message, benign = f"The project is on host {host}.", ApplicationErrorCategory.BENIGN
    if activity.in_activity() and activity.info().task_queue == m.host_queue(host):  # That host has just come back.
        return ApplicationError(message, category=benign)
    return ApplicationError(message, host, type=m.WRONG_HOST, non_retryable=True, category=benign)


class Placement(Interceptor):
    def __init__(self, services: Services) -> None:
        self._services = services
        self._moving: WeakValueDictionary[int | None, asyncio.Lock] = WeakValueDictionary()

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _Placed(next, self, self._services)

    async def bring_here(self, run_id: str) -> None:
        """Returns once the run's files are on this host. Otherwise raises Stranded, or names the host that has them."""
        services, me = self._services, self._services.settings.host_id
        if (run := await services.run(run_id)).is_here:
            return
        async with self._moving.setdefault(run.project.id, asyncio.Lock()):
            if (run := await self._afresh(run)).project.host != me:
                await self._take_over(run)
                run = await self._afresh(run)
            if run.project.host != me:
                raise _redirect(run.project.host)
            if move := await services.store.hosts.move_under_way(run.project):
                await arrive(services, run, move)
                await self._afresh(run)

    async def _afresh(self, run: PinnedRun) -> PinnedRun:
        self._services.forget(lambda other: other.id == run.id and not other.is_here)
        return await self._services.run(run.id)

    async def _take_over(self, run: PinnedRun) -> None:
        services, project = self._services, run.project
        if not (host := await services.store.hosts.lost(project.host)):
            return
        if reason := await why_it_must_stay(services, run, host):
            text = f"Host {host.id} does not answer, and this waits for it. The project cannot move: {reason}"
            at = run.at(f"stranded/{hashlib.sha256(text.encode()).hexdigest()[:12]}")
            await services.log.append(at, ev.Notice(text=text), after_end=True)
            raise Stranded(text)

        def folder_for(move: int) -> Path:
            """A new one each time, since what a project once left on this host is out of date."""
            name = re.sub(r"\.moved-\d+$", "", Path(project.local_path).name)
            return services.settings.folder("workspaces") / f"{name}.moved-{move}"

        await services.store.hosts.take_over(project, services.settings.host_id, folder_for)


class _Placed(ActivityInboundInterceptor):
    def __init__(self, next: ActivityInboundInterceptor, placement: Placement, services: Services) -> None:
        super().__init__(next)
        self._placement, self._services = placement, services

    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        info = activity.info()
        try:
            if not info.is_local and info.task_queue.startswith(m.host_queue("")):
                await self._place(input.args[0], info.task_queue)
            return await super().execute_activity(input)
        except Fenced as fenced:
            self._services.forget(lambda run, stale=fenced.run: run.id == stale)
            raise

    async def _place(self, request: Any, queue: str) -> None:
        me = self._services.settings.host_id
        if not (run_id := await self._run_of(request)):
            return
        if isinstance(request, m.CloseRun) and (await self._services.store.runs.status(run_id)).is_final:
            return
        try:
            await self._placement.bring_here(run_id)
        except Stranded:
            if isinstance(request, m.CloseRun) and request.status != RunStatus.COMPLETED:
                return  # Giving up needs no files.
            raise
        if queue != m.host_queue(me):  # A lost host's queue is answered only until that host is back.
            raise _redirect(me)

    async def _run_of(self, request: Any) -> str | None:
        match request:
            case m.OpenRun() | UnitOrder():
                return None
            case FinishingStep():
                gate = await self._services.store.finishing.get(request.project)
                return gate and gate.phase1_run_guid
            case m.GateAttempt():
                return request.attempt.run
            case str():
                return request
        return request.run
