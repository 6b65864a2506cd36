"""Finding and ending a sandbox's processes on the host, from what its folder records."""

import asyncio
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil


def _marked(pid: int, *marks: str) -> list[psutil.Process]:
    """Process ids get reused, so the command line must bear the marks."""
    with suppress(psutil.Error):
        if set(marks) <= set((process := psutil.Process(pid)).cmdline()):
            return [process]
    return []


def warden_of(folder: Path) -> list[psutil.Process]:
    with suppress(OSError, ValueError):
        return _marked(int((folder / "warden.pid").read_text()), os.fspath(folder))
    return []


def record_of(folder: Path, job: str) -> Path:
    return folder / "processes" / job.replace("/", "+")


def inits_in(record: Path) -> list[psutil.Process]:
    """Process 1 of each namespace that bubblewrap made for a job. Its death ends all the others."""
    marks, found = (os.fspath(record.parents[1] / "outputs"), record.name.replace("+", "/")), []
    with suppress(FileNotFoundError):
        for line in record.read_bytes().splitlines():
            with suppress(ValueError, KeyError):
                found += _marked(json.loads(line)["child-pid"], *marks)
    return found


def all_inits(folder: Path) -> list[psutil.Process]:
    return [process for record in folder.glob("processes/*") for process in inits_in(record)]


async def end(processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
            while process.status() != psutil.STATUS_ZOMBIE:
                await asyncio.sleep(0.002)
