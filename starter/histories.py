"""Workflow histories: fetching those of a run, and replaying them against the installed code."""

import json
import logging
import re
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from temporalio.client import Client, WorkflowHistory
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.service import RPCError, RPCStatusCode

from ..ontology.base import Public
from ..ontology.errors import BadInput
from .recordings import read_text


class Replayed(Public):
    workflow_id: str
    workflow_type: str
    events: int
    mismatch: str | None


async def chain(temporal: Client, workflow_id: str) -> AsyncIterator[WorkflowHistory]:
    """A workflow's executions, newest first, as far back as Temporal still has them."""
    run_id = None
    while run_id != "":
        try:
            history = await temporal.get_workflow_handle(workflow_id, run_id=run_id).fetch_history()
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:
                return
            raise
        yield history
        run_id = history.events[0].workflow_execution_started_event_attributes.continued_execution_run_id


async def family(temporal: Client, workflow_id: str) -> AsyncIterator[WorkflowHistory]:
    """The histories of a workflow and of all its descendants."""
    async for history in chain(temporal, workflow_id):
        yield history
        for event in history.events:
            if child := event.child_workflow_execution_started_event_attributes.workflow_execution.workflow_id:
                async for descendant in family(temporal, child):
                    yield descendant


def export(history: WorkflowHistory, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    name = re.sub(r"[^\w.-]", "_", history.workflow_id, flags=re.ASCII)[:200]
    (folder / f"{name}.{history.run_id[-8:]}.json").write_text(
        json.dumps(history.to_json_dict(), separators=(",", ":"))
    )


def read_histories(path: Path) -> Iterator[WorkflowHistory]:
    """Files from `replay --export`, `temporal workflow show -o json` or the Temporal UI, or a folder of them."""
    files = sorted(path.rglob("*.json")) if path.is_dir() else [path]
    if not files:
        raise BadInput(f"{path}: holds no .json file.")
    for file in files:
        try:
            events = WorkflowHistory.from_json("", json.loads(read_text(file))).events
            started = events[0].workflow_execution_started_event_attributes
        except Exception as error:  # The SDK raises all kinds on JSON of another shape.
            raise BadInput(f"{file}: is not a workflow history ({error}).") from None
        yield WorkflowHistory(started.workflow_id or file.stem, events)


async def replay(histories: list[WorkflowHistory]) -> list[Replayed]:
    from temporalio.worker import Replayer

    from ..worker import WORKFLOWS

    async def each() -> AsyncIterator[WorkflowHistory]:
        for history in histories:
            yield history

    logging.getLogger("temporalio").setLevel(logging.CRITICAL)  # A mismatch is reported below, once.
    replayer = Replayer(workflows=WORKFLOWS, data_converter=pydantic_data_converter)
    async with replayer.workflow_replay_iterator(each()) as results:
        return [
            Replayed(
                workflow_id=result.history.workflow_id,
                workflow_type=result.history.events[0].workflow_execution_started_event_attributes.workflow_type.name,
                events=len(result.history.events),
                mismatch=result.replay_failure and str(result.replay_failure),
            )
            async for result in results
        ]
