"""How quickly a run obeys: after a worker comes back, a steer, and a cancel.

Run from the repository root: PYTHONPATH=tests python bench/control.py
"""

import asyncio
import statistics
import tempfile
import time
from pathlib import Path

import psutil

from longshift.starter.client import Longshift
from support.homes import Home, eventually, forget_the_users_settings, node, team
from support.model_server import ModelServer, Script, after, shell, write

PASSES = 5
BUSY = team(node(max_turns=10_000), config={"context_window": 10_000_000})


async def resume_seconds(home: Home, client: Longshift, script: Script) -> float:
    """From the new worker being ready to the run's next model request."""
    script.always("worker", lambda request: after(0.05, write(f"{request.turn}.txt")))
    handle, seen = await client.start(BUSY, "Go."), len(script.requests)
    await eventually(lambda: len(script.requests) > seen + 10)
    home.kill("worker")
    await asyncio.sleep(0.1)
    seen = len(script.requests)
    await client.stack.up()
    back = time.perf_counter()
    await eventually(lambda: len(script.requests) > seen)
    seconds = time.perf_counter() - back
    await handle.cancel()
    return seconds


async def steer_and_cancel_seconds(client: Longshift, script: Script) -> tuple[list[float], float]:
    """From the call to the steer being in the log, and to the command's process being gone."""
    script.always("worker", shell("exec sleep 54321"))
    handle = await client.start(BUSY, "Go.")

    def commands() -> list[psutil.Process]:
        return [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", "54321"]]

    await eventually(commands)
    steers = []
    for number in range(10):
        started = time.perf_counter()
        assert await handle.steer(f"Rule {number}.")
        steers.append(time.perf_counter() - started)
    started = time.perf_counter()
    await handle.cancel()
    await eventually(lambda: not commands())
    return steers, time.perf_counter() - started


async def measure(home: Home, script: Script) -> None:
    async with home.client() as client:
        resumes = [await resume_seconds(home, client, script) for _ in range(PASSES)]
        steers, cancels = zip(*[await steer_and_cancel_seconds(client, script) for _ in range(PASSES)], strict=True)
    for name, seconds in (("resume", resumes), ("steer", [s for some in steers for s in some]), ("cancel", cancels)):
        print(f"{name}: median {statistics.median(seconds) * 1000:.0f} ms, worst {max(seconds) * 1000:.0f} ms")


def main() -> None:
    forget_the_users_settings()
    script = ModelServer().script()
    with tempfile.TemporaryDirectory() as folder:
        home = Home(Path(folder)).using(script)
        try:
            asyncio.run(measure(home, script))
        finally:
            home.cli("down")


if __name__ == "__main__":
    main()
