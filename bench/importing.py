"""How long `longshift import` takes for a large transcript: `python -m bench.importing`."""

import argparse
import asyncio
import itertools
import json
import os
import random
import resource
import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from longshift.starter.client import Longshift

from .engine.stack import COMMAND, cpu_seconds

Entries = Iterator[dict[str, Any]]

_STAMP = "2026-05-17T22:29:21.102Z"
_WORDS = [f"{random.Random(n).getrandbits(4 * (2 + n % 8)):x}" for n in range(5000)]


def _prose(size: int) -> str:
    """About as hard to compress as source code."""
    return " ".join(random.choices(_WORDS, k=size // 6))


def pi(result_size: int) -> Entries:
    """Each round is a prompt, a call, its result and an answer."""
    yield {"type": "session", "version": 3, "id": str(uuid.uuid4()), "timestamp": _STAMP, "cwd": "/project"}
    ids = itertools.pairwise(itertools.chain([None], (f"{n:08x}" for n in itertools.count())))
    for n in itertools.count():
        cost = {"input": 0.001, "output": 0.001, "cacheRead": 0, "cacheWrite": 0, "total": 0.002}
        usage = {"input": n, "output": 50, "cacheRead": 9000, "cacheWrite": 0, "totalTokens": n + 9050, "cost": cost}
        reply = {"role": "assistant", "api": "openai-responses", "provider": "openai", "model": "gpt-5", "usage": usage}
        call = {"type": "toolCall", "id": f"call_{n}", "name": "read", "arguments": {"path": f"src/{n}.py"}}
        result = {"role": "toolResult", "toolCallId": f"call_{n}", "toolName": "read", "isError": False}
        for message in (
            {"role": "user", "content": [{"type": "text", "text": _prose(40)}]},
            reply | {"content": [call], "stopReason": "toolUse"},
            result | {"content": [{"type": "text", "text": _prose(result_size)}]},
            reply | {"content": [{"type": "text", "text": _prose(40)}], "stopReason": "stop"},
        ):
            parent, id = next(ids)
            message["timestamp"] = 1779950622964 + n
            yield {"type": "message", "id": id, "parentId": parent, "timestamp": _STAMP, "message": message}


def claude(result_size: int) -> Entries:
    """The same rounds, with the first reply split over two lines."""
    shared = {"sessionId": str(uuid.uuid4()), "timestamp": _STAMP, "cwd": "/project", "version": "2.1.143"}
    shared |= {"isSidechain": False, "userType": "external", "gitBranch": "main"}
    ids = itertools.pairwise(itertools.chain([None], (str(uuid.uuid4()) for _ in itertools.count())))
    for n in itertools.count():
        usage = {"input_tokens": n, "output_tokens": 50, "cache_read_input_tokens": 9000}
        reply = {"role": "assistant", "model": "claude-sonnet-4-5", "id": f"msg_{n}", "usage": usage}
        call = {"type": "tool_use", "id": f"toolu_{n}", "name": "Read", "input": {"file_path": f"src/{n}.py"}}
        result = {"type": "tool_result", "tool_use_id": f"toolu_{n}", "content": _prose(result_size)}
        for message in (
            {"role": "user", "content": _prose(40)},
            reply | {"content": [{"type": "thinking", "thinking": _prose(40)}]},
            reply | {"content": [call], "stop_reason": "tool_use"},
            {"role": "user", "content": [result]},
            reply | {"id": f"end_{n}", "content": [{"type": "text", "text": _prose(40)}], "stop_reason": "end_turn"},
        ):
            parent, id = next(ids)
            yield {"type": message["role"], "uuid": id, "parentUuid": parent, "message": message, **shared}


def _write(path: Path, entries: Entries, size: int) -> int:
    with path.open("w") as file:
        for lines, entry in enumerate(entries, 1):
            size -= file.write(json.dumps(entry, separators=(",", ":")) + "\n")
            if size <= 0:
                return lines
    raise AssertionError("The entries have no end.")


def _timed(path: Path, database_cpu: Callable[[], float]) -> tuple[float, float, float]:
    def own_cpu() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    started, own, database = time.perf_counter(), own_cpu(), database_cpu()
    subprocess.run([*COMMAND, "import", path, "--json"], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started, own_cpu() - own, database_cpu() - database


async def main(megabytes: int) -> None:
    with tempfile.TemporaryDirectory(prefix="longshift-bench-") as folder:
        os.environ["LONGSHIFT_HOME"] = f"{folder}/home"
        async with Longshift.connect() as client:
            try:
                await client.store()
                postgres = client.stack.status().server_pids["postgres"] or 0
                print("| Transcript | Lines | Events | Seconds | CPU: command | CPU: Postgres | Again, seconds |")
                print("|---|--:|--:|--:|--:|--:|--:|")
                for source, size in itertools.product((pi, claude), (40, 10**6)):
                    lines = _write(path := Path(folder, "session.jsonl"), source(size), megabytes * 10**6)
                    laps = [_timed(path, lambda: cpu_seconds(postgres)) for _ in range(2)]
                    [run] = await client.runs()
                    figures = " | ".join(f"{figure:.1f}" for figure in (*laps[0], laps[1][0]))
                    print(f"| {source.__name__}, results of {size:,} B | {lines:,} | {run.last_seq:,} | {figures} |")
                    await (await client.run(run.id)).delete()
            finally:
                await client.stack.down()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=50)
    asyncio.run(main(parser.parse_args().megabytes))
