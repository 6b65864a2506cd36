"""The Docker backend: one container per run, which commands are executed in."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import TypeVar

import docker
from docker.errors import APIError, DockerException, NotFound
from docker.models.containers import Container
from docker.types import Mount

from ...composition.fields import bytes_in
from ...ontology.files import MOUNT
from .protocol import JOB_SCRIPT, OUTPUTS, SandboxError, SandboxSpec

_BIRTH = "/.longshift-born"

# Commands can write to the .pid file, so the process that it names must also name the job.
_IS_RUNNING = f'grep -qa "$1" "/proc/$(cat "{OUTPUTS}/$1.pid")/cmdline"'
_KILL = """
for round in 1 2 3; do
    for environment in /proc/[0-9]*/environ; do
        tr '\\0' '\\n' < "$environment" | grep -qx "LONGSHIFT_JOB=$1" && kill -9 "$(echo "$environment" | cut -d/ -f3)"
    done
done 2> /dev/null
"""
_HAND_BACK = f'find {MOUNT} -xdev -user 0 -cnewer {_BIRTH} -exec chown -h "$1" {{}} +'

T = TypeVar("T")


@cache
def _engine() -> docker.DockerClient:
    return docker.from_env(max_pool_size=64)


async def why_unusable() -> str | None:
    try:
        await asyncio.to_thread(lambda: docker.from_env(timeout=5).close())
    except (DockerException, OSError) as error:
        cause = "this user may not use its socket" if "Permission denied" in str(error) else "no engine answers"
        return f"Docker cannot be used: {cause}. Start it, check DOCKER_HOST, and check that `docker ps` works."
    return None


class DockerContainer:
    def __init__(self, spec: SandboxSpec) -> None:
        self.spec = spec
        self._agent_user: str | None = None

    @property
    def has_network(self) -> bool:
        return self.spec.network

    @property
    def description(self) -> str:
        limits, network = self.spec.resources, "the network" if self.has_network else "no network"
        return f"Docker, {self.spec.image}, with {limits.cpu_limit} cores, {limits.memory_limit} and {network}"

    async def start(self) -> None:
        if problem := await why_unusable():
            raise SandboxError(f"The sandbox cannot start. {problem}")
        try:
            await asyncio.to_thread(self._start)
        except APIError as error:
            raise SandboxError(f"The sandbox cannot start from {self.spec.image}: {error.explanation}") from None

    async def launch(self, job: str, seconds: int, *, as_root: bool) -> None:
        def launch(container: Container) -> None:
            user, home = ("0:0", "/root") if as_root else (self._user(container), "/tmp")
            command = ["sh", "-c", JOB_SCRIPT, "sh", job, str(seconds)]
            container.exec_run(command, user=user, environment={"HOME": home}, workdir=MOUNT, detach=True)

        await self._in_container(launch)

    async def is_running(self, job: str) -> bool:
        return await self._in_container(lambda container: _shell(container, _IS_RUNNING, job)[0] == 0)

    async def kill(self, job: str) -> None:
        def kill(container: Container) -> None:
            for user in {"0:0", self._user(container)}:  # Root may not read another user's environment.
                _shell(container, _KILL, job, user=user)

        await self._in_container(kill)

    async def hand_back_files(self) -> None:
        await self._in_container(lambda container: _shell(container, _HAND_BACK, self._user(container)))

    async def suspend(self) -> None:
        with suppress(DockerException, OSError):
            await asyncio.to_thread(lambda: _engine().api.stop(self.spec.name, timeout=0))

    async def stop(self) -> None:
        if await why_unusable():
            return  # An engine that is down has stopped its containers.
        with suppress(NotFound):
            await asyncio.to_thread(lambda: _engine().api.remove_container(self.spec.name, v=True, force=True))

    def _start(self) -> None:
        try:
            container = _engine().containers.get(self.spec.name)
        except NotFound:
            container = self._create()
        container.start()
        code, output = _shell(container, f"timeout 9 true && {{ [ -e {_BIRTH} ] || touch {_BIRTH}; }}")
        if code:
            raise SandboxError(f"The image {self.spec.image} needs `sh` and `timeout`: {output}")

    def _create(self) -> Container:
        spec, engine = self.spec, _engine()
        try:
            engine.images.get(spec.image)
        except NotFound:
            engine.images.pull(spec.image)
        memory = bytes_in(spec.resources.memory_limit)
        cores = min(float(spec.resources.cpu_limit), engine.info()["NCPU"])  # Docker refuses more than it has.
        return engine.containers.create(
            spec.image,
            name=spec.name,
            entrypoint=["sh", "-c", "while :; do sleep 86400; done"],
            init=True,
            labels={"longshift.sandbox": spec.name},
            mounts=[
                Mount(MOUNT, str(spec.workspace), type="bind"),
                Mount(OUTPUTS, str(spec.outputs), type="bind"),
                *(
                    Mount(f"{MOUNT}/{path}", str(spec.workspace / path), type="bind", read_only=read_only)
                    for path, read_only in spec.inner_mounts()
                ),
            ],
            network_mode="bridge" if spec.network else "none",
            nano_cpus=int(cores * 1e9),
            cpu_shares=spec.resources.cpu_shares,
            mem_limit=memory,
            memswap_limit=memory,
            security_opt=["no-new-privileges"],
        )

    def _user(self, container: Container) -> str:
        """The worker's user as the container sees it, which differs under rootless Docker."""
        self._agent_user = self._agent_user or _shell(container, f"stat -c %u:%g {OUTPUTS}")[1]
        return self._agent_user

    async def _in_container(self, work: Callable[[Container], T]) -> T:
        def run() -> T:
            try:
                container = _engine().containers.get(self.spec.name)
            except NotFound:
                raise SandboxError(f"The run's container {self.spec.name} was removed.") from None
            if container.status != "running":  # As after a reboot.
                container.start()
            return work(container)

        try:
            return await asyncio.to_thread(run)
        except APIError:
            raise
        except (DockerException, OSError) as error:
            raise ConnectionError(f"The Docker engine does not answer: {error}") from error


def _shell(container: Container, script: str, *arguments: str, user: str = "0:0") -> tuple[int | None, str]:
    code, output = container.exec_run(["sh", "-c", script, "sh", *arguments], user=user)
    return code, output.decode(errors="replace").strip() if isinstance(output, bytes) else ""
