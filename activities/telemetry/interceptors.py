"""A span for each try of an activity. Workflows make none, so a replay has none to make again."""

import asyncio
import logging
import time
from typing import Any, TypeVar

from cachetools import LRUCache
from opentelemetry.trace import StatusCode, Tracer
from temporalio import activity, workflow
from temporalio.exceptions import ApplicationError
from temporalio.worker import (
    ActivityInboundInterceptor,
    ExecuteActivityInput,
    Interceptor,
    StartActivityInput,
    StartLocalActivityInput,
    WorkflowInboundInterceptor,
    WorkflowInterceptorClassInput,
    WorkflowOutboundInterceptor,
)

from ...ontology.messages import TAKES_TIME, WRONG_HOST
from ...store.traces import Trace, Traces
from .identity import Spans, thread_key
from .metrics import Metrics
from .starting import HEADER, traceparent_in
from .switches import captures_content

logger = logging.getLogger(__name__)


def _place_of(info: activity.Info, request: Any) -> tuple[str | None, str | None]:
    """The run and the thread that an activity works for."""
    request = getattr(request, "attempt", None) or getattr(request, "question", request)
    # Until it has begun, a thread has no span to be the parent.
    thread = None if info.activity_type == "BeginAttempt" else getattr(request, "thread", None)
    if info.workflow_type == "BuildRun":
        return info.workflow_id, thread
    if info.workflow_type == "AgentThread":
        return request if isinstance(request, str) else getattr(request, "run", None), thread
    return None, None


def _type_of(error: BaseException) -> str | None:
    """Never its message, which may quote anything. None for an activity that only moves to another queue."""
    kind = (error.type if isinstance(error, ApplicationError) else None) or type(error).__name__
    return None if kind in (TAKES_TIME, WRONG_HOST) else kind


class ActivitySpans(Interceptor):
    def __init__(self, traces: Traces, spans: Spans, tracer: Tracer, metrics: Metrics) -> None:
        self._traces, self._spans, self._tracer, self._metrics = traces, spans, tracer, metrics
        self._known: LRUCache[tuple[str, str | None], Trace] = LRUCache(10_000)

    def workflow_interceptor_class(self, input: WorkflowInterceptorClassInput) -> type[WorkflowInboundInterceptor]:
        return _WorkflowInbound

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _ActivityInbound(next, self)

    async def note(self, input: ExecuteActivityInput, started: int, error_type: str | None) -> None:
        info, ended = activity.info(), time.time_ns()
        labels = {"temporal.activity.type": info.activity_type} | ({"error.type": error_type} if error_type else {})
        self._metrics.activities.record((ended - started) / 1e9, labels)
        run, thread = _place_of(info, next(iter(input.args), None))
        if not (run and (trace := await self._trace_of(run, traceparent_in(input.headers)))):
            return
        attributes = labels | {
            "gen_ai.conversation.id": run,
            "temporal.workflow.id": info.workflow_id or "",
            "temporal.workflow.run_id": info.workflow_run_id or "",
            "temporal.activity.attempt": info.attempt,
            "temporal.activity.is_local": info.is_local,
        }
        context = self._spans.context_of(trace, thread_key(thread))
        span = self._tracer.start_span(
            f"activity {info.activity_type}", context, attributes=attributes, start_time=started
        )
        if error_type:
            span.set_status(StatusCode.ERROR)
        span.end(ended)

    async def _trace_of(self, run: str, parent: str | None) -> Trace | None:
        key = (run, activity.info().workflow_run_id)  # The id of a deleted run may be used again.
        if key not in self._known and (trace := await self._traces.begin(run, parent, keep_key=captures_content())):
            self._known[key] = trace
        return self._known.get(key)


class _ActivityInbound(ActivityInboundInterceptor):
    def __init__(self, next: ActivityInboundInterceptor, spans: ActivitySpans) -> None:
        super().__init__(next)
        self._spans = spans

    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        started, error_type = time.time_ns(), None
        try:
            return await super().execute_activity(input)
        except (Exception, asyncio.CancelledError) as error:
            error_type = _type_of(error)
            raise
        finally:
            try:  # Afterwards, because it is a run's first activity that puts it in the store.
                await self._spans.note(input, started, error_type)
            except Exception as error:
                logger.warning("An activity's span is lost: %r", error)


class _PassCaller(WorkflowOutboundInterceptor):
    """Hands the context of whoever started a run to the activity that admits it. Replay ignores headers."""

    def start_activity(self, input: StartActivityInput) -> workflow.ActivityHandle[Any]:
        return super().start_activity(_with_caller(input))

    def start_local_activity(self, input: StartLocalActivityInput) -> workflow.ActivityHandle[Any]:
        return super().start_local_activity(_with_caller(input))


Start = TypeVar("Start", StartActivityInput, StartLocalActivityInput)


def _with_caller(input: Start) -> Start:
    if input.activity == "OpenRun" and (caller := workflow.info().headers.get(HEADER)):
        input.headers = {**input.headers, HEADER: caller}
    return input


class _WorkflowInbound(WorkflowInboundInterceptor):
    def init(self, outbound: WorkflowOutboundInterceptor) -> None:
        super().init(_PassCaller(outbound))
