"""Running one of the operator's own commands on this machine. It gets its facts as data, never as part of its text."""

import asyncio
import os
import signal
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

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


async def run_on_host(command: str, given: bytes, seconds: int, home: Path, variables: Mapping[str, str] = {}) -> Said:
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
    process = await asyncio.create_subprocess_shell(
        command,
        cwd=home,
        env={**os.environ, **variables},
        start_new_session=True,
        **pipes,  # pyright: ignore
    )
    try:
        output, errors = await asyncio.wait_for(process.communicate(given + b"\n"), seconds)
    except (TimeoutError, asyncio.CancelledError) as error:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        if isinstance(error, TimeoutError):
            return Said(None, "", "", seconds)
        raise
    return Said(process.returncode, output.decode("utf-8-sig", "replace"), errors.decode(errors="replace"), seconds)
