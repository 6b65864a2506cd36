"""How soon the page of a run with 10,000 events can be used, and how soon the API answers about that run.

Run from the repository root: PYTHONPATH=tests python bench/studio.py [EVENTS] [PASSES]
"""

import asyncio
import statistics
import sys
import tempfile
import timeit
from pathlib import Path

import asyncpg
from playwright.sync_api import Browser

from support.api import api_of, finished, started
from support.browser import chromium
from support.homes import Home, forget_the_users_settings, node, team
from support.model_server import ModelServer, Say, write

TURNS = 20
_ROUTES = ("", "/events?order=desc", "/conversation", "/audit", "/commands", "/usage", "/files", "/artifacts", "/diff")

# Copies of the run's own turns, all in the one thread that the page opens on.
_MORE_EVENTS = """
WITH turns AS (
    SELECT *, row_number() OVER (ORDER BY seq) - 1 AS place, count(*) OVER () AS places FROM events
    WHERE run_id = $1 AND type ~ '^(agent|span|artifact)'
), run AS (
    UPDATE build_runs SET last_seq = $2 WHERE id = $1
), ours AS (
    SELECT max(seq) AS last FROM events WHERE run_id = $1
)
INSERT INTO events (run_id, seq, position, part, thread_id, type, subject, schema_version, processed_at, body)
SELECT run_id, n, 'copy' || n, 0, thread_id, type, subject, schema_version, processed_at, body
FROM ours, generate_series(last + 1, $2) AS n JOIN turns ON place = n % places
"""

# Usable: the graph, the timeline and the transcript's newest page are painted, with all their Markdown rendered.
_STOPWATCH = """
window.usable = new Promise((resolve) => new MutationObserver(() => {
  const has = (selector) => document.querySelector(selector);
  if (has(".node") && has(".track") && has(".feed .tool") && !has(".plain")) {
    requestAnimationFrame(() => setTimeout(() => resolve(performance.now())));
  }
}).observe(document, { subtree: true, childList: true, attributes: true }));
"""


async def _grow(home: Home, run: str, events: int) -> None:
    async with home.client() as client:
        connection = await asyncpg.connect(client.stack.database_url)
        await connection.execute(_MORE_EVENTS, run, events)
        await connection.execute("ANALYZE")
        assert await connection.fetchval("SELECT count(*) FROM events WHERE run_id = $1", run) == events
        await connection.close()


def _seconds_until_usable(browser: Browser, address: str, token: str) -> float:
    """From the start of the navigation, in a new profile with nothing cached."""
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        context.add_init_script(f"localStorage.setItem('longshift.token', '{token}'); {_STOPWATCH}")
        (page := context.new_page()).goto(address)
        return page.evaluate("usable") / 1000


def _print_api_times(home: Home, run: str, passes: int) -> None:
    with api_of(home) as api:
        for route in _ROUTES:
            path = f"/api/runs/{run}{route}"
            seconds = timeit.repeat(lambda path=path: api.get(path).raise_for_status(), number=1, repeat=passes)
            print(f"GET /api/runs/ID{route}: {statistics.median(seconds) * 1000:.0f} ms")


def main(events: int = 10_000, passes: int = 7) -> None:
    forget_the_users_settings()
    script = ModelServer().script()
    turns = (Say(f"Next is **file {n}**.", write(f"{n}.txt", f"Line {n}.\n" * 100).calls) for n in range(TURNS))
    script.on("worker", *turns, "Done.")
    with tempfile.TemporaryDirectory(prefix="longshift-bench-") as folder:
        home = Home(Path(folder, "home")).using(script)
        try:
            with api_of(home) as api:
                run = finished(api, started(api, team(node(max_turns=TURNS + 1))))["id"]
            asyncio.run(_grow(home, run, events))
            _print_api_times(home, run, passes)
            stack = home.json("status")
            with chromium() as browser:
                address = f"{stack['apiUrl']}/#/runs/{run}"
                seconds = [_seconds_until_usable(browser, address, stack["apiToken"]) for _ in range(passes)]
        finally:
            home.cli("down")
    print(f"A run page with {events:,} events is usable after {statistics.median(seconds):.2f} s (median).")
    print("Each pass:", ", ".join(f"{value:.2f}" for value in seconds))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
