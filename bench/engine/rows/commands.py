"""How soon commands answer: from cold, with a large store, and with a large workspace."""

import asyncio
import json
import subprocess
import time
from pathlib import Path

from ..results import Results
from ..stack import COMMAND, Stack, completed, team
from ..workload import Job, text

# Copies of a real run's short events, all in that one run, which is the hardest case for reading it.
_MORE_EVENTS = """
INSERT INTO events (run_id, seq, position, part, thread_id, type, subject, schema_version, processed_at, body)
SELECT run_id, 1000 + n, 'copy' || n, 0, thread_id, type, subject, schema_version, processed_at, body
FROM generate_series(1, 1000000) AS n JOIN (
    SELECT *, row_number() OVER (ORDER BY seq) - 1 AS place, count(*) OVER () AS places
    FROM events WHERE run_id = $1 AND thread_id IS NOT NULL AND length(body::text) < 500
) AS short ON place = n % places
"""
_MORE_RUNS = """
INSERT INTO build_runs
SELECT copy.* FROM build_runs AS run, generate_series(1, 1000) AS n,
    json_populate_record(run, json_build_object('id', 'copy-' || n)) AS copy
WHERE run.id = $1
"""


def _seconds_to_output(*arguments: str) -> float:
    started = time.perf_counter()
    with subprocess.Popen([*COMMAND, *arguments], stdout=subprocess.PIPE) as process:
        assert process.stdout and process.stdout.read(1), f"`longshift {arguments[0]}` printed nothing."
        seconds = time.perf_counter() - started
        process.kill()
    return seconds


async def start_up(stack: Stack, passes: int, results: Results) -> None:
    template = stack.folder / "team.json"
    template.write_text(json.dumps(team(owes=1)))

    async def to_first_request(stack_state: str) -> float:
        subprocess.run([*COMMAND, stack_state], check=True, capture_output=True)
        job, started = Job(1), time.time()
        subprocess.run([*COMMAND, "run", template, job.task], check=True, capture_output=True)
        return (await stack.model.requests(job))[0].arrived - started

    results.note("`longshift --help`", "s", [_seconds_to_output("--help") for _ in range(passes)], at_most=0.2)
    for state, limit in (("up", 1), ("down", 5)):
        seconds = [await to_first_request(state) for _ in range(passes)]
        results.note(f"`run` to its first model request, stack {state}", "s", seconds, at_most=limit)


async def large_store(stack: Stack, passes: int, results: Results) -> None:
    await completed(handle := await stack.start(Job(20)))
    async with stack.database() as connection:
        await connection.execute(_MORE_EVENTS, handle.id)
        await connection.execute(_MORE_RUNS, handle.id)
        await connection.execute("VACUUM ANALYZE")  # Or the server would do it while the commands are timed.
        assert (await connection.fetchval("SELECT count(*) FROM events") or 0) > 1_000_000
    for command in (("show", handle.id), ("events", handle.id), ("runs",)):
        seconds = [_seconds_to_output(*command) for _ in range(passes)]
        results.note(f"`{command[0]}` to first output, with a million events stored", "s", seconds, at_most=1)


def _fill(workspace: Path) -> None:
    for number in range(50_000):
        file = workspace / f"package{number // 1000}" / f"module{number // 25}" / f"file{number}.txt"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text(str(number)))


async def large_workspace(stack: Stack, passes: int, results: Results) -> None:
    """A step's snapshot is timed in the log, from the agent's last reply to the record of the files."""
    _fill(workspace := stack.folder / "repository")
    await asyncio.sleep(2)  # Files this new are read again by every snapshot.
    firsts, steps = [], []
    for _ in range(passes):
        await completed(handle := await stack.start(Job(1), workspace=workspace))
        log = [item async for item in handle.events()]
        replied = max(item.processed_at for item in log if item.event.type == "agent.message")
        recorded = [item.processed_at for item in log if item.event.type == "workspace.recorded"]
        firsts.append((recorded[0] - log[0].processed_at).total_seconds())
        steps.append((min(at for at in recorded if at > replied) - replied).total_seconds())
    results.note("50,000 files: a step's snapshot with one file changed", "s", steps, at_most=1)
    results.note("50,000 files: the first snapshot, which copies them all", "s", firsts[0])
