"""Starting and stopping a unit through its keeper. Either can be repeated, and taken up by another process."""

import asyncio
import fcntl
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from ...ontology.errors import LongshiftError
from ...ontology.leases import MODEL, Outcome
from ..locks import exclusively
from .berth import Berth, Orders

_TICK = 0.02


async def start(home: Path, orders: Orders, seconds: float) -> Outcome:
    """A failure stays on record until the next `stop`, so that asking again does not hide it."""
    berth, deadline = Berth.of(home, orders.name), time.monotonic() + seconds
    async with exclusively(berth.folder / "lock"):
        if not (berth.is_kept or berth.why_failed):
            if failure := await _clear(berth):
                return Outcome(failure=failure)
            berth.occupy(orders)
            _hire(berth, "keep")
        while not berth.is_up:
            if berth.why_failed or not berth.is_kept:
                return Outcome(failure=berth.why_failed or f"its keeper was stopped. See {orders.log}.")
            if time.monotonic() > deadline:
                return Outcome()
            await asyncio.sleep(_TICK)
    return Outcome(is_done=True)


async def stop(berth: Berth) -> str | None:
    """Why it may still be running, or None once it is not."""
    async with exclusively(berth.folder / "lock"):
        was_kept = berth.is_kept
        while berth.is_kept:
            with suppress(ValueError, ProcessLookupError):  # A new keeper has not written its id yet.
                os.kill(int(berth.keeper.read_text()), signal.SIGTERM)
            await asyncio.sleep(_TICK)
        if failure := (was_kept and berth.orders and berth.why_failed) or await _clear(berth):
            return failure
        berth.failure.unlink(missing_ok=True)
        return None


async def stop_all(home: Path) -> None:
    berths, failures = Berth.occupied(home), dict[str, str | None]()
    for are_models in (True, False):  # A model's stop command needs its server.
        names = [name for name in berths if name.startswith(MODEL) == are_models]
        failures |= zip(names, await asyncio.gather(*(stop(berths[name]) for name in names)), strict=True)
    if any(failures.values()):
        raise LongshiftError("\n".join(f"{name} has not stopped: {why}" for name, why in failures.items() if why))


async def _clear(berth: Berth) -> str | None:
    if berth.orders:
        _hire(berth, "clear")
        while berth.is_kept:
            await asyncio.sleep(_TICK)
    return (berth.why_failed or "its keeper was stopped.") if berth.orders else None


def _hire(berth: Berth, job: str) -> None:
    """The keeper is born holding the lock, so there is no moment at which it lives unseen."""
    orders = berth.orders
    assert orders
    with berth.keeper.open("w") as record, Path(orders.log).open("ab") as log:
        fcntl.flock(record, fcntl.LOCK_EX)
        subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.keeper", str(berth.folder), job],
            cwd=berth.home,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[record.fileno()],
            start_new_session=True,
        )
