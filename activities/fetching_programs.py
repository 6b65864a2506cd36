"""Installs conda-forge packages: `fetching_programs.py FOLDER CACHE SPEC...`. Prints the cause if it fails.

This is a process of its own because rattler's threads can abort an interpreter that is shutting down.
"""

import asyncio
import os
import sys
from pathlib import Path

from rattler import Gateway, VirtualPackage, install, solve


async def fetch(folder: str, cache: str, *specs: str) -> None:
    gateway = Gateway(cache_dir=Path(cache, "repodata"))
    records = await solve(["conda-forge"], specs, gateway=gateway, virtual_packages=VirtualPackage.detect())
    await install(records, folder, cache_dir=Path(cache, "packages"), show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    try:
        asyncio.run(fetch(*sys.argv[1:]))
    except KeyboardInterrupt:
        os._exit(130)
    except Exception as error:
        print(error, flush=True)
        os._exit(1)
    os._exit(0)
