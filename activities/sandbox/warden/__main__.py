"""The warden's process. Its argument names the sandbox's folder, and the sandbox comes on standard input."""

import asyncio
import fcntl
import json
import os
import pickle
import resource
import sys
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from ..protocol import Sandbox, SandboxError
from .disk import DiskQuota
from .gateway import Gateway
from .orders import CONTROL, LINK, CheckLimits, Incident, Journal, Orders, Status
from .ports import Ports

_LOOK_EVERY = 0.1
_IDLE_SECONDS = 90  # Longer than a launch may take.


class Warden:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox, self._folder = sandbox, sandbox.spec.folder
        self._journal = Journal(self._folder)
        self._gateway = Gateway(self._folder, self._journal)
        self._ports = Ports(sandbox.spec, self._gateway.waiting)
        self._disk = DiskQuota(sandbox)
        self._busy = asyncio.Lock()
        self._needed_at = time.monotonic()
        self._boot: str | None = None
        self._relay_pid: int | None = None
        self._no_network: str | None = None

    async def run(self) -> None:
        (self._folder / "warden.pid").write_text(str(os.getpid()))
        await asyncio.start_unix_server(self._gateway.serve, LINK, backlog=1024)
        await asyncio.start_unix_server(self._obey, CONTROL, limit=1 << 24)
        while time.monotonic() - self._needed_at < _IDLE_SECONDS or self._busy.locked():
            await asyncio.sleep(_LOOK_EVERY)
            if not self._folder.exists():
                return await self._sandbox.end_processes()
            if is_active := self._sandbox.is_active():
                async with self._busy:
                    await self._keep_limits(None)
            if is_active or self._sandbox.spec.ports:
                self._needed_at = time.monotonic()
        return None

    async def _obey(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, ValueError):
            sent = json.loads(await reader.readline())
            async with self._busy:
                try:
                    if "rules" in sent:
                        status = await self._follow(Orders.of(sent))
                    else:
                        status = await self._keep_limits(CheckLimits(**sent))
                except SandboxError as error:
                    status = Status(error=str(error))
                self._needed_at = time.monotonic()
            writer.write(json.dumps(asdict(status)).encode() + b"\n")
        writer.close()

    async def _follow(self, orders: Orders) -> Status:
        self._journal.new_command()
        if not (orders.void_once and Path(orders.void_once).exists()):
            self._gateway.follow(orders)
        if orders.boot != self._boot or not (self._no_network or self._gateway.has_relay):
            self._relay_pid, self._no_network = await self._start_relay()
            self._boot = orders.boot
        await self._ports.open_doors(orders.doors)
        return Status(self._disk.largest_file, self._relay_pid, await self._ports.publish(), self._no_network)

    async def _start_relay(self) -> tuple[int | None, str | None]:
        self._gateway.dismiss_relay()
        try:
            pid = await self._sandbox.start_relay(self._folder / LINK)
        except SandboxError as error:
            return None, str(error)
        while not self._gateway.has_relay:
            if (failure := await self._sandbox.relay_failure()) is not None:
                return None, failure.strip().rpartition("\n")[2] or "the relay ended"
            await asyncio.sleep(0.01)
        return pid, None

    async def _keep_limits(self, ended: CheckLimits | None) -> Status:
        """Holds `_busy`, so a worker that asks why a command died is answered only once the cause is noted."""
        passed = await self._sandbox.enforce_limits()
        with suppress(OSError):  # Docker may be restarting.
            is_due = (ended and ended.filled_a_file) or self._disk.is_due(command_ended=bool(ended))
            if is_due and await asyncio.to_thread(self._disk.is_passed):
                await self._sandbox.end_processes()
                await asyncio.to_thread(self._disk.is_passed)  # It wrote on while it was measured.
                passed.append("disk_quota")
        for limit in passed:
            self._journal.add(Incident(limit))
        return Status()


async def main() -> None:
    os.chdir(Path(sys.argv[1]))
    with suppress(ValueError, OSError):
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (min(8192, hard := resource.getrlimit(resource.RLIMIT_NOFILE)[1]), hard)
        )
    sandbox = pickle.load(sys.stdin.buffer)
    with Path("warden.lock").open("w") as lock, suppress(BlockingIOError):  # Two workers may each have started one.
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        await Warden(sandbox).run()


asyncio.run(main())
