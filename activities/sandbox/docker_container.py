"""The Docker backend: a container with no network, which commands are executed in, and the relay in another."""

import asyncio
import fcntl
import io
import os
import re
import sys
import tarfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from docker import types
from docker.errors import APIError, NotFound
from docker.models.containers import Container

from .docker_engine import FOLDER_LABEL, asking, engine, name_of, remove_container, stop, why_unusable
from .protocol import (
    OUTPUTS,
    PROGRAM_FOLDERS,
    RELAY_CODE,
    RELAY_COMMAND,
    Launch,
    Life,
    Limit,
    Mount,
    SandboxError,
    SandboxSpec,
)

_BIRTH = "/.longshift-born"
_SAVING = "saving.lock"
# Commands can write to the .pid file, so the process that it names must also name the job.
_IS_RUNNING = f'grep -qa "$1" "/proc/$(cat "{OUTPUTS}/$1.pid")/cmdline"'
_KILL = """
for round in 1 2 3; do
    for environment in /proc/[0-9]*/environ; do
        tr '\\0' '\\n' < "$environment" | grep -qx "LONGSHIFT_JOB=$1" && kill -9 "$(echo "$environment" | cut -d/ -f3)"
    done
done 2> /dev/null
"""
_HAND_BACK = f'owner=$1; shift; find "$@" -xdev -user 0 -cnewer {_BIRTH} -exec chown -h "$owner" {{}} +'
_TO_INSTALL = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "SETGID", "SETUID"]
_TO_RELAY = ["DAC_OVERRIDE", "NET_ADMIN", "NET_RAW"]
_EMPTY_IMAGE, _PYTHON_IMAGE = "longshift-empty", "python:3.11-slim"
# The kernel's counts of refusals, in version 2 and version 1 of cgroups.
_COUNTERS: dict[Limit, tuple[str, list[str], str]] = {
    "memory_limit": ("memory", ["memory.events", "memory.oom_control"], "oom_kill"),
    "process_limit": ("pids", ["pids.events"], "max"),
}

T = TypeVar("T")


def _binds(mounts: list[Mount]) -> list[types.Mount]:
    return [types.Mount(m.target, str(m.source), type="bind", read_only=m.read_only) for m in mounts]


def _shell(container: Container, script: str, *arguments: str, user: str = "0:0") -> tuple[int | None, str]:
    code, output = container.exec_run(["sh", "-c", script, "sh", *arguments], user=user)
    return code, output.decode(errors="replace").strip() if isinstance(output, bytes) else ""


def _have_image(name: str) -> None:
    try:
        engine().images.get(name)
    except NotFound:
        if name != _EMPTY_IMAGE:
            engine().images.pull(name)
            return
        tarfile.open(fileobj=(nothing := io.BytesIO()), mode="w").close()
        engine().api.import_image_from_data(nothing.getvalue(), name)


def _counter_files(pid: int) -> dict[Limit, Path]:
    """Empty where the engine runs in a virtual machine."""
    found: dict[Limit, Path] = {}
    with suppress(OSError):
        groups = dict(line.split(":", 2)[1:] for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines())
        for limit, (controller, names, _) in _COUNTERS.items():
            group = f"{controller}{groups[controller]}" if controller in groups else groups.get("", "").lstrip("/")
            for file in (Path("/sys/fs/cgroup", group, name) for name in names):
                found |= {limit: file} if file.exists() else {}
    return found


