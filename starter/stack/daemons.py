"""Background processes that outlive the command which started them."""

import asyncio
import fcntl
import os
import random
import signal
import socket
import subprocess
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import psutil
from pydantic import BaseModel, ValidationError

from ...ontology.errors import LongshiftError

_START_SECONDS = 90
_STOP_SECONDS = 15
_LARGEST_LOG = 20 * 2**20


class PortTaken(LongshiftError):
    """A port was free when it was checked, but no longer when the server asked for it."""


class _Record(BaseModel):
    pid: int
    ready: bool


def is_free(port: int) -> bool:
    with suppress(OSError), socket.create_server(("127.0.0.1", port)):
        return True
    return False


def free_port() -> int:
    """Below the range that outgoing connections draw from, so that it is still free after a restart."""
    return next(port for port in iter(lambda: random.SystemRandom().randrange(15000, 32000), 0) if is_free(port))


class Daemon:
    """A process holds a lock on its record for as long as it lives, so a reused process id never fools us."""

    def __init__(self, record: Path, log: Path) -> None:
        self._record = record
        self.log = log

    @property
    def is_held(self) -> bool:
        """Whether the process, or any child of it, is still there."""
        try:
            with self._record.open() as record:
                fcntl.flock(record, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except (BlockingIOError, FileNotFoundError) as error:
            return isinstance(error, BlockingIOError)
        return False

    @property
    def pid(self) -> int | None:
        """The process, once it is ready for use."""
        return record.pid if (record := self._living()) and record.ready else None

    def is_older_than(self, file: Path) -> bool:
        """Whether it runs, and the file has been saved since it became ready."""
        with suppress(FileNotFoundError):
            return file.stat().st_mtime > self._record.stat().st_mtime and bool(self.pid)
        return False

    def _living(self) -> _Record | None:
        with suppress(FileNotFoundError, ValidationError, psutil.NoSuchProcess):
            record = _Record.model_validate_json(self._record.read_bytes())
            if self.is_held and psutil.Process(record.pid).status() != psutil.STATUS_ZOMBIE:
                return record
        return None

    @contextmanager
    def claimed(self) -> Iterator[IO[str]]:
        self._record.unlink(missing_ok=True)  # An orphan of the last process may still hold the old one.
        with self._record.open("w") as record:
            fcntl.flock(record, fcntl.LOCK_EX)
            yield record

    @contextmanager
    def being_this_process(self) -> Iterator[None]:
        try:
            with self.claimed():
                self.note(os.getpid(), ready=True)
                yield
        finally:
            self._record.unlink(missing_ok=True)

    def note(self, pid: int, *, ready: bool) -> None:
        self._record.write_text(_Record(pid=pid, ready=ready).model_dump_json())

    async def start(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        is_ready: Callable[[int], Awaitable[bool]],
        pass_fds: Sequence[int] = (),
    ) -> None:
        await self.stop()  # One that never became ready.
        if self.log.exists() and self.log.stat().st_size > _LARGEST_LOG:
            self.log.replace(self.log.with_suffix(".old"))
        with self.claimed() as record, self.log.open("ab") as log:
            earlier_output = log.tell()
            process = subprocess.Popen(
                command,
                cwd="/",
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[record.fileno(), *pass_fds],
                start_new_session=True,
            )
        self.note(process.pid, ready=False)
        deadline = time.monotonic() + _START_SECONDS
        while not await is_ready(process.pid):
            if process.poll() is not None or time.monotonic() > deadline:
                process.kill()
                said = self.log.read_bytes()[earlier_output:][-1500:].decode(errors="replace").strip()
                failure = PortTaken if "address already in use" in said.lower() else LongshiftError
                raise failure(f"{self.log.stem} did not start. The end of {self.log}:\n{said}")
            await asyncio.sleep(0.03)
        self.note(process.pid, ready=True)

    async def stop(self) -> None:
        """SIGINT is a clean, quick shutdown for all of ours, Postgres included."""
        for how in (signal.SIGINT, signal.SIGKILL):
            if record := self._living():
                with suppress(psutil.NoSuchProcess):
                    psutil.Process(record.pid).send_signal(how)
                await until(lambda: not self._living(), _STOP_SECONDS)


async def until(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not (met := condition()) and time.monotonic() < deadline:
        await asyncio.sleep(0.02)
    return met


async def listens_on(pid: int, port: int) -> bool:
    """Connecting would not tell this process from another that got to the port first."""
    with suppress(psutil.Error):
        sockets = psutil.Process(pid).net_connections("tcp4")
        return any(found.status == psutil.CONN_LISTEN and found.laddr[1:] == (port,) for found in sockets)
    return False
