"""Ending a worker's shift: it takes nothing new, and what is under way gets a while to finish."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import timedelta
from typing import Any

from temporalio import activity
from temporalio.worker import ActivityInboundInterceptor, ExecuteActivityInput, Interceptor, Worker

# Temporal's own patience is fixed when a worker is made. A shift decides it when it ends, and can change its mind.
NEVER_CUT_SHORT = timedelta(days=365)


class Shift(Interceptor):
    def __init__(self) -> None:
        self._workers: Sequence[Worker] = ()
        self.under_way: set[asyncio.Task[Any]] = set()
        self._is_draining = self._is_over = False

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _Tracked(next, self)

    @asynccontextmanager
    async def of(self, *workers: Worker) -> AsyncIterator[None]:
        """Poll during the block. What is under way at its end goes back to Temporal, for another worker to try."""
        async with AsyncExitStack() as polling:
            self._workers = [await polling.enter_async_context(worker) for worker in workers]
            try:
                yield
            finally:
                self._is_over = True
                for task in self.under_way:
                    task.cancel()
                await self.drain()

    async def drain(self) -> None:
        """Stop polling, and wait for the activities under way. The caller bounds the wait."""
        self._is_draining = True
        await asyncio.gather(*(worker.shutdown() for worker in self._workers))

    def turns_away(self, queue: str) -> bool:
        """A worker that is about to leave must not take a lost host's projects over."""
        return self._is_over or (self._is_draining and all(worker.task_queue != queue for worker in self._workers))


class _Tracked(ActivityInboundInterceptor):
    def __init__(self, next: ActivityInboundInterceptor, shift: Shift) -> None:
        super().__init__(next)
        self._shift = shift

    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        if activity.info().is_local or not (task := asyncio.current_task()):  # Those are brief, and always finish.
            return await super().execute_activity(input)
        if self._shift.turns_away(activity.info().task_queue):
            raise asyncio.CancelledError
        self._shift.under_way.add(task)
        try:
            return await super().execute_activity(input)
        finally:
            self._shift.under_way.discard(task)