class DockerContainer:
    def __init__(self, spec: SandboxSpec) -> None:
        self.spec = spec
        self.name = name_of(spec.folder)
        self._agent_user = ""
        self._counters: dict[Limit, Path] = {}
        self._counts: dict[Limit, int] = {}

    @property
    def description(self) -> str:
        return f"Docker, {self.spec.image}"

    async def wake(self) -> Life:
        if not (self.spec.folder / "docker").exists() and (problem := await why_unusable()):
            raise SandboxError(f"The sandbox cannot start. {problem}")
        self.spec.make_folder()
        (self.spec.folder / "docker").touch()  # Whoever clears the folder away must ask the engine too.
        try:
            while not (life := await asking(self._wake)):
                await asyncio.sleep(0.2)
            return life
        except APIError as error:
            if error.status_code in (404, 409) and "container" in str(error.explanation):
                raise ConnectionError(error.explanation) from None  # It is being removed, and the next try makes one.
            raise SandboxError(f"The sandbox cannot start from {self.spec.image}: {error.explanation}") from None

    async def launch(self, job: str, launch: Launch) -> None:
        def start(container: Container) -> bool:
            user, home = ("0:0", "/root") if launch.as_root else (self._user(container), "/tmp")
            variables = {"HOME": home} | self.spec.variables() | dict(launch.placeholders)
            container.exec_run(launch.command(job, self.spec), user=user, environment=variables, detach=True)
            return True

        if not await self._while_running(start):
            raise ConnectionError(f"The container {self.name} stopped.")

    async def is_running(self, job: str) -> bool:
        return bool(await self._while_running(lambda container: _shell(container, _IS_RUNNING, job)[0] == 0))

    async def kill(self, job: str) -> None:
        def kill(container: Container) -> None:
            for user in {"0:0", self._user(container)}:  # Root may not read another user's environment.
                _shell(container, _KILL, job, user=user)

        await self._while_running(kill)

    async def hand_back_files(self) -> None:
        places = [mount.target for mount in self.spec.mounts if not mount.read_only]
        await self._while_running(lambda container: _shell(container, _HAND_BACK, self._user(container), *places))

    async def end_processes(self) -> None:
        await stop(self.spec.folder)

    async def save(self, snapshot: Path) -> int:
        snapshot.mkdir()
        (snapshot / "docker").touch()
        await asking(lambda: self._commit(snapshot))
        return (await asking(self.other_disk_use))[0]

    async def start_relay(self, socket: Path) -> None:
        try:
            await asking(lambda: self._start_relay(socket))
        except APIError as error:
            raise SandboxError(error.explanation) from None

    async def relay_failure(self) -> str | None:
        relay = await asking(lambda: engine().containers.get(f"{self.name}-relay"))
        return None if relay.status == "running" else (await asking(relay.logs)).decode(errors="replace")

    def is_active(self) -> bool:
        return all(file.exists() for file in self._counters.values())

    async def enforce_limits(self) -> list[Limit]:
        """The kernel holds these. A container with no process to spare could not even be told to kill one."""
        before, self._counts = self._counts, self._read_counters()
        passed: list[Limit] = [limit for limit, count in self._counts.items() if count > before.get(limit, 0)]
        if "process_limit" in passed:
            await self.end_processes()
        return passed

    def other_disk_use(self) -> tuple[int, Path]:
        found = engine().api.containers(all=True, size=True, filters={"name": f"^/{self.name}$"})
        return sum(container.get("SizeRw", 0) for container in found), Path(engine().info()["DockerRootDir"])

    def _read_counters(self) -> dict[Limit, int]:
        counts: dict[Limit, int] = {}
        for limit, file in self._counters.items():
            with suppress(OSError, KeyError):
                counts[limit] = int(dict(map(str.split, file.read_text().splitlines()))[_COUNTERS[limit][2]])
        return counts

    def _commit(self, snapshot: Path) -> None:
        with (self.spec.folder / _SAVING).open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            engine().api.commit(self.name, name_of(snapshot))

    def _wake(self) -> Life | None:
        """None while a snapshot is being taken, for which the container must stay paused, or stopped."""
        try:
            container = engine().containers.get(self.name)
        except NotFound:
            container = self._create()
        if container.status != "running":
            with (self.spec.folder / _SAVING).open("w") as lock:
                try:
                    fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    return None
                container.reload()  # A snapshot may have ended just now.
                container.unpause() if container.status == "paused" else container.start()
            code, output = _shell(container, f"timeout 9 true && {{ [ -e {_BIRTH} ] || touch {_BIRTH}; }}")
            if code:
                raise SandboxError(f"The image {self.spec.image} needs `sh` and `timeout`: {output}")
            container.reload()
        return Life(container.short_id, container.attrs["State"]["StartedAt"])

    def _create(self) -> Container:
        spec, limits = self.spec, self.spec.limits
        if not spec.snapshot:
            _have_image(spec.image)
        return engine().containers.create(
            name_of(spec.snapshot) if spec.snapshot else spec.image,
            name=self.name,
            hostname="sandbox",
            entrypoint=["sh", "-c", "while :; do sleep 86400; done"],
            init=True,
            labels={FOLDER_LABEL: str(spec.folder)},
            mounts=_binds(spec.all_mounts()),
            network_mode="none",
            sysctls={"net.ipv4.ip_unprivileged_port_start": "0"},
            nano_cpus=int(min(limits.cores, engine().info()["NCPU"]) * 1e9),  # Docker refuses more than it has.
            cpu_shares=limits.cpu_shares,
            mem_limit=limits.memory,
            memswap_limit=limits.memory,
            pids_limit=limits.processes,
            log_config=types.LogConfig(type="none"),
            cap_drop=["ALL"],
            cap_add=_TO_INSTALL * spec.installs,
            security_opt=["no-new-privileges"],
        )

    def _start_relay(self, socket: Path) -> None:
        """On Linux the relay borrows this machine's Python, so it trusts no image and needs no registry."""
        self._counters = _counter_files(engine().api.inspect_container(self.name)["State"]["Pid"])
        self._counts = self._read_counters()
        image, command, borrowed = _PYTHON_IMAGE, ["python3", *RELAY_COMMAND[1:]], []
        if sys.platform == "linux":
            image, command = _EMPTY_IMAGE, list(RELAY_COMMAND)
            borrowed = sorted({*PROGRAM_FOLDERS, sys.base_prefix, os.path.realpath(sys.base_prefix)})
        _have_image(image)
        remove_container(f"{self.name}-relay")
        mounts = [Mount(Path(path), path, read_only=True) for path in borrowed if Path(path).exists()]
        engine().containers.run(
            image,
            [*command, "/warden"],
            name=f"{self.name}-relay",
            detach=True,
            environment={"PYTHONPATH": "/code"},
            labels={FOLDER_LABEL: str(self.spec.folder)},
            mounts=_binds([*mounts, Mount(RELAY_CODE, "/code/relay", read_only=True), Mount(socket, "/warden")]),
            network_mode=f"container:{self.name}",
            mem_limit="512m",
            cap_drop=["ALL"],
            cap_add=_TO_RELAY,
            security_opt=["no-new-privileges"],
        )

    def _user(self, container: Container) -> str:
        """The worker's user as the container sees it, which differs under rootless Docker."""
        if not re.fullmatch(r"\d+:\d+", self._agent_user):
            self._agent_user = _shell(container, f"stat -c %u:%g {OUTPUTS}")[1]
        return self._agent_user

    async def _while_running(self, work: Callable[[Container], T]) -> T | None:
        """None if the container is stopped or gone. A snapshot pauses it for a while."""
        while True:
            try:
                return await asking(lambda: work(engine().containers.get(self.name)))
            except APIError as error:
                if "is paused" not in str(error.explanation):
                    return None
            await asyncio.sleep(0.2)
