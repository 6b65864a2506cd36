"""Steps that run at the same time. If one raises, or the workflow is cancelled, the others are stopped first."""

import asyncio
from collections.abc import Coroutine
from typing import Any, Self

from temporalio import workflow


class SideBySide:
    def __init__(self) -> None:
        self._tasks: list[asyncio.Task[None]] = []

    def __len__(self) -> int:
        return len(self._tasks)

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.append(asyncio.create_task(work))

    async def next_to_end(self) -> None:
        await workflow.wait_condition(lambda: any(task.done() for task in self._tasks))
        for task in [task for task in self._tasks if task.done()]:
            self._tasks.remove(task)
            task.result()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
