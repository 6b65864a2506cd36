"""What holds for every activity: it heartbeats, it is retried only when that can help, and a reset cannot run it."""

import asyncio
from collections.abc import Mapping
from typing import Any

from sqlalchemy.exc import DBAPIError
from temporalio import activity, workflow
from temporalio.api.common.v1 import Payload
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

from ..ontology.errors import LongshiftError
from ..store.database import OUTAGES

HEARTBEAT_SECONDS = 2  # Temporal commits each one, so with slow models they are most of its work.
RESET_REFUSED = (
    "The workflow was reset, which cannot undo its effects. Use `longshift fork RUN --after-step N` instead."
)

_RESET = "longshift-reset"
_TRIES_AFTER_A_SURPRISE = 6


class _Inbound(ActivityInboundInterceptor):
    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        if _RESET in input.headers and activity.info().activity_type != "CloseRun":
            raise ApplicationError(RESET_REFUSED, non_retryable=True)
        pulse = None if activity.info().is_local else asyncio.create_task(_heartbeat())
        try:
            return await super().execute_activity(input)
        except (ApplicationError, *OUTAGES):
            raise
        except LongshiftError as error:
            raise ApplicationError(str(error), type=type(error).__name__, non_retryable=True) from None
        except Exception as error:
            # A defect or a full disk must end the run with its cause, not hang it in endless retries.
            if _is_outage(error) or activity.info().attempt < _TRIES_AFTER_A_SURPRISE:
                raise
            cause = f"{activity.info().activity_type} failed: {type(error).__name__}: {error}"
            raise ApplicationError(cause, non_retryable=True) from error
        finally:
            if pulse:
                pulse.cancel()


def _is_outage(error: Exception) -> bool:
    return isinstance(error, DBAPIError) and error.connection_invalidated


async def _heartbeat() -> None:
    """Shows only that the worker lives. Each activity bounds its own waits."""
    while True:
        await asyncio.sleep(HEARTBEAT_SECONDS)
        activity.heartbeat(*activity.info().heartbeat_details)


class _MarkResets(WorkflowOutboundInterceptor):
    """A reset rewinds the history but not the log or the files. Replay ignores headers, so one can carry the news."""

    def start_activity(self, input: StartActivityInput) -> workflow.ActivityHandle[Any]:
        input.headers = _marked(input.headers)
        return super().start_activity(input)

    def start_local_activity(self, input: StartLocalActivityInput) -> workflow.ActivityHandle[Any]:
        input.headers = _marked(input.headers)
        return super().start_local_activity(input)


def _marked(headers: Mapping[str, Payload]) -> Mapping[str, Payload]:
    info = workflow.info()
    return headers if info.original_execution_run_id in ("", info.run_id) else {**headers, _RESET: Payload()}


class _WorkflowInbound(WorkflowInboundInterceptor):
    def init(self, outbound: WorkflowOutboundInterceptor) -> None:
        super().init(_MarkResets(outbound))


class ActivityRules(Interceptor):
    def workflow_interceptor_class(self, input: WorkflowInterceptorClassInput) -> type[WorkflowInboundInterceptor]:
        return _WorkflowInbound

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _Inbound(next)
