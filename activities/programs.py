"""Pinned conda-forge builds of the programs that Longshift runs, kept in the user's cache."""

import asyncio
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..ontology.errors import LongshiftError
from ..settings import Settings
from .locks import exclusively
from .sandbox.backends import BUBBLEWRAP_VERSION

Report = Callable[[str], None]

_FETCHER = Path(__file__).with_name("fetching_programs.py")


@dataclass(frozen=True)
class Program:
    package: str
    version: str
    companions: tuple[str, ...] = ()

    def folder(self, settings: Settings) -> Path:
        return settings.program_folder(self.package, self.version)

    def binary(self, settings: Settings, name: str) -> str:
        return str(self.folder(settings) / "bin" / name)

    def is_installed(self, settings: Settings) -> bool:
        return (self.folder(settings) / ".complete").exists()


TEMPORAL = Program("temporalio-cli", "1.7.0")
POSTGRES = Program("postgresql", "18.6", ("pgvector ==0.8.1",))
BUBBLEWRAP = Program("bubblewrap", BUBBLEWRAP_VERSION)
OLLAMA = Program("ollama", "0.24.0")
FFMPEG = Program("ffmpeg", "9.0.2", ("ffmpeg * gpl_*",))  # Only the GPL builds have x264.


async def install(programs: list[Program], settings: Settings, report: Report) -> None:
    if all(program.is_installed(settings) for program in programs):
        return
    async with exclusively(settings.cache / "programs.lock"):
        if missing := [program for program in programs if not program.is_installed(settings)]:
            report(f"Fetching {', '.join(f'{p.package} {p.version}' for p in missing)} from conda-forge")
        for program in missing:
            folder = program.folder(settings)
            shutil.rmtree(folder, ignore_errors=True)
            specs = [f"{program.package} =={program.version}", *program.companions]
            fetch = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", _FETCHER, folder, settings.cache, *specs),
                stdout=asyncio.subprocess.PIPE,
            )
            problem, _ = await fetch.communicate()
            if fetch.returncode:
                raise LongshiftError(f"Could not fetch {program.package} from conda-forge: {problem.decode().strip()}")
            (folder / ".complete").touch()
