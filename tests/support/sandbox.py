"""A sandbox with its warden, and no run around it."""

import itertools
import time
from contextlib import asynccontextmanager
from dataclasses import replace

from longshift.activities.network.rules import Rules
from longshift.activities.programs import BUBBLEWRAP, install
from longshift.activities.sandbox.backends import open_sandbox, remove_sandbox, remove_snapshot
from longshift.activities.sandbox.jobs import Job, Outcome
from longshift.activities.sandbox.protocol import Launch, Limits, Mount, SandboxSpec
from longshift.activities.sandbox.warden.orders import CheckLimits, Journal, Orders, tell
from longshift.activities.sandbox.warden.starting import instruct
from longshift.settings import Settings

LIMITS = Limits(cores=2, cpu_shares=1024, memory=2**32, processes=2048, disk=2**33)


class Box:
    def __init__(self, backend, spec):
        self.backend, self.spec, self.snapshot = backend, spec, spec.folder.with_name("snapshot")
        self.rules, self.credentials = Rules(()), ()
        self._names = (f"job-{n}" for n in itertools.count())

    async def start(self, **changes):
        """Each call gives a new object, as another worker would have."""
        self.sandbox = open_sandbox(self.backend, replace(self.spec, **changes), Settings())
        await self.sandbox.wake()

    async def remove(self):
        await remove_sandbox(self.spec.folder)

    async def instruct(self):
        status = await instruct(self.sandbox, Orders(self.rules, self.credentials, (await self.sandbox.wake()).boot))
        assert status.no_network is None
        return status

    async def run(self, command, seconds=60, name=None, max_output=2**26, as_root=False):
        job, status, self._began = Job(self.sandbox, name or next(self._names)), await self.instruct(), time.time()
        outcome = await job.run(command, Launch(seconds, status.largest_file, status.relay_pid, as_root), max_output)
        await tell(self.spec.folder, CheckLimits())
        return outcome, job.output(2**23)

    async def output(self, command, **options):
        outcome, output = await self.run(command, **options)
        assert outcome == Outcome("exited", 0), output
        return output.strip()

    async def fails(self, command):
        return (await self.run(command))[0].exit_code not in (0, None)

    def incidents(self):
        """Those of the last command."""
        return Journal(self.spec.folder).since(self._began)


@asynccontextmanager
async def started_box(backend, image, workspace, scratch):
    await install([BUBBLEWRAP], Settings(), print)
    (workspace / ".git").mkdir()
    mounts = Mount(workspace, "/workspace"), Mount(workspace / ".git", "/workspace/.git", read_only=True)
    box = Box(backend, SandboxSpec(scratch / "sandboxes" / "box", image, LIMITS, mounts, "/workspace"))
    try:
        await box.start()
        yield box
    finally:
        await box.remove()
        await remove_snapshot(box.snapshot)
