"""Running a Python module as a child, for work that is heavy, may crash, or must stop when told."""

import asyncio
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path


async def run_module(module: str, *arguments: str | Path, folder: Path) -> tuple[int, bytes, str]:
    """Its status, output and last line of errors. Its input stays open and empty for as long as this process lives."""
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", module, *arguments),
        cwd=folder,
        start_new_session=True,
        **dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE),  # pyright: ignore
    )
    assert child.stdin and child.stdout and child.stderr
    try:
        output, errors = await asyncio.gather(child.stdout.read(), child.stderr.read())
        return await child.wait(), output, errors.decode(errors="replace").strip().rpartition("\n")[2][:500]
    finally:
        child.stdin.close()
        if child.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
