"""Longshift and its peers behind one interface."""

import asyncio
import dataclasses
import hashlib
import json
import os
import subprocess
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Protocol
from urllib.parse import urlsplit

from .stack import Stack, completed
from .workload import Job

LONGSHIFT = "longshift"
FLOOR = "bare_temporal"
TITLES = {
    LONGSHIFT: "Longshift",
    "openai_temporal": "OpenAI Agents on Temporal",
    "openai_local": "OpenAI Agents, local model activity",
    "pydantic_temporal": "Pydantic AI on Temporal",
    "langgraph_postgres": "LangGraph on Postgres",
    "pydantic_dbos": "Pydantic AI on DBOS",
    FLOOR: "Floor: only the activities and the writes",
}

_REQUIREMENTS = Path(__file__).parent / "peers" / "requirements.txt"


class Finish(NamedTuple):
    seconds: float
    workflow_ids: list[str]
    error: str | None = None


class Contender(Protocol):
    @property
    def pid(self) -> int: ...

    @property
    def database_url(self) -> str: ...

    async def run(self, jobs: list[Job]) -> Finish:
        """All at once, timed from the first start to the last result."""
        ...


@dataclasses.dataclass(frozen=True)
class Shipped:
    stack: Stack

    @property
    def pid(self) -> int:
        return self.stack.worker_pid

    @property
    def database_url(self) -> str:
        return self.stack.client.stack.database_url

    async def run(self, jobs: list[Job]) -> Finish:
        async def one(job: Job) -> str:
            # Its `write_file` answers in a line, so the model says the 2 kB that the peers' tool returns.
            handle = await self.stack.start(dataclasses.replace(job, flags=(*job.flags, "talk")))
            await completed(handle)
            return handle.id

        started = time.perf_counter()
        ids = await asyncio.gather(*map(one, jobs))
        return Finish(time.perf_counter() - started, ids)


@dataclasses.dataclass(frozen=True)
class Peer:
    process: asyncio.subprocess.Process
    database_url: str
    log: Path

    @property
    def pid(self) -> int:
        return self.process.pid

    async def run(self, jobs: list[Job]) -> Finish:
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(json.dumps([job.task for job in jobs]).encode() + b"\n")
        if not (answer := await self.process.stdout.readline()):
            raise RuntimeError(f"{self.log.stem} stopped:\n{self.log.read_text()[-3000:]}")
        return Finish(**json.loads(answer))


def peers_python(cache: Path) -> Path:
    """The interpreter of the peers' own environment, which is made on first use."""
    folder = cache / "bench" / f"peers-{hashlib.sha256(_REQUIREMENTS.read_bytes()).hexdigest()[:12]}"
    python, ready = folder / "bin" / "python", folder / "ready"
    if not ready.exists():
        print(f"Installing the peers in {folder}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "-qq", "--no-deps", "-r", _REQUIREMENTS], check=True)
        ready.touch()
    return python


@asynccontextmanager
async def entered(name: str, stack: Stack) -> AsyncIterator[Contender]:
    """Warmed up. A peer shares Longshift's Temporal and Postgres, with a queue and a database of its own."""
    if name == LONGSHIFT:
        yield Shipped(stack)
        return
    async with stack.database() as connection:
        await connection.execute(f"CREATE DATABASE {name}")
    url = urlsplit(stack.client.stack.database_url)._replace(path=f"/{name}").geturl()
    places = {
        "OPENAI_API_KEY": "none",
        "TEMPORAL_ADDRESS": stack.client.stack.temporal.address,
        "DATABASE_URL": url,
        "LANGSMITH_TRACING": "false",
    }
    log = stack.folder / f"{name}.log"
    python = sys.executable if name == FLOOR else peers_python(stack.client.settings.cache)
    with log.open("w") as errors:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": errors}
        module = f"{__package__}.peers.{name}"
        process = await asyncio.create_subprocess_exec(python, "-m", module, env=os.environ | places, **pipes)
    try:
        peer = Peer(process, url, log)
        if error := (await peer.run([Job(3)])).error:
            raise RuntimeError(f"{name} cannot run: {error}\n{log.read_text()[-3000:]}")
        yield peer
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()
