"""Runs that were open in a backup. They may have gone on since, so none may act again unless a person says so."""

from datetime import datetime

from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from ...activities.services import PinnedRun, Services
from ...activities.tools.catalog import tools_of
from ...activities.tools.declaration import Effect
from ...activities.tools.permissions import security_level
from ...ontology import events as ev
from ...ontology.base import Public
from ...ontology.content import as_blocks
from ...ontology.messages import thread_workflow_id
from ...ontology.operators import Question
from ...ontology.runs import RunStatus, StepStatus
from ...ontology.state import Orders
from ...ontology.views import Run
from ...store.database import Store
from ...store.log import Position

_UNKNOWN = (
    "The run was restored from a backup taken around this call. Its outcome is unknown, and it was not made again. "
    "Check what it did before you repeat it."
)


class OpenRun(Public):
    id: str
    status: RunStatus
    next: str


def _restored(as_of: datetime) -> str:
    return f"This run was restored from a backup of {as_of:%Y-%m-%d %H:%M:%S} UTC"


async def _open_runs(store: Store) -> list[Run]:
    return [await store.runs.get(row["id"]) for row in await store.runs.open_rows()]


def _threads_at_work(run: Run) -> list[str]:
    return [step.thread_id for step in run.steps if step.status == StepStatus.RUNNING]


async def hold_open_runs(services: Services, temporal: Client, as_of: datetime) -> list[OpenRun]:
    """Call this before any worker has seen them."""
    store, held = services.store, []
    for run in await _open_runs(store):
        questions = await store.runs.questions(run_id=run.id)
        notice = f"{_restored(as_of)}. Whatever it did after that is forgotten, and it may do the same again."
        await store.log.append(Position(run.id, None, f"restored/{as_of.timestamp()}"), ev.Notice(text=notice))
        if await _waits_for_a_person(store, run, questions):
            held.append(OpenRun(id=run.id, status=run.status, next=f"longshift answer {questions[0].id} TEXT"))
        elif run.status == RunStatus.IDLE:
            held.append(OpenRun(id=run.id, status=run.status, next="send it a message, or cancel"))
        elif await _signalled(temporal, run.id, "pause", None):
            for thread in _threads_at_work(run):
                # Told directly, or it could take a step before its run has passed the pause on.
                await _signalled(temporal, thread_workflow_id(run.id, thread), "orders", Orders(paused=True))
                await _give_up_open_calls(services, await services.run(run.id), thread)
            held.append(OpenRun(id=run.id, status=RunStatus.PAUSED, next=f"longshift resume {run.id}, or cancel"))
        else:
            held.append(await _ended(store, run, as_of))
    return held


async def end_open_runs(store: Store, as_of: datetime) -> list[OpenRun]:
    """Without its history a run cannot go on, and one whose history is ahead of its log must not."""
    return [await _ended(store, run, as_of) for run in await _open_runs(store)]


async def _waits_for_a_person(store: Store, run: Run, questions: list[Question]) -> bool:
    """A deadline would answer in the person's stead."""
    is_asking = run.status == RunStatus.WAITING and questions and not any(q.deadline for q in questions)
    return bool(is_asking) and await store.runs.is_only_waiting(run.id)


async def _signalled(temporal: Client, workflow_id: str, signal: str, payload: object) -> bool:
    """False if there is no such workflow."""
    try:
        await temporal.get_workflow_handle(workflow_id).signal(signal, payload)
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        return False
    return True


async def _give_up_open_calls(services: Services, run: PinnedRun, thread: str) -> None:
    """A pause holds back no activity that has begun, and the sandbox that would know a command's fate is gone."""
    transcript, tools = await services.transcript(run, thread), await tools_of(services, run)
    for exchange in transcript.exchanges[-1:]:
        for call in exchange.calls:
            tool = tools.get(call.name)
            if tool and tool.effect is Effect.UNREPEATABLE and not tool.quick:  # Quick ones act only in the log.
                unknown = ev.ToolResult(
                    tool_use_id=call.tool_use_id,
                    content=as_blocks(_UNKNOWN),
                    is_error=True,
                    security_level=security_level(call.name, transcript.agent),
                )
                await services.log.append(run.at(call.tool_use_id, thread), unknown)  # A result that is there stands.


async def _ended(store: Store, run: Run, as_of: datetime) -> OpenRun:
    reason = f"{_restored(as_of)}, without its history in Temporal."
    for thread in _threads_at_work(run):
        stopped = ev.ThreadStopped(reason="run_ended"), ev.StepFinished(status=StepStatus.FAILED, error=reason)
        await store.log.append(Position(run.id, thread, "finish"), *stopped)
    await store.log.append(Position(run.id, None, "end"), ev.RunEnded(status=RunStatus.FAILED, error=reason))
    return OpenRun(id=run.id, status=RunStatus.FAILED, next=f"longshift follow-up {run.id} MESSAGE, or fork")
