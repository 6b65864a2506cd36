"""Each worker shows that its host lives, counts the others' silence, and answers the queues of those that are lost."""

import asyncio
import logging
import time
from collections.abc import Callable
from datetime import timedelta

from temporalio.api.workflowservice.v1 import GetSystemInfoRequest
from temporalio.client import Client
from temporalio.worker import Worker

from ...ontology.messages import host_queue
from ..services import Services
from .leftovers import clear_what_others_deleted

_LONGEST_PAUSE_SECONDS = 5
_SECONDS_BETWEEN_SWEEPS = 6 * 3600

logger = logging.getLogger(__name__)


class Watch:
    def __init__(self, client: Client, services: Services, worker_for: Callable[[str], Worker]) -> None:
        self._client, self._services, self._worker_for = client, services, worker_for
        self._answering: dict[str, asyncio.Task[None]] = {}
        self._last_move = 0

    async def keep(self) -> None:
        pause = min(_LONGEST_PAUSE_SECONDS, self._services.settings.host_lost_after_seconds / 10)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_tidy())
            while True:
                try:
                    await self._round(tasks)
                except Exception as error:
                    logger.warning("Could not show that this host is alive: %r", error)
                await asyncio.sleep(pause)

    async def beat(self) -> None:
        settings, store = self._services.settings, self._services.store
        shares_blobs, patience = store.blobs.bucket is not None, settings.host_lost_after_seconds
        await store.hosts.beat(settings.host_id, shares_blobs=shares_blobs, lost_after_seconds=patience)

    async def _round(self, tasks: asyncio.TaskGroup) -> None:
        services, hosts = self._services, self._services.store.hosts
        # A host that cannot reach Temporal is of no use, and is in no position to judge another.
        await self._client.workflow_service.get_system_info(GetSystemInfoRequest(), timeout=timedelta(seconds=10))
        await self.beat()
        for move in await hosts.moves_after(self._last_move):
            self._last_move = move.id or 0
            for run in services.forget(lambda run, moved=move.project_id: run.project.id == moved):
                if run.is_here and run.project.local_path == move.from_path:
                    logger.warning("Run %s has moved to another host. %s is no longer used.", run.id, move.from_path)
                    await services.mcp.close(run)

        lost = await hosts.lost_and_awaited()
        for host in [host for host, task in self._answering.items() if host not in lost or task.done()]:
            self._answering.pop(host).cancel()
        for host in lost - self._answering.keys():
            self._answering[host] = tasks.create_task(self._answer_for(host))

    async def _answer_for(self, host: str) -> None:
        logger.warning("Host %s is lost. Answering its queue.", host)
        try:
            await self._worker_for(host_queue(host)).run()
        except Exception as error:
            logger.warning("Could not answer the queue of host %s: %r", host, error)

    async def _keep_tidy(self) -> None:
        """Apart from the rounds, which a large folder must not hold up."""
        services = self._services
        while True:
            await asyncio.sleep(_LONGEST_PAUSE_SECONDS)
            try:
                await clear_what_others_deleted(services.store, services.settings)
                if services.store.blobs.bucket and self._is_time_to_sweep():
                    await services.snapshots.sweep()  # A copy leaves the bucket only at a second sweep.
            except Exception as error:
                logger.warning("Could not clear away what was deleted: %r", error)

    def _is_time_to_sweep(self) -> bool:
        mark = self._services.settings.folder("blobs") / "swept"
        is_due = mark.exists() and time.time() - mark.stat().st_mtime > _SECONDS_BETWEEN_SWEEPS
        if is_due or not mark.exists():
            mark.touch()
        return is_due
