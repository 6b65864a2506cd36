"""The life of a worker's process, from connecting to the signal that ends it."""

import asyncio
import gc
import logging
import os
import signal
from collections.abc import Awaitable

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client

from ..activities.shift import Shift
from ..activities.webhooks.courier import Courier
from ..store.database import Store, open_store
from ..worker import working
from .connection import connect_temporal
from .health import EVERY_SECONDS, HealthRecord
from .stack.stack import Stack

_GOODBYE_SECONDS = 2

logger = logging.getLogger(__name__)


async def work(stack: Stack, *, start_servers: bool) -> None:
    if start_servers:
        await stack.up(worker=False)
    settings, loop = stack.settings, asyncio.get_running_loop()
    stopping, hurrying = asyncio.Event(), asyncio.Event()
    loop.add_signal_handler(signal.SIGTERM, stopping.set)
    loop.add_signal_handler(signal.SIGINT, lambda: (stopping.set(), hurrying.set()))
    temporal = await connect_temporal(stack)
    async with open_store(settings, stack.database_url) as store, working(temporal, store, settings) as shift:
        gc.freeze()  # Or every full collection walks all that was imported, while no turn moves.
        with HealthRecord.kept(settings) as record, stack.listed_as_worker():
            checking = asyncio.create_task(_keep_checking(record, temporal, store))
            delivering = asyncio.create_task(Courier(store, lambda: stack.api_url).deliver_forever())
            await stopping.wait()
            record.note_draining()
            if not hurrying.is_set():
                await _drain(shift, settings.drain_seconds, hurrying)
            checking.cancel()
            delivering.cancel()
        # Nothing is lost by leaving at once, and a polite goodbye to a dead server never ends.
        loop.call_later(_GOODBYE_SECONDS, os._exit, 0)


async def _drain(shift: Shift, seconds: float, hurrying: asyncio.Event) -> None:
    logger.info("Draining: %d activities get up to %g s to finish", len(shift.under_way), seconds)
    ends = [asyncio.create_task(shift.drain()), asyncio.create_task(hurrying.wait())]
    await asyncio.wait(ends, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    for end in ends:
        end.cancel()
    logger.info("Stopping, with %d activities left to other workers", len(shift.under_way))


async def _keep_checking(record: HealthRecord, temporal: Client, store: Store) -> None:
    """On the worker's own loop and connections, so that it fails when they do."""
    namespace = DescribeNamespaceRequest(namespace=temporal.namespace)
    while True:
        found = await asyncio.gather(
            _trouble_with("Temporal", temporal.workflow_service.describe_namespace(namespace)),
            _trouble_with("Postgres", store.runs.pulse("")),
        )
        record.write([problem for problem in found if problem])
        await asyncio.sleep(EVERY_SECONDS)


async def _trouble_with(server: str, asking: Awaitable[object]) -> str | None:
    try:
        await asyncio.wait_for(asking, EVERY_SECONDS)
    except Exception as error:
        return f"{server} cannot be used: {str(error)[:200] or 'it does not answer'}"
    return None
