"""Kills and freezes parts of the stack while runs of all five topologies go on.

Run from the repository root: PYTHONPATH=tests python bench/chaos.py [FAULTS] [SEED]
"""

import asyncio
import shutil
import sys
import tempfile
import time
from pathlib import Path

from support.chaos import Chaos
from support.homes import Home, forget_the_users_settings
from support.model_server import ModelServer


def main(faults: int = 200, seed: int = 1) -> None:
    forget_the_users_settings()
    script, started = ModelServer().script(), time.monotonic()
    home = Home(Path(tempfile.mkdtemp(prefix="longshift-chaos-"))).using(script)
    try:
        report = asyncio.run(Chaos(home, script, seed).run(faults))
    finally:
        home.cli("down")
    print(f"seed {seed}, {time.monotonic() - started:.0f} s")
    print(f"faults: {dict(report.faults)}")
    print(f"runs: {dict(report.runs)}")
    print(f"{report.steers} steers, {report.answers} answers, {report.lost_requests} model requests counted as lost")
    print("\n".join(report.problems + script.mistakes) or "Every run left the same files as an undisturbed one.")
    if report.problems or script.mistakes:
        sys.exit(f"The home is kept in {home.path}")
    shutil.rmtree(home.path)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
