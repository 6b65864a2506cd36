"""Running one of the operator's own commands on this machine. It gets its facts as data, never as part of its text."""

import asyncio
import os
import signal
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from ..ontology.content import one_line


class Said(NamedTuple):
    status: int | None  # None if it ran out of time.
    output: str
    errors: str
    seconds: int

    @property
    def failure(self) -> str | None:
        if self.status is None:
            return f"took over {self.seconds} s."
        return f"exited with {self.status}: {one_line(self.errors, 300)}" if self.status else None


@contextmanager
def as_input(given: bytes) -> Iterator[IO[bytes]]:
    """A file, because under uvloop it raises to write to the pipe of a process that has already ended."""
    with tempfile.TemporaryFile() as source:
        source.write(given)
        source.seek(0)
        yield source


async def run_on_host(command: str, given: bytes, seconds: int, home: Path, variables: Mapping[str, str] = {}) -> Said:
    with as_input(given + b"\n") as source:
        process = await asyncio.create_subprocess_shell(
            command,
            cwd=home,
            env={**os.environ, **variables},
            start_new_session=True,
            stdin=source,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
    try:
        output, errors = await asyncio.wait_for(process.communicate(), seconds)
    except (TimeoutError, asyncio.CancelledError) as error:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        if isinstance(error, TimeoutError):
            return Said(None, "", "", seconds)
        raise
    return Said(process.returncode, output.decode("utf-8-sig", "replace"), errors.decode(errors="replace"), seconds)
