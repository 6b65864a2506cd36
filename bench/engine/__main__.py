"""Measure the engine beside its peers. Prints Markdown, and writes it with the JSON and a chart."""

import argparse
import os
import platform
import sys
import time
from contextlib import AsyncExitStack
from pathlib import Path

import psutil
import uvloop

from .chart import svg
from .contenders import LONGSHIFT, TITLES, entered
from .model import Model, scripted_model
from .report import markdown
from .results import Results
from .rows import commands, races, scale
from .stack import new_stack

_WITH_PEERS = (*races.WORKLOADS, "prefix")
_ALONE = {
    "long": scale.long_run,
    "plan": scale.plan,
    "crowd": scale.crowd,
    "waiting": scale.waiting,
    "start": commands.start_up,
    "store": commands.large_store,
    "snapshot": commands.large_workspace,
}


def _options() -> argparse.Namespace:
    parser, rows = argparse.ArgumentParser("python -m bench.engine", description=__doc__), [*_WITH_PEERS, *_ALONE]
    parser.add_argument("--rows", nargs="+", choices=rows, default=rows, metavar="ROW", help=", ".join(rows))
    parser.add_argument(
        "--contenders", nargs="+", choices=TITLES, default=TITLES, metavar="NAME", help=", ".join(TITLES)
    )
    parser.add_argument("--passes", type=int, default=3, help="of each timing (default: 3)")
    parser.add_argument("--long-passes", type=int, default=1, help="at 400 turns, which is slow for peers (default: 1)")
    parser.add_argument("--out", type=Path, default=Path("build/engine"), help="a folder (default: build/engine)")
    options = parser.parse_args()
    if min(options.passes, options.long_passes) < 1:
        parser.error("there must be at least one pass")
    return options


def _announce(row: str) -> None:
    print(f"{time.strftime('%X')} {row}", file=sys.stderr)


async def _with_peers(model: Model, rows: list[str], options: argparse.Namespace, results: Results) -> None:
    async with new_stack(model) as stack, AsyncExitStack() as running:
        field = {name: await running.enter_async_context(entered(name, stack)) for name in options.contenders}
        for row in rows:
            _announce(row)
            if row == "prefix":
                await races.prefix(stack, field, results)
            else:
                await races.race(stack, field, row, options.long_passes if row == "400" else options.passes, results)


async def _measure(options: argparse.Namespace, results: Results) -> None:
    async with scripted_model() as model:
        if rows := [row for row in _WITH_PEERS if row in options.rows]:
            await _with_peers(model, rows, options, results)
        for row in (row for row in _ALONE if row in options.rows and LONGSHIFT in options.contenders):
            _announce(row)
            async with new_stack(model) as stack:
                await _ALONE[row](stack, options.passes, results)


def main() -> None:
    options = _options()
    options.out.mkdir(parents=True, exist_ok=True)
    machine = f"{os.cpu_count()} cores, {platform.system()}, Python {platform.python_version()}"
    # Other work costs most to those who switch between processes most, so it bends the ratios too.
    results = Results(machine=f"{machine}, {psutil.cpu_percent(1):.0f}% busy beforehand")
    try:
        uvloop.run(_measure(options, results))
    finally:  # A row that fails does not cost the ones before it.
        (options.out / "results.json").write_text(results.model_dump_json(indent=1) + "\n")
        (options.out / "results.md").write_text(tables := markdown(results))
        if chart := svg(results):
            (options.out / "turns.svg").write_text(chart)
        print(tables, end="")


if __name__ == "__main__":
    main()
