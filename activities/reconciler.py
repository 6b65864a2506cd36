"""Closing the runs and finishing passes whose workflow ended without doing so. Termination runs no clean-up."""

import asyncio
import itertools
import logging
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from ..ontology import events as ev
from ..ontology.messages import CloseRun
from ..ontology.operators import FinishingStep, finishing_workflow_id
from ..ontology.runs import RunStatus
from ..store.log import Position
from .closing import ClosingActivities
from .hosts.placement import Placement, Stranded
from .interceptor import RESET_REFUSED
from .operators.finishing import FinishingActivities
from .sandbox.backends import reap_containers
from .sandbox.lifecycle import reap
from .sandbox.specs import project_owner, run_owner
from .services import Services
from .suspects import Suspects

_EVERY_SECONDS = 3
_ROUNDS_BETWEEN_ASKING_DOCKER = 200
_TIME_TO_START = timedelta(seconds=120)  # A row is written just before its workflow is started.
_ALIVE = (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)
_STOPPED = (WorkflowExecutionStatus.TERMINATED, WorkflowExecutionStatus.CANCELED)

logger = logging.getLogger(__name__)


async def reconcile_forever(client: Client, services: Services, placement: Placement) -> None:
    suspects = Suspects(client)
    for round_number in itertools.count():
        await asyncio.sleep(_EVERY_SECONDS)
        try:
            if round_number % _ROUNDS_BETWEEN_ASKING_DOCKER == 0:
                await reap_containers(services.settings)
            await _reconcile(client, services, placement, suspects)
        except Exception as error:
            logger.warning("Could not look for abandoned runs: %r", error)


async def _reconcile(client: Client, services: Services, placement: Placement, suspects: Suspects) -> None:
    sandboxes = list(services.settings.folder("sandboxes").iterdir())
    rows = await services.store.runs.open_rows()
    me, hosts = services.settings.host_id, services.store.hosts
    if sandboxes:
        runs_here = (run_owner(row["execution"]) for row in rows if row["host"] == me)
        await reap(sandboxes, {*runs_here, *map(project_owner, await hosts.projects_on(me))})
    answering_for = {None, me, *await hosts.lost_and_awaited()}
    mine = {row["id"]: row["created_at"] for row in rows if row["host"] in answering_for}
    gates = await services.store.finishing.unfinished()
    passes = {finishing_workflow_id(project): gate.phase1_started_at for project, gate in gates}
    chosen = await suspects.among(mine | passes)
    for row in rows:
        if row["id"] in chosen and (fate := await _fate(client, row["id"], row["execution"], row["created_at"])):
            if row["host"]:
                with suppress(Stranded):
                    await placement.bring_here(row["id"])
                await ClosingActivities(services).close(CloseRun(run=row["id"], status=fate[0], error=fate[1]))
            else:
                await services.log.append(Position(row["id"], None, "end"), ev.RunEnded(status=fate[0], error=fate[1]))
    for project, gate in gates:
        name = finishing_workflow_id(project)
        if name in chosen and (fate := await _fate(client, name, gate.execution, gate.phase1_started_at)):
            step = FinishingStep(project=project, execution=gate.execution or "", note=fate[1])
            await FinishingActivities(services).close(step)


async def _fate(
    client: Client, workflow_id: str, execution: str | None, since: datetime
) -> tuple[RunStatus, str] | None:
    """How a workflow ended, or None while it is alive or may yet start."""
    may_yet_start = execution is None and datetime.now(UTC) - since < _TIME_TO_START
    handle = client.get_workflow_handle(workflow_id)
    try:
        found = await handle.describe()
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        return None if may_yet_start else (RunStatus.FAILED, "The workflow is missing from Temporal.")
    if found.raw_description.workflow_extended_info.HasField("last_reset_time"):
        if found.status in _ALIVE:
            await handle.terminate(reason=RESET_REFUSED)
        return RunStatus.FAILED, RESET_REFUSED
    if found.status in _ALIVE or (may_yet_start and found.start_time < since):
        return None
    ending = f"The workflow ended in Temporal as {found.status.name.lower() if found.status else 'unknown'}."
    return RunStatus.CANCELLED if found.status in _STOPPED else RunStatus.FAILED, ending
