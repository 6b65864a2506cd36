"""A version that is a server, in a sandbox of its own. It runs detached, so a new worker finds it running."""

import asyncio
import time
from collections.abc import Callable
from pathlib import Path

from aiohttp import web

from ...ontology.deployments import LogSource, Recipe
from ...ontology.files import MOUNT
from ...store.deployments import VersionRow
from ..network.rules import Denied, Rules
from ..sandbox.backends import best_backend, open_sandbox, remove_sandbox
from ..sandbox.jobs import Job, Outcome
from ..sandbox.protocol import Launch, Life, Limits, Mount, Sandbox, SandboxError, SandboxSpec
from ..sandbox.warden.orders import CheckLimits, Journal, Orders, Status, tell
from ..sandbox.warden.starting import instruct
from ..services import Services
from ..workspace.folder import Folder
from .places import data_folder, sandbox_folder
from .proxy import Proxy

_DATA = "/data"
_FOR_EVER = 10 * 365 * 86400
_LOOK_EVERY = 0.5
_MOST_READ_AT_ONCE = 1 << 16

Note = Callable[[LogSource, str], None]


def _in_words(outcome: Outcome) -> str:
    return {
        "exited": f"exited with status {outcome.exit_code}",
        "timed_out": "ran out of time",
        "flooded": "printed more than the setting max_command_output_mb allows",
        "lost": "was killed",
    }[outcome.end]


def _number_in(file: Path) -> int:
    return int(file.read_text() or 0) if file.exists() else 0


