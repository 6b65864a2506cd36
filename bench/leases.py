"""What a lease adds to a run whose units are resident: `python -m bench.leases`."""

import argparse
import statistics
import time

import uvloop

from .engine.model import scripted_model
from .engine.stack import Stack, completed, new_stack, team
from .engine.workload import Job

_CONFIG = """
gpus.main.vram_gb = 1
[services.resident]
url = "http://127.0.0.1:1"
vram_gb = 1
start = "touch on"
stop = "rm on"
health = "test -e on"
keep_seconds = 3600
"""


async def _seconds(stack: Stack, job: Job, services: list[str]) -> float:
    template, began = team(owes=job.turns), time.monotonic()
    template["team"]["gpu_services"] = services
    await completed(await stack.client.start(template, job.task))
    return time.monotonic() - began


async def _measure(passes: int) -> None:
    async with scripted_model() as model, new_stack(model) as stack:
        await stack.client.stack.down()
        (stack.client.settings.home / "config.toml").write_text(_CONFIG)
        await stack.client.stack.up()
        await _seconds(stack, Job(1), ["resident"])
        print("| Turns | No lease, ms | Leased, ms | Added, ms |\n|---|---|---|---|")
        for turns in (1, 50):
            laps = [[await _seconds(stack, Job(turns), one) for one in ([], ["resident"])] for _ in range(passes)]
            plain, leased = (1000 * statistics.median(column) for column in zip(*laps, strict=True))
            print(f"| {turns} | {plain:.0f} | {leased:.0f} | {leased - plain:.0f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m bench.leases", description=__doc__)
    parser.add_argument("--passes", type=int, default=15)
    uvloop.run(_measure(parser.parse_args().passes))
