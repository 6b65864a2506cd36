"""A new Longshift home with its own servers, and the meters on them."""

import asyncio
import os
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import asyncpg
import psutil

from longshift.starter.client import Longshift
from longshift.starter.handle import RunHandle
from longshift.starter.histories import family

from .model import Model
from .workload import INSTRUCTIONS, MODEL, Job

COMMAND = (sys.executable, "-P", "-m", "longshift")
ROOMY = 10_000_000  # A context window that is never compacted, since the peers do not compact.

_TABLE_BYTES = """
SELECT coalesce(sum(pg_total_relation_size(relid)), 0)::bigint FROM pg_stat_user_tables
"""


def team(*, owes: int, window: int | None = ROOMY, tools: tuple[str, ...] = ("write_file",)) -> dict[str, Any]:
    """One agent, whose files the gate counts."""
    node = {"id": "writer", "system_prompt": INSTRUCTIONS, "tools": list(tools), "max_turns": 10_000}
    node |= {"required_output": [f"out/ >= {owes}"]} if owes else {}
    return {"team": {"topology": "single", "nodes": [node], "config": {"context_window": window} if window else {}}}


async def completed(handle: RunHandle) -> None:
    run = await handle.wait()
    if run.status != "Completed" or run.review_notes:
        raise RuntimeError(f"Run {run.id} ended as {run.status}: {run.error or run.review_notes}")


def cpu_seconds(pid: int) -> float:
    """Of a process and all its children, living or not."""
    total, parent = 0.0, psutil.Process(pid)
    for process in (parent, *parent.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


@dataclass(frozen=True)
class Stack:
    client: Longshift
    model: Model
    folder: Path

    @property
    def worker_pid(self) -> int:
        return self.client.stack.worker_pids[0]

    def worker_megabytes(self) -> float:
        return psutil.Process(self.worker_pid).memory_info().rss / 1e6

    def cpu(self, worker_pid: int) -> dict[str, float]:
        servers = {name: pid for name, pid in self.client.stack.status().server_pids.items() if pid}
        return {name: cpu_seconds(pid) for name, pid in ({"worker": worker_pid} | servers).items()}

    async def start(self, job: Job, **options: Any) -> RunHandle:
        return await self.client.start(team(owes=job.turns), job.task, **options)

    async def history_bytes(self, workflow_id: str) -> int:
        histories = family(await self.client.temporal(), workflow_id)
        return sum([event.ByteSize() async for history in histories for event in history.events])

    @asynccontextmanager
    async def database(self, url: str | None = None) -> AsyncIterator[asyncpg.Connection]:
        connection = await asyncpg.connect(url or self.client.stack.database_url)
        try:
            yield connection
        finally:
            await connection.close()

    async def table_bytes(self, url: str | None = None) -> int:
        """On disk, with indexes."""
        async with self.database(url) as connection:
            return await connection.fetchval(_TABLE_BYTES) or 0


@asynccontextmanager
async def new_stack(model: Model) -> AsyncIterator[Stack]:
    """Running, and warmed up by one short run."""
    for name in [name for name in os.environ if name.startswith(("LONGSHIFT_", "OPENAI_", "TEMPORAL_"))]:
        if name != "LONGSHIFT_CACHE":
            del os.environ[name]
    with tempfile.TemporaryDirectory(prefix="longshift-bench-") as folder:
        os.environ.update(LONGSHIFT_HOME=f"{folder}/home", LONGSHIFT_MODEL=MODEL, OPENAI_BASE_URL=model.url)
        async with Longshift.connect() as client:
            try:
                stack = Stack(client, model, Path(folder))
                await completed(await stack.start(Job(3)))
                yield stack
            finally:
                await asyncio.shield(client.stack.down())
