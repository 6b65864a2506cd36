"""How workflows call activities: where each runs, how a dead worker is noticed, and how it is retried."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AbstractContextManager, nullcontext, suppress
from contextvars import ContextVar
from datetime import timedelta
from typing import Any, Protocol, TypeVar
from weakref import WeakKeyDictionary

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, WorkflowAlreadyStartedError

with workflow.unsafe.imports_passed_through():
    from ..ontology.messages import HEARTBEAT_TIMEOUT, TAKES_TIME, WORKFLOW_TASK_TIMEOUT, WRONG_HOST, Rules, host_queue

_HISTORY_EVENTS = 1000
_SUMMARY_BYTES = 300
_UNBOUNDED = timedelta(days=365)  # Each activity bounds its own waits, and can say what it gave up on.
_PATIENCE = timedelta(seconds=15)
# Activities mark what must not be retried, so everything else is retried for as long as it takes.
_RETRY = RetryPolicy(initial_interval=timedelta(milliseconds=250), maximum_interval=timedelta(seconds=5))
# Where each workflow has been told that its project went. Replaying its history tells it again.
_moved_to: WeakKeyDictionary[object, str] = WeakKeyDictionary()

In = TypeVar("In")
Out = TypeVar("Out")
Method = Callable[[Any, In], Awaitable[Out]]


class Cover(Protocol):
    """A lease, which must know when activities are under way."""

    def in_use(self) -> AbstractContextManager[None]: ...

    async def during(self, work: Coroutine[Any, Any, Out]) -> Out: ...


cover: ContextVar[Cover | None] = ContextVar("cover", default=None)


def history_is_long() -> bool:
    """Short histories are quick to replay, which is what a worker does when it takes a workflow over."""
    info = workflow.info()
    return info.is_continue_as_new_suggested() or info.get_current_history_length() > _HISTORY_EVENTS


def stop_if_cancelled() -> None:
    """An activity that finishes just as the workflow is cancelled swallows the cancellation."""
    if workflow.cancellation_reason() is not None:
        raise asyncio.CancelledError


def _fitted(summary: str) -> str:
    return summary.encode()[:_SUMMARY_BYTES].decode(errors="ignore")


async def call(
    method: Method[In, Out], request: In, summary: str, *, host: str | None, now_or_never: bool = False
) -> Out:
    """Run an activity on a workspace's host, wherever that has moved, or with no host on any worker.

    `now_or_never` is for work that a person waits for, and would not expect to happen later.
    """
    work = _call(method, request, summary, host, now_or_never)
    return await (lease.during(work) if (lease := cover.get()) else work)


async def _call(method: Method[In, Out], request: In, summary: str, host: str | None, now_or_never: bool) -> Out:
    while True:
        try:
            return await workflow.execute_activity_method(
                method,
                request,
                task_queue=host and host_queue(_moved_to.get(workflow.instance(), host)),
                start_to_close_timeout=_UNBOUNDED,
                heartbeat_timeout=HEARTBEAT_TIMEOUT,
                schedule_to_start_timeout=_PATIENCE if now_or_never else None,
                retry_policy=RetryPolicy(maximum_attempts=1) if now_or_never else _RETRY,
                summary=_fitted(summary),
            )
        except ActivityError as error:
            if not (isinstance(cause := error.cause, ApplicationError) and cause.type == WRONG_HOST and cause.details):
                raise
            host = _moved_to[workflow.instance()] = cause.details[0]


async def call_quickly(method: Method[In, Out], request: In, summary: str, *, host: str | None) -> Out:
    """Run a short activity in this worker, with no trip to the server, unless it proves slow or misplaced."""
    try:
        with lease.in_use() if (lease := cover.get()) else nullcontext():
            return await workflow.execute_local_activity_method(
                method,
                request,
                start_to_close_timeout=timedelta(minutes=10),
                retry_policy=_RETRY,
                summary=_fitted(summary),
            )
    except (ActivityError, ApplicationError) as error:
        cause = error.cause if isinstance(error, ActivityError) else error
        if not (isinstance(cause, ApplicationError) and cause.type in (WRONG_HOST, TAKES_TIME)):
            raise
    return await call(method, request, summary, host=host)


async def chore(method: Method[In, Out], request: In, summary: str, rules: Rules, *, slow: bool = False) -> Out:
    """Bookkeeping on the workspace's host. It is mostly quicker than the trips to the server would be."""
    return await (call if slow else call_quickly)(method, request, summary, host=rules.host)


async def start_apart(name: str, workflow_id: str, request: dict[str, Any]) -> None:
    """Start a workflow that outlives this one, unless it is running already."""
    with suppress(WorkflowAlreadyStartedError):
        await workflow.start_child_workflow(
            name,
            request,
            id=workflow_id,
            parent_close_policy=workflow.ParentClosePolicy.ABANDON,
            task_timeout=WORKFLOW_TASK_TIMEOUT,
        )


def cause_of(error: BaseException) -> str:
    """The message that an activity wrote for people, from under Temporal's wrappers."""
    while not isinstance(error, ApplicationError) and error.__cause__:
        error = error.__cause__
    return error.message if isinstance(error, ApplicationError) else f"Temporal ended part of the work: {error}"


async def despite_cancellation(work: Awaitable[Out]) -> Out:
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:  # Only a workflow's first cancel request is delivered.
        return await task
