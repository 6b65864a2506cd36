"""The rows that the peers take part in."""

import itertools
import json
import sys
import time

from ..contenders import LONGSHIFT, TITLES, Contender
from ..model import Request
from ..results import Lap, Results
from ..stack import Stack, completed, team
from ..workload import Job

# Runs at once, and the turns of each.
WORKLOADS = {"20": (1, 20), "100": (1, 100), "400": (1, 400), "throughput": (50, 10)}


async def race(stack: Stack, field: dict[str, Contender], workload: str, passes: int, results: Results) -> None:
    """Each pass takes everyone in turn, starting one further on, so that the machine's drift falls on all alike."""
    names, dead = list(field), set[str]()
    for number in range(passes):
        first = number % len(names)
        for name in (name for name in names[first:] + names[:first] if name not in dead):
            results.laps.append(lap := await _lap(stack, name, field[name], *WORKLOADS[workload]))
            print(f"  {name}: {lap.error or f'{lap.ms_per_turn:.1f} ms a turn'}", file=sys.stderr)
            dead |= {name} if lap.error else set()


async def _lap(stack: Stack, name: str, contender: Contender, runs: int, turns: int) -> Lap:
    jobs = [Job(turns) for _ in range(runs)]
    tables, cpu = await stack.table_bytes(contender.database_url), stack.cpu(contender.pid)
    own = time.process_time()
    finish = await contender.run(jobs)
    client = {"client": time.process_time() - own}  # Longshift's is this process. A peer's is part of its worker.
    spent = {part: seconds - cpu[part] for part, seconds in stack.cpu(contender.pid).items()} | client
    asked = min([len(await stack.model.requests(job)) for job in jobs])
    if not finish.error and asked <= turns:
        raise RuntimeError(f"{name} ended after {asked} of {turns + 1} requests.")
    lap = Lap(
        **{"contender": name, "runs": runs, "turns": turns, "turns_done": min(asked, turns)},
        **{"seconds": finish.seconds, "cpu_seconds": spent, "error": finish.error},
    )
    if runs == 1 and not finish.error:
        lap.database_bytes = await stack.table_bytes(contender.database_url) - tables
        lap.history_bytes = sum([await stack.history_bytes(workflow) for workflow in finish.workflow_ids])
    return lap


async def prefix(stack: Stack, field: dict[str, Contender], results: Results) -> None:
    """Longshift runs in its default window here, so that it compacts."""
    for name, contender in field.items():
        job = Job(60 if name == LONGSHIFT else 10, flags=("keep",))
        if name == LONGSHIFT:
            await completed(await stack.client.start(team(owes=job.turns, window=None), job.task))
        else:
            await contender.run([job])
        pairs = itertools.pairwise(await stack.model.requests(job))
        shares = [_repeated(one, two) for one, two in pairs if not (one.is_summary or two.is_summary)]
        target = {"at_least": 100} if name == LONGSHIFT else {}
        results.note(f"Least share of a prompt that the next one repeats: {TITLES[name]}", "%", min(shares), **target)


def _repeated(earlier: Request, later: Request) -> float:
    def cacheable(request: Request) -> str:
        body = json.loads(request.prompt or "")
        return "".join(map(json.dumps, [body["tools"], *body["messages"]]))

    old, new = cacheable(earlier), cacheable(later)
    return 100 * next((at for at, character in enumerate(old) if character != new[at : at + 1]), len(old)) / len(old)
