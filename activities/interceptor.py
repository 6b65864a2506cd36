"""What holds for every activity: it heartbeats, and it is retried only when that can help."""

import asyncio
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError
from temporalio.worker import ActivityInboundInterceptor, ExecuteActivityInput, Interceptor

from ..ontology.errors import LongshiftError
from ..store.database import OUTAGES

HEARTBEAT_SECONDS = 1
_TRIES_AFTER_A_SURPRISE = 6


class _Inbound(ActivityInboundInterceptor):
    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        pulse = None if activity.info().is_local else asyncio.create_task(_heartbeat())
        try:
            return await super().execute_activity(input)
        except (ApplicationError, *OUTAGES):
            raise
        except LongshiftError as error:
            raise ApplicationError(str(error), type=type(error).__name__, non_retryable=True) from None
        except Exception as error:
            # A defect or a full disk must end the run with its cause, not hang it in endless retries.
            if activity.info().attempt < _TRIES_AFTER_A_SURPRISE:
                raise
            cause = f"{activity.info().activity_type} failed: {type(error).__name__}: {error}"
            raise ApplicationError(cause, non_retryable=True) from error
        finally:
            if pulse:
                pulse.cancel()


async def _heartbeat() -> None:
    """Shows only that the worker lives. Each activity bounds its own waits."""
    while True:
        await asyncio.sleep(HEARTBEAT_SECONDS)
        activity.heartbeat()


class ActivityRules(Interceptor):
    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _Inbound(next)
