"""One of a run's sandboxes, as activities use it: kept ready, set up again if it was lost, and accounted for."""

import asyncio
import signal
import time
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from ...ontology import events as ev
from ...ontology.errors import LongshiftError
from ...store.log import RunIsOver, first, only
from ..network.rules import Denied
from ..services import PinnedRun, Services, scratch_folder
from .backends import open_sandbox
from .incidents import log_incidents
from .jobs import Job, Outcome
from .protocol import Launch, Life, Limit, Sandbox
from .specs import owner_of, port_labels, run_owner, spec_of
from .stations import Station
from .warden.orders import CheckLimits, Journal, Orders, Status, tell
from .warden.starting import instruct

_INIT_OUTPUT_BYTES = 4000
_MOST_REFUSALS_TOLD = 5
_CONSEQUENCES: dict[Limit, str] = {
    "memory_limit": "the greediest process was killed",
    "process_limit": "its processes were killed",
    "disk_quota": "its processes were killed. Delete files to go on",
}

R = TypeVar("R", bound=ev.Ran)


def jobs_prefix(run: PinnedRun) -> str:
    """A kept sandbox serves many runs, whose jobs have the same names."""
    return f"{run_owner(run.execution)}/" if run.team.persistent_container else ""


async def began_on_lost_host(services: Services, run: PinnedRun, job: str) -> bool:
    started = first(await services.log.at(run.at(f"job/{job}")), ev.CommandStarted) if run.epoch else None
    return started is not None and started.epoch != run.epoch


@dataclass(frozen=True)
class Finished:
    command: str
    job: Job
    outcome: Outcome
    birth: str
    passed_a_limit: bool
    remarks: list[str]