class App:
    def __init__(self, services: Services, version: VersionRow, recipe: Recipe, note: Note) -> None:
        self._services, self.version, self._recipe, self._note = services, version, recipe, note
        self._folder = sandbox_folder(services.settings, version.deployment_id, version.number)
        self._proxy = Proxy(self._folder, recipe.port)
        self._incidents_since = time.time()

    async def start(self) -> None:
        """Returns once it answers. Raises SandboxError, and then nothing of it runs."""
        had_a_warden = await tell(self._folder, CheckLimits())
        self._sandbox = await self._with_files()
        self._life = await self._sandbox.wake()
        await self._set_up(self._life)
        self._status = await self._instruct(self._recipe.allowlists)
        self._job = Job(self._sandbox, f"serve-{_number_in(self._folder / 'starts')}")
        if not (had_a_warden and await self._sandbox.is_running(self._job.name)):
            self._job = await self._next_job()
        running, status = asyncio.create_task(self._run(self._job, self._recipe.command, _FOR_EVER)), None
        deadline = time.monotonic() + self._recipe.start_seconds
        try:
            while not (status := await self._proxy.status_of_root()) or status >= 500:
                if running.done():
                    raise SandboxError(f"The command {_in_words(running.result())} before it answered.")
                if time.monotonic() > deadline:
                    got = f"GET / gives status {status}" if status else f"Nothing answers on port {self._recipe.port}"
                    raise SandboxError(f"{got} after {self._recipe.start_seconds} s.")
                await asyncio.wait([running], timeout=0.1 if status is None else _LOOK_EVERY)
        except SandboxError:
            await self._sandbox.kill(self._job.name)
            raise
        finally:
            running.cancel()
            self._pass_on_output(self._job)

    async def ended(self) -> str:
        """Waits for that, and says how."""
        running = asyncio.create_task(self._run(self._job, self._recipe.command, _FOR_EVER))
        try:
            while not (await asyncio.wait([running], timeout=4 * _LOOK_EVERY))[0]:
                # A new relay has a new network, which a process from before is not in.
                if (await self._instruct(self._recipe.allowlists)).relay_pid != self._status.relay_pid:
                    await self._sandbox.kill(self._job.name)
                    return "The sandbox lost its network."
            await self._sandbox.kill(self._job.name)  # What it left in the background may hold the port.
            return f"The command {_in_words(running.result())}."
        finally:
            running.cancel()

    async def answer(self, request: web.BaseRequest) -> web.StreamResponse:
        return await self._proxy.answer(request)

    async def _with_files(self) -> Sandbox:
        """The mark of a whole copy names the backend, which must not change under a sandbox."""
        settings, snapshots, recipe = self._services.settings, self._services.snapshots, self._recipe
        files, copied = self._folder / "workspace", self._folder / "copied"
        spec = SandboxSpec(
            folder=self._folder,
            image=recipe.image,
            limits=Limits(*recipe.limits),
            mounts=(Mount(files, MOUNT), Mount(data_folder(settings, self.version.deployment_id), _DATA)),
            working_directory=MOUNT,
            environment={"PORT": str(recipe.port), "DATA_DIR": _DATA, "PYTHONUNBUFFERED": "1"},
            installs=bool(recipe.init_commands),
        )
        if not (copied.exists() and copied.read_text()):
            await remove_sandbox(self._folder)
            spec.make_folder()
            await snapshots.put_back(Folder(files, MOUNT), await snapshots.manifest(self.version.snapshot), {})
            copied.write_text(recipe.backend or settings.sandbox or await best_backend())
        return open_sandbox(copied.read_text(), spec, settings)

    async def _set_up(self, life: Life) -> None:
        """The files hold what init did in the run, so a line may well fail now. Whether the app answers decides."""
        for index, command in enumerate(self._recipe.init_commands):
            if not (done := self._folder / f"init-{life.birth}-{index}").exists():
                self._note("longshift", f"Init: {command}")
                self._status = await self._instruct(self._recipe.init_allowlists)
                seconds = self._services.settings.command_timeout_seconds
                outcome = await self._run(Job(self._sandbox, done.name), command, seconds, as_root=True)
                await self._sandbox.hand_back_files()
                if outcome.exit_code != 0:
                    self._note("longshift", f"That init command {_in_words(outcome)}.")
                done.touch()

    async def _instruct(self, allowlists: tuple[tuple[str, ...], ...]) -> Status:
        rules = Rules(allowlists, tuple(self._services.settings.allowed_hosts))
        status = await instruct(self._sandbox, Orders(rules, boot=self._life.boot, doors=(self._recipe.port,)))
        if status.no_network:
            raise SandboxError(f"The sandbox cannot have a network: {status.no_network}")
        return status

    async def _next_job(self) -> Job:
        """A job runs at most once, so each start is a new one. The last one's files go."""
        await self._sandbox.kill(self._job.name)
        self._pass_on_output(self._job)
        for suffix in ("sh", "log", "exit"):
            Folder(self._sandbox.spec.outputs, "").remove(f"{self._job.name}.{suffix}")
        (self._folder / f"read-{self._job.name}").unlink(missing_ok=True)
        (self._folder / "starts").write_text(str(number := _number_in(self._folder / "starts") + 1))
        return Job(self._sandbox, f"serve-{number}")

    async def _run(self, job: Job, command: str, seconds: int, *, as_root: bool = False) -> Outcome:
        launch = Launch(seconds, self._status.largest_file, self._status.relay_pid, as_root)
        running = asyncio.create_task(job.run(command, launch, self._services.settings.max_command_output_mb << 20))
        try:
            while not running.done():
                await asyncio.wait([running], timeout=_LOOK_EVERY)
                self._pass_on_output(job, whole_lines=not running.done())
            return running.result()
        finally:
            running.cancel()

    def _pass_on_output(self, job: Job, *, whole_lines: bool = False) -> None:
        mark = self._folder / f"read-{job.name}"
        start, output = job.output_from(read := _number_in(mark), _MOST_READ_AT_ONCE)
        if whole_lines and len(output) < _MOST_READ_AT_ONCE:
            output = output[: output.rfind(b"\n") + 1]
        if start > read:
            self._note("longshift", f"{start - read:,} bytes of output left out.")
        if output:
            mark.write_text(str(start + len(output)))
        for line in output.decode(errors="replace").splitlines():
            self._note("app", line)
        for incident in Journal(self._folder).since(self._incidents_since):
            refusal = Denied(incident.host, incident.port, incident.reason)
            self._note("longshift", f"The sandbox reached its {incident.limit}." if incident.limit else str(refusal))
            self._incidents_since = incident.at
