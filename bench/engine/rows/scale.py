"""Longshift with a very long run, a wide plan, many runs at work, and many runs waiting."""

import asyncio
import itertools
import random
import statistics
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from ..results import Results
from ..stack import Stack, completed, team
from ..workload import Job

_LANES, _LAYERS = 6, 5
_RAMP_SECONDS = 15
_SETTLE_SECONDS = 25  # A run that has waited 20 s gives up its sandbox, which is the last that it does.
_IDLE_SECONDS = 20


@asynccontextmanager
async def _memory_readings(stack: Stack) -> AsyncIterator[list[tuple[float, float]]]:
    readings: list[tuple[float, float]] = []

    async def read() -> None:
        while True:
            readings.append((time.time(), stack.worker_megabytes()))
            await asyncio.sleep(0.5)

    reading = asyncio.create_task(read())
    try:
        yield readings
    finally:
        reading.cancel()


async def long_run(stack: Stack, _passes: int, results: Results) -> None:
    job = Job(5000, flags=("talk",))
    async with _memory_readings(stack) as memory:
        await completed(await stack.client.start(team(owes=job.turns, window=None), job.task))
    requests = await stack.model.requests(job)
    times = [request.arrived for request in requests if not request.is_summary]
    hundreds = [(later - earlier) * 10 for earlier, later in itertools.pairwise(times[::100])]
    early, late = (max(size for at, size in memory if at <= times[turn]) for turn in (1000, -1))
    results.note("5,000 turns: compactions", "", len(requests) - len(times))
    results.note("5,000 turns: time per turn, by hundreds", "ms", hundreds)
    results.note("5,000 turns: the last hundred against the first", "x", hundreds[-1] / hundreds[0], at_most=1.2)
    results.note("5,000 turns: worker memory", "MB", late)
    results.note("5,000 turns: worker memory at the end against turn 1,000", "x", late / early, at_most=1.1)


async def plan(stack: Stack, _passes: int, results: Results) -> None:
    """A step makes two requests of 0.5 to 3 s and follows two steps of the layer before. The lead answers at once."""
    dice, steps, ends = random.Random(0), [], list[float]()
    for layer, lane in itertools.product(range(_LAYERS), range(_LANES)):
        job = Job(1, latency=round(dice.uniform(0.5, 3), 3))
        lanes = [lane, (lane + dice.randrange(1, _LANES)) % _LANES] if layer else []
        follows = [(layer - 1) * _LANES + other for other in lanes]
        ends.append(max((ends[index] for index in follows), default=0) + 2 * job.latency)
        step = {"agent_id": "writer", "description": job.task, "required_outputs": [job.path(0)]}
        steps.append(step | {"depends_on": [index + 1 for index in follows]})
    await stack.model.learn_plan(leading := Job(0), steps)
    template = team(owes=0)
    lead = {"id": "lead", "system_prompt": leading.task, "tools": ["create_plan"], "is_supervisor": True}
    template["team"] |= {"topology": "hierarchical", "nodes": [lead, *template["team"]["nodes"]]}
    started = time.perf_counter()
    await completed(await stack.client.start(template, "Carry out the plan."))
    over = 100 * ((time.perf_counter() - started) / max(ends) - 1)
    results.note(f"A 30-step plan: time over its critical path of {max(ends):.1f} s", "%", over, at_most=5)


async def crowd(stack: Stack, _passes: int, results: Results) -> None:
    """Added time runs from a reply leaving the model to the same run's next request reaching it."""
    jobs = [Job(7, latency=5, flags=("talk",)) for _ in range(200)]

    async def one(number: int, job: Job) -> None:
        await asyncio.sleep(number * _RAMP_SECONDS / len(jobs))
        await completed(await stack.start(job))

    async with _memory_readings(stack) as memory:
        await asyncio.gather(*itertools.starmap(one, enumerate(jobs)))
    runs = [await stack.model.requests(job) for job in jobs]
    all_began, one_ended = max(run[0].arrived for run in runs), min(run[-1].answered for run in runs)
    gaps = [(a.answered, 1000 * (b.arrived - a.answered)) for run in runs for a, b in itertools.pairwise(run)]
    at_full_load = [gap for at, gap in gaps if all_began <= at <= one_ended]

    def p95(values: list[float]) -> float:
        return statistics.quantiles(values, n=20)[-1]

    name = "200 runs, 5 s model"
    results.note(f"{name}: p95 of added time per turn, with all 200 open", "ms", p95(at_full_load), at_most=100)
    results.note(f"{name}: the same, with their starts and ends", "ms", p95([gap for _, gap in gaps]))
    results.note(f"{name}: worker memory", "MB", max(size for _, size in memory), at_most=1000)


async def waiting(stack: Stack, _passes: int, results: Results) -> None:
    template = team(owes=0, tools=("ask_operator",))
    for started in range(50, 1001, 50):
        await asyncio.gather(*(stack.client.start(template, Job(1, flags=("ask",)).task) for _ in range(50)))
        async with asyncio.timeout(120):
            while len(await stack.client.questions()) < started:
                await asyncio.sleep(0.25)
    await asyncio.sleep(_SETTLE_SECONDS)
    before = stack.cpu(stack.worker_pid)
    await asyncio.sleep(_IDLE_SECONDS)
    shares = {part: 100 * (now - before[part]) / _IDLE_SECONDS for part, now in stack.cpu(stack.worker_pid).items()}
    results.note("1,000 waiting runs: CPU of the whole stack", "% of a core", sum(shares.values()), at_most=2)
    for part, share in shares.items():
        results.note(f"1,000 waiting runs: CPU of {part}", "% of a core", share)
    results.note("1,000 waiting runs: worker memory", "MB", stack.worker_megabytes())
