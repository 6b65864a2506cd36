"""A peer's side of the pipe: a line of tasks comes in, and a line with their time goes out."""

import asyncio
import json
import os
import sys
import time
from collections.abc import Awaitable, Callable

from ..workload import DONE

MOST_TURNS = 10_000

# Takes a task, and gives the agent's answer and the id of its Temporal workflow, if it has one.
Run = Callable[[str], Awaitable[tuple[str, str | None]]]


async def serve(run: Run) -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # What a library prints must not pass for an answer.
    while line := await asyncio.to_thread(sys.stdin.readline):
        started, ids, error = time.perf_counter(), [], None
        try:
            for said, workflow_id in await asyncio.gather(*map(run, json.loads(line))):
                assert said == DONE, said
                ids += filter(None, [workflow_id])
        except Exception as failure:
            error = str(failure.__cause__ or failure)[:300] or type(failure).__name__
        answers.write(
            json.dumps({"seconds": time.perf_counter() - started, "workflow_ids": ids, "error": error}) + "\n"
        )
