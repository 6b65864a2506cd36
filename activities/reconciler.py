"""Closing the runs whose workflow ended without doing so. A terminated workflow runs no clean-up."""

import asyncio
import logging
from datetime import UTC, datetime, timedelta

from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from ..ontology import events as ev
from ..ontology.messages import CloseRun
from ..ontology.runs import RunStatus
from ..store.log import Position
from .closing import ClosingActivities
from .services import Services

_EVERY_SECONDS = 3
_CHECKS_PER_SECOND = 5
_TIME_TO_START = timedelta(seconds=60)  # The client writes a run's row just before it starts the workflow.
_ALIVE = (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)

logger = logging.getLogger(__name__)


async def reconcile_forever(client: Client, services: Services) -> None:
    while True:
        await asyncio.sleep(_EVERY_SECONDS)
        try:
            for row in await services.store.runs.open_rows():
                if row["host"] in (None, services.settings.host_id):
                    await _reconcile(client, services, row["id"], row["created_at"], admitted=bool(row["host"]))
                    await asyncio.sleep(1 / _CHECKS_PER_SECOND)
        except Exception as error:
            logger.warning("Could not look for abandoned runs: %r", error)


async def _reconcile(client: Client, services: Services, run: str, created: datetime, *, admitted: bool) -> None:
    try:
        status = (await client.get_workflow_handle(run).describe()).status
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        if datetime.now(UTC) - created < _TIME_TO_START:
            return
        status = None
    if status in _ALIVE:
        return
    stopped = status in (WorkflowExecutionStatus.TERMINATED, WorkflowExecutionStatus.CANCELED)
    outcome = RunStatus.CANCELLED if stopped else RunStatus.FAILED
    error = f"The run's workflow ended in Temporal as {status.name.lower() if status else 'missing'}."
    if admitted:
        await ClosingActivities(services).close(CloseRun(run=run, status=outcome, error=error))
    else:
        await services.log.append(Position(run, None, "end"), ev.RunEnded(status=outcome, error=error))
