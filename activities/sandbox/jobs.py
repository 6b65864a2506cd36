"""Running a command at most once. A job is named after the call that asked for it."""

import asyncio
import os
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ..workspace.folder import Folder
from .protocol import OUTPUTS, Launch, Sandbox, SandboxError

_LAUNCH_SECONDS = 60
_GRACE_SECONDS = 5
_KILLED = (124, 137)


@dataclass(frozen=True)
class Outcome:
    """`lost` means that the command started, and that nothing recorded how it ended."""

    end: Literal["exited", "timed_out", "flooded", "lost"]
    exit_code: int | None = None
    seconds: float = field(default=0, compare=False)


def forbid_new_jobs(outputs: Path, prefix: str = "") -> None:
    """Called before a sandbox is stopped, so that a launch still under way cannot outlive it."""
    with suppress(OSError):
        Folder(outputs, OUTPUTS).write(f"{prefix}closed", b"")


class Job:
    def __init__(self, sandbox: Sandbox, name: str) -> None:
        self._sandbox = sandbox
        self._files = Folder(sandbox.spec.outputs, OUTPUTS)  # Commands can write here, so it is not trusted.
        self.name = name

    async def run(self, command: str, launch: Launch, max_output: int) -> Outcome:
        """Start the command, unless an earlier try did, and wait for its end."""
        claim = self._status("pid") or await self._launch(command, launch)
        seconds, pause, checked = launch.seconds, 0.002, time.monotonic()
        while (code := self._exit_code()) is None:
            if self._output_size() > max_output:
                return await self._ended_by_force(Outcome("flooded"))
            if time.monotonic() - checked > 1:
                checked = time.monotonic()
                if not await self._sandbox.is_running(self.name) and self._exit_code() is None:
                    return await self._ended_by_force(Outcome("lost"))
                if time.time() > claim.st_mtime + seconds + _GRACE_SECONDS:
                    return await self._ended_by_force(Outcome("timed_out", seconds=seconds))
            await asyncio.sleep(pause)
            pause = min(pause * 1.2, 0.1)
        # The same status also means "out of memory"; only the clock tells the two apart.
        took = min(max((self._status("exit") or claim).st_mtime - claim.st_mtime, 0), seconds)
        if code in _KILLED and took >= seconds - 0.1:
            return await self._ended_by_force(Outcome("timed_out", seconds=seconds))
        return Outcome("exited", code, took)

    @property
    def started_at(self) -> float | None:
        return claim.st_mtime if (claim := self._status("pid")) else None

    async def call_off(self) -> None:
        """Kill the command, or keep it from ever starting."""
        if self._status("pid") is None:
            self._sandbox.spec.make_folder()  # After a move, there is none yet.
            self._files.write(f"{self.name}.pid", b"")
        await self._sandbox.kill(self.name)

    def output(self, limit: int) -> str:
        """What the command printed. Past `limit` bytes, its start, its end and where to find the rest."""
        try:
            with self._files.open(f"{self.name}.log") as log:
                size = os.fstat(log.fileno()).st_size
                if size <= limit:
                    return log.read(limit).decode(errors="replace")
                head = log.read(limit // 4).decode(errors="ignore")
                log.seek(size - limit // 2)
                tail = log.read(limit // 2).decode(errors="ignore")
        except OSError:
            return ""
        dropped = size - limit // 4 - limit // 2
        return f"{head}\n[{dropped:,} bytes left out. All of it is in {OUTPUTS}/{self.name}.log]\n{tail}"

    def output_from(self, offset: int, limit: int) -> tuple[int, bytes]:
        """What it printed past an offset, or only the end of that, and where this begins."""
        with suppress(OSError), self._files.open(f"{self.name}.log") as log:
            return log.seek(max(offset, os.fstat(log.fileno()).st_size - limit)), log.read(limit)
        return offset, b""

    async def _launch(self, command: str, launch: Launch) -> os.stat_result:
        if self._status("sh") is None:
            await asyncio.to_thread(self._write_script, command)
        await self._sandbox.launch(self.name, launch)
        launched = time.monotonic()
        while (claim := self._status("pid")) is None:
            if time.monotonic() - launched > _LAUNCH_SECONDS:
                raise SandboxError(f"The sandbox did not start a command within {_LAUNCH_SECONDS} s.")
            await asyncio.sleep(0.002 + (time.monotonic() - launched) / 10)
        return claim

    def _write_script(self, command: str) -> None:
        self._files.write(f"{self.name}.draft", command.replace("\r\n", "\n").encode(), 0o644)
        self._files.rename(f"{self.name}.draft", f"{self.name}.sh")

    async def _ended_by_force(self, outcome: Outcome) -> Outcome:
        await self._sandbox.kill(self.name)
        return outcome

    def _status(self, suffix: str) -> os.stat_result | None:
        return self._files.stat(f"{self.name}.{suffix}")

    def _output_size(self) -> int:
        return status.st_size if (status := self._status("log")) else 0

    def _exit_code(self) -> int | None:
        with suppress(OSError, ValueError), self._files.open(f"{self.name}.exit") as file:
            return int(file.read(16))
        return None