class Workbench:
    def __init__(self, services: Services, run: PinnedRun, station: Station, sandbox: Sandbox, prefix: str) -> None:
        self._services, self._run, self._prefix = services, run, prefix
        self.station, self.sandbox, self.folder = station, sandbox, sandbox.spec.folder
        self.init_commands = [] if sandbox.spec.snapshot else station.init_commands
        self.outlives_run = False  # An operator's does.
        self._waking = asyncio.Lock()
        self._ports: list[tuple[int, int]] = []

    @classmethod
    async def of(
        cls, services: Services, run: PinnedRun, name: str, start: ev.SandboxStarted | None = None
    ) -> "Workbench":
        """`start` is given only by the activity that is about to log it."""
        if name not in run.workbenches:
            owner = owner_of(run)
            run.workbenches.setdefault(name, await cls.open(services, run, name, owner, jobs_prefix(run), start))
        return run.workbenches[name]

    @classmethod
    async def open(
        cls, services: Services, run: PinnedRun, name: str, owner: str, prefix: str, start: ev.SandboxStarted | None
    ) -> "Workbench":
        start = start or only(await services.log.at(run.at("sandbox")), ev.SandboxStarted)
        spec = await spec_of(services, run, station := run.stations[name], start, owner)
        return cls(services, run, station, open_sandbox(start.backend, spec, services.settings), prefix)

    def job(self, name: str) -> Job:
        return Job(self.sandbox, self._prefix + name)

    def is_set_up(self) -> bool:
        return not self.init_commands or any(self.folder.glob(f"init-*-{len(self.init_commands) - 1}"))

    def forget_earlier_lives(self) -> None:
        for mark in self.folder.glob("used-*"):
            mark.unlink(missing_ok=True)

    async def wake(self) -> Life:
        if not self.outlives_run and (scratch_folder(self._services.settings, self._run.execution) / "closed").exists():
            raise RunIsOver(f"Run {self._run.id} has ended.")
        async with self._waking:
            life = await self.sandbox.wake()
        if not (label := self.folder / "name").exists():
            label.write_text(self.station.name)
        return life

    async def instruct(self, life: Life, doors: tuple[int, ...] = ()) -> tuple[Status, dict[str, str]]:
        """Have the warden in place. Gives its status, and the variables that stand in for credentials."""
        services, is_for_init = self._services, self._lines_done(life) < len(self.init_commands)
        credentials = tuple((await services.store.access.credentials(self.station.vaults)).values())
        rules = self.station.rules(services.settings.allowed_hosts, for_init=is_for_init)
        void_once = str(self._done_mark(life, len(self.init_commands) - 1)) if is_for_init else None
        async with self._waking:
            status = await instruct(self.sandbox, Orders(rules, credentials, life.boot, void_once, doors))
        if status.ports != self._ports and not self.outlives_run:
            await self._announce(status.ports)
        return status, {
            credential.variable: credential.placeholder for credential in credentials if credential.variable
        }

    async def init(self, index: int) -> None:
        """Run the init commands up to this one, unless they have been. One that fails ends the run."""
        for ran in await self._set_up(await self.wake(), index + 1, stop_at_failure=True):
            if ran.exit_code != 0:
                status = "" if ran.exit_code is None else f" with exit status {ran.exit_code}"
                where = f" in the sandbox of {self.station.name}" * (len(self._run.stations) > 1)
                raise LongshiftError(f"The init command `{ran.command[:2000]}` failed{where}{status}:\n{ran.output}")

    async def run(self, name: str, command: str, seconds: int) -> Finished:
        if await began_on_lost_host(self._services, self._run, name):
            return Finished(command, self.job(name), Outcome("lost"), "", False, [])
        life, remarks = await self.wake(), []
        has_been_made_anew = any(mark.name != f"used-{life.birth}" for mark in self.folder.glob("used-*"))
        if has_been_made_anew or self._lines_done(life) < len(self.init_commands):
            remarks = await self._recover(life)
        (self.folder / f"used-{life.birth}").touch()
        return await self._run_job(life, name, command, seconds, remarks)

    async def run_for_the_engine(self, name: str, command: str, limit: int, ms_left: int | None) -> ev.CheckRan:
        seconds, setting = self._services.settings.command_timeout_seconds, "command_timeout_seconds"
        if ms_left is not None and ms_left < seconds * 1000:
            seconds, setting = ms_left // 1000 + 1, "circuit_breaker.step_timeout_seconds"
        finished = await self.run(name, command, seconds)
        return self.record(ev.CheckRan, finished, "@check", account(finished, limit, f"Raise {setting}."))

    def record(self, kind: type[R], finished: Finished, agent: str | None, output: str) -> R:
        return kind(
            command=finished.command,
            exit_code=finished.outcome.exit_code,
            output=output,
            agent=agent,
            sandbox=self.station.name,
            container_id=finished.birth,
            working_directory=self.sandbox.spec.working_directory,
            duration_ms=round(finished.outcome.seconds * 1000),
        )

    async def _recover(self, life: Life) -> list[str]:
        """The workspace holds what init did the first time, so a line may well fail now. The agent is told."""
        text = f"The sandbox of {self.station.name} was lost, and is made anew. The workspace is kept."
        at = self._run.at(f"recreated/{life.birth}")
        await self._services.log.append(at, ev.Notice(text=text), after_end=self.outlives_run)
        again = await self._set_up(life, len(self.init_commands), stop_at_failure=False)
        self.forget_earlier_lives()
        failures = [
            f"The init command `{r.command[:200]}` failed this time: {r.output[-300:]}"
            for r in again
            if r.exit_code != 0
        ]
        return ["The sandbox was lost and made anew before this command. Only the workspace was kept.", *failures]

    def _done_mark(self, life: Life, index: int) -> Path:
        return self.folder / f"init-{life.birth}-{index}"

    def _lines_done(self, life: Life) -> int:
        lines = range(len(self.init_commands), 0, -1)
        return next((count for count in lines if self._done_mark(life, count - 1).exists()), 0)

    async def _set_up(self, life: Life, lines: int, *, stop_at_failure: bool) -> list[ev.InitCommandRan]:
        log, results, seconds = self._services.log, [], self._services.settings.command_timeout_seconds
        for index in range(self._lines_done(life), min(lines, len(self.init_commands))):
            at = self._run.at(name := self._done_mark(life, index).name)
            if not (recorded := await log.at(at)):
                finished = await self._run_job(life, name, self.init_commands[index], seconds, [], as_root=True)
                await self.sandbox.hand_back_files()
                output = account(finished, _INIT_OUTPUT_BYTES, "Raise command_timeout_seconds.")
                ran = self.record(ev.InitCommandRan, finished, "@init", output)
                recorded = await log.append(at, ran, after_end=self.outlives_run)
            results.append(only(recorded, ev.InitCommandRan))
            if stop_at_failure and results[-1].exit_code != 0:
                return results
            self._done_mark(life, index).touch()
        if self.init_commands and self._lines_done(life) == len(self.init_commands):
            await self.instruct(life)  # Under SetupOnly, this closes the network.
        return results

    async def _run_job(
        self, life: Life, name: str, command: str, seconds: int, remarks: list[str], *, as_root: bool = False
    ) -> Finished:
        job = self.job(name)
        began = job.started_at or time.time()
        status, placeholders = await self.instruct(life)
        launch = Launch(seconds, status.largest_file, status.relay_pid, as_root, placeholders)
        if (epoch := self._run.epoch) is not None:  # A host that has been fenced off gets no further.
            started = ev.CommandStarted(epoch=epoch)
            await self._services.log.append(self._run.at(f"job/{name}"), started, after_end=self.outlives_run)
        outcome = await job.run(command, launch, self._services.settings.max_command_output_mb * 2**20)
        filled_a_file = outcome.exit_code == 128 + signal.SIGXFSZ
        await tell(self.folder, CheckLimits(filled_a_file))
        unlogged = await log_incidents(self._services, self._run, self.folder)

        incidents, resources = Journal(self.folder).since(began), self.station.resources
        for limit in {incident.limit for incident in unlogged if incident.limit and incident.at <= began}:
            remarks = [*remarks, f"Before this command, a background process was killed for the sandbox's {limit}."]
        passed = {incident.limit for incident in incidents}
        if outcome.exit_code != 0 and status.largest_file < self.sandbox.spec.limits.disk:
            remarks = [*remarks, "The disk_quota is used up, so no file can grow past 1 MB. Delete files to go on."]
        elif filled_a_file:  # No one file may pass the quota, whatever was deleted to make room.
            passed.add("disk_quota")
        limits: list[Limit] = [limit for limit in _CONSEQUENCES if limit in passed]
        refusals = dict.fromkeys(str(Denied(i.host, i.port, i.reason)) for i in incidents if not i.limit)
        remarks = [*remarks, *list(refusals)[:_MOST_REFUSALS_TOLD]]
        remarks += [f"The sandbox reached its {n} of {getattr(resources, n)}, and {_CONSEQUENCES[n]}." for n in limits]
        return Finished(command, job, outcome, life.birth, bool(limits), remarks)

    async def _announce(self, ports: list[tuple[int, int]]) -> None:
        for inner, outer in ports:
            label = port_labels(self.station)[inner].strip()
            published = ev.PortPublished(
                sandbox=self.station.name,
                container_port=inner,
                host_port=outer,
                label=label * (not label[:1].isdigit()),
            )
            await self._services.log.append(self._run.at(f"port/{self.folder.name}/{inner}/{outer}"), published)
        self._ports = ports


def account(finished: Finished, limit: int, advice_on_timeout: str, *, with_status: bool = False) -> str:
    """What a command printed, then how it ended. A limit that it passed has the last word."""
    outcome = finished.outcome
    ending = {
        "exited": f"Exit status {outcome.exit_code}." * with_status,
        "timed_out": f"Killed after {outcome.seconds:.0f} s. {advice_on_timeout}",
        "flooded": "Killed for printing more than the setting max_command_output_mb allows.",
        "lost": "The command was started, but it was cut off and its outcome is unknown. It was not run again. "
        "Check what it did before you repeat it." * (not finished.passed_a_limit),
    }[outcome.end]
    return "\n".join(filter(None, [finished.job.output(limit).rstrip("\n"), ending, *finished.remarks]))
