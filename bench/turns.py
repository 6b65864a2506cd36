"""The engine's own cost per turn, against a scripted model that answers at once.

Run from the repository root: PYTHONPATH=tests python bench/turns.py
"""

import asyncio
import statistics
import tempfile
import time
from pathlib import Path

from support.homes import Home, forget_the_users_settings, node, team
from support.model_server import ModelServer, Say, Script, write

PASSES = 3
TEMPLATE = team(node(tools=["write_file"], max_turns=10_000), config={"context_window": 10_000_000})


def writing(script: Script, turns: int) -> None:
    """Each turn writes a 2 kB file."""
    script.requests.clear()
    script.always("worker", lambda r: write(f"{r.turn}.txt", "word " * 400) if r.turn < turns else Say("Done."))


async def seconds_for(home: Home, runs: int) -> float:
    async with home.client(sandbox=None) as client:
        await asyncio.gather(client.store(), client.temporal())
        started = time.perf_counter()
        handles = await asyncio.gather(*(client.start(TEMPLATE, "Go.") for _ in range(runs)))
        ended = [await handle.wait() for handle in handles]
        assert all(run.status == "Completed" for run in ended), ended
        return time.perf_counter() - started


def seconds_to_first_request(home: Home, script: Script, *, stack_up: bool) -> float:
    home.cli("up" if stack_up else "down")
    asked: list[float] = []
    script.always("careful", lambda _: asked.append(time.perf_counter()) or Say("Done."))
    started = time.perf_counter()
    home.cli("run", "solo", "Go.", status=1)
    return asked[0] - started


def main() -> None:
    forget_the_users_settings()
    script = ModelServer().script()
    with tempfile.TemporaryDirectory() as folder:
        home = Home(Path(folder), LONGSHIFT_SANDBOX="").using(script)
        home.cli("up")
        try:
            for runs, turns in ((1, 20), (1, 100), (1, 400), (50, 10)):
                writing(script, turns)
                seconds = statistics.median(asyncio.run(seconds_for(home, runs)) for _ in range(PASSES))
                rate = runs * turns / seconds
                print(f"{runs} x {turns} turns: {1000 / rate:.1f} ms a turn, {rate:.0f} turns/s")
            for stack_up in (True, False):
                passes = [seconds_to_first_request(home, script, stack_up=stack_up) for _ in range(PASSES)]
                print(f"run to first request, stack {'up' if stack_up else 'down'}: {statistics.median(passes):.2f} s")
        finally:
            home.cli("down")


if __name__ == "__main__":
    main()
