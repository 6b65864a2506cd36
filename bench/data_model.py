"""Times the data model's views over a million events, for one run and for one project.

    python bench/data_model.py

It copies the events of the shipped demo many times over, in a home of its own. One long run gets a tenth as many again.
"""

import asyncio
import os
import subprocess
import sys
import tempfile
import time

import asyncpg

from longshift.starter.client import Longshift

_EVENTS, _RUNS_OF_A_PROJECT = 1_000_000, 20
_VIEWS = {
    "session_events": ("build_run_id", "project_id"),
    "conversation_messages": ("session_id", "project_id"),
    "conversation_sessions": ("session_id", "project_id"),
    "interaction_logs": ("session_id", "project_id"),
    "decision_logs": ("build_run_id", "project_id"),
    "project_plans": ("session_id", "project_id"),
    "plan_steps": ("session_id", "project_id"),
    "container_command_logs": ("build_run_id", "project_id"),
    "port_allocations": ("build_run_id", "project_id"),
    '"ToolSecurityAuditEntries"': ('"BuildRunId"', '"ProjectId"'),
}


async def multiply(sql: asyncpg.Connection) -> None:
    async def copy(table: str, times: int, where: str = "true", **changed: str) -> None:
        names = [name for name, *_ in (await sql.prepare(f"SELECT * FROM {table}")).get_attributes()]
        values = ", ".join(changed.get(name, f"t.{name}") for name in names)
        copies = f"generate_series(2, {times + 1}) n, {table} t"
        await sql.execute(f"INSERT INTO {table} SELECT {values} FROM {copies} WHERE {where}")

    runs = _EVENTS // await sql.fetchval("SELECT count(*) FROM events")
    await copy("projects", runs // _RUNS_OF_A_PROJECT + 1, id="n", name="'copy' || n")
    await copy("build_runs", runs, id="'copy' || n", number="n", project_id=f"2 + n / {_RUNS_OF_A_PROJECT}")
    for table in ("build_steps", "events"):
        await copy(table, runs, run_id="'copy' || n")
    threads, source = {"run_id": "'copy2'", "thread_id": "n || '-' || thread_id"}, "run_id = 'copy3'"
    await copy("build_steps", runs // 10, source, **threads)
    places = {"seq": "n * 1000 + seq", "position": "n || '-' || position"}
    await copy("events", runs // 10, source, **threads, **places)
    await sql.execute("ANALYZE")


async def measure() -> None:
    async with Longshift.connect() as client:
        sql, reports = await asyncpg.connect(client.stack.database_url), (await client.store()).reports
        await multiply(sql)
        for report in (
            reports.conversation("copy2", None, 1_000_000, 100),
            reports.tool_audit("copy2", 1_000_000, 100),
            reports.usage_by_agent("copy2"),
        ):
            started = time.perf_counter()
            await report
            print(f"{report.__name__} of the long run: {(time.perf_counter() - started) * 1000:.0f} ms")
    print(*await sql.fetchrow("SELECT count(*), 'events in', count(DISTINCT run_id), 'runs' FROM events"))
    for view, columns in _VIEWS.items():
        for column, value in zip(columns, ("copy100", 7), strict=True):
            query, started = f"SELECT * FROM {view} WHERE {column} = $1", time.perf_counter()
            rows, ms = len(await sql.fetch(query, value)), (time.perf_counter() - started) * 1000
            plan = "\n".join(line for (line,) in await sql.fetch(f"EXPLAIN {query}", value))
            print(f"{view:28}{column:14}{rows:6} rows{ms:8.1f} ms", "SCANS THE LOG" * ("Seq Scan on events" in plan))
    await sql.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["LONGSHIFT_HOME"] = home
        try:
            subprocess.run([sys.executable, "-m", "longshift", "demo"], check=True, capture_output=True)
            asyncio.run(measure())
        finally:
            subprocess.run([sys.executable, "-m", "longshift", "down"], check=False)
