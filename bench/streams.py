"""How much stream readers slow a run: `python -m bench.streams`. The readers have a process of their own."""

import argparse
import asyncio
import statistics
import sys
import time
from typing import NamedTuple

import aiohttp
import uvloop

from .engine.model import scripted_model
from .engine.stack import Stack, completed, cpu_seconds, new_stack
from .engine.workload import Job

_PATHS = {"ag-ui": "stream", "log": "events/stream"}
_LAST_FRAMES = (b'"outcome":{"type":"success"}', b"event: end")


class Lap(NamedTuple):
    seconds: float
    engine_cpu: float  # The worker, Temporal and Postgres.
    api_cpu: float


async def _read(readers: int) -> None:
    """For each address and token on standard input, read that stream to its end so many times at once."""

    async def read_one(url: str, token: str) -> bool:
        tail = b""
        async with session.get(url, headers={"Authorization": f"Bearer {token}"}, raise_for_status=True) as response:
            async for chunk in response.content.iter_any():
                tail = tail[-200:] + chunk[-200:]
        return any(mark in tail for mark in _LAST_FRAMES)

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), read_bufsize=2**20) as session:
        while line := await asyncio.to_thread(sys.stdin.readline):
            print(sum(await asyncio.gather(*(read_one(*line.split()) for _ in range(readers)))), flush=True)


async def _lap(stack: Stack, job: Job, kind: str | None, crowd: asyncio.subprocess.Process, readers: int) -> Lap:
    status = stack.client.stack.status()
    assert crowd.stdin and crowd.stdout and status.api_pid

    def meters() -> tuple[float, ...]:
        return time.monotonic(), sum(stack.cpu(stack.worker_pid).values()), cpu_seconds(status.api_pid)

    before, handle = meters(), await stack.start(job)
    if kind:
        crowd.stdin.write(f"{status.api_url}/api/runs/{handle.id}/{_PATHS[kind]} {status.api_token}\n".encode())
    await completed(handle)
    seconds = time.monotonic() - before[0]
    if kind and (whole := int(await crowd.stdout.readline())) != readers:
        raise RuntimeError(f"Only {whole} of {readers} readers got the whole stream.")
    _, engine, api = meters()
    return Lap(seconds, engine - before[1], api - before[2])


async def _measure(options: argparse.Namespace) -> None:
    command, pipe = ("-m", __spec__.name, "--be-readers", "--readers", str(options.readers)), asyncio.subprocess.PIPE
    crowd = await asyncio.create_subprocess_exec(sys.executable, *command, stdin=pipe, stdout=pipe)
    laps: dict[str | None, list[Lap]] = {kind: [] for kind in (None, *_PATHS)}
    try:
        async with scripted_model() as model, new_stack(model) as stack:
            for kind in _PATHS:  # The API may still be starting.
                await _lap(stack, Job(3), kind, crowd, options.readers)
            for _ in range(options.passes):
                for kind, done in laps.items():  # In turn, so that a machine's drift falls on all alike.
                    done.append(await _lap(stack, Job(options.turns, options.latency), kind, crowd, options.readers))
    finally:
        crowd.kill()
        await crowd.wait()
    medians = {kind: Lap(*map(statistics.median, zip(*done, strict=True))) for kind, done in laps.items()}
    alone = medians[None]
    print("| Readers | Run, s (range) | Slower by | Engine CPU, s | API CPU, s | API CPU added, of the engine's |")
    print("|---" * 6 + "|")
    for kind, lap in medians.items():
        times = [one.seconds for one in laps[kind]]
        print(
            f"| {f'{options.readers}, {kind}' if kind else 'None'} | {lap.seconds:.2f} ({min(times):.2f} to"
            f" {max(times):.2f}) | {lap.seconds / alone.seconds - 1:.1%} | {lap.engine_cpu:.2f} | {lap.api_cpu:.2f}"
            f" | {(lap.api_cpu - alone.api_cpu) / alone.engine_cpu:.1%} |"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m bench.streams", description=__doc__)
    parser.add_argument("--readers", type=int, default=100)
    parser.add_argument("--turns", type=int, default=200, help="each writes a file of 2 kB")
    parser.add_argument("--latency", type=float, default=0, help="of the model, in seconds; 0 is the hardest case")
    parser.add_argument("--passes", type=int, default=5)
    parser.add_argument("--be-readers", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    uvloop.run(_read(arguments.readers) if arguments.be_readers else _measure(arguments))
