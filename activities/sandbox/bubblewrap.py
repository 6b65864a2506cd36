"""The bubblewrap backend: each command gets fresh namespaces around a read-only view of the host's programs."""

import asyncio
import json
import os
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil

from ...composition.containers import DEFAULT_IMAGE, ResourceLimits
from ...ontology.files import MOUNT
from .protocol import JOB_SCRIPT, OUTPUTS, SandboxError, SandboxSpec

_PROGRAMS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
# The rest of /etc may hold credentials.
_SYSTEM_FILES = ("alternatives", "ld.so.cache", "localtime", "passwd", "group", "os-release", "ssl/certs", "fonts")
_ENVIRONMENT = {"PATH": "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin:/opt/bin", "HOME": "/tmp", "LANG": "C.UTF-8"}

USER_NAMESPACE_FIX = (
    "If user namespaces are restricted, allow them: on Ubuntu `sudo sysctl -w "
    "kernel.apparmor_restrict_unprivileged_userns=0`, on Debian `sudo sysctl -w "
    "kernel.unprivileged_userns_clone=1`, elsewhere `sudo sysctl -w user.max_user_namespaces=15000`. "
    "Or start Docker, which Longshift then uses."
)


def _confinement(program: Path) -> list[str]:
    arguments = [str(program), "--unshare-all", "--unshare-user", "--disable-userns", "--new-session"]
    arguments += ["--cap-drop", "ALL", "--hostname", "sandbox", "--proc", "/proc", "--dev", "/dev"]
    for path in map(Path, _PROGRAMS):
        if path.is_symlink():
            arguments += ["--symlink", str(path.readlink()), str(path)]
        elif path.exists():
            arguments += ["--ro-bind", str(path), str(path)]
    for name in _SYSTEM_FILES:
        arguments += ["--ro-bind-try", f"/etc/{name}", f"/etc/{name}"]
    # Models type `python`, which many systems only have as `python3`.
    return [*arguments, "--symlink", "/usr/bin/python3", "/opt/bin/python"]


async def why_unusable(program: Path) -> str | None:
    if not program.exists():
        return "bubblewrap is not installed. On Linux, `longshift up` fetches it; elsewhere, start Docker."
    probe = await asyncio.to_thread(
        subprocess.run, [*_confinement(program), "timeout", "9", "true"], capture_output=True, env=_ENVIRONMENT
    )
    return f"{probe.stderr.decode(errors='replace').strip()}. {USER_NAMESPACE_FIX}" if probe.returncode else None


class Bubblewrap:
    has_network = False
    description = "bubblewrap, with this machine's programs and no network"

    def __init__(self, spec: SandboxSpec, program: Path) -> None:
        self.spec = spec
        self._program = program
        self._temporary = spec.outputs.with_name("tmp")
        self._processes = spec.outputs.with_name("processes")  # Out of the commands' reach.

    async def start(self) -> None:
        usual = ResourceLimits()
        needs = [f"default_resources.{k}" for k, v in usual if getattr(self.spec.resources, k) != v]
        needs += ["base_image"] if self.spec.image != DEFAULT_IMAGE else []
        if needs:
            raise SandboxError(
                f"The team sets {' and '.join(needs)}, which only Docker can give, and this run got bubblewrap. "
                "Start Docker, or remove that from the template."
            )
        if problem := await why_unusable(self._program):
            raise SandboxError(f"The sandbox cannot start: {problem}")
        for folder in (self._temporary, self._processes):
            folder.mkdir(exist_ok=True)

    async def launch(self, job: str, seconds: int, *, as_root: bool) -> None:
        workspace = self.spec.workspace
        arguments = _confinement(self._program) + (["--uid", "0", "--gid", "0"] if as_root else [])
        arguments += ["--bind", str(workspace), MOUNT, "--bind", str(self._temporary), "/tmp"]
        arguments += ["--bind", str(self.spec.outputs), OUTPUTS]
        for path, read_only in self.spec.inner_mounts():
            arguments += ["--ro-bind" if read_only else "--bind", str(workspace / path), f"{MOUNT}/{path}"]
        # A launch that finds the job claimed is listed too, so that it cannot hide the one that runs.
        with (self._processes / job).open("ab") as record:
            arguments += ["--remount-ro", "/", "--chdir", MOUNT, "--json-status-fd", str(record.fileno())]
            subprocess.Popen(
                [*arguments, "sh", "-c", JOB_SCRIPT, "sh", job, str(seconds)],
                env=_ENVIRONMENT,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=record,
                pass_fds=[record.fileno()],
                start_new_session=True,
            )

    async def is_running(self, job: str) -> bool:
        return bool(self._inits(job))

    async def kill(self, job: str) -> None:
        await self._end(self._inits(job))

    async def hand_back_files(self) -> None:
        """Root in a user namespace is the worker's own user already."""

    async def suspend(self) -> None:
        await self.stop()

    async def stop(self) -> None:
        jobs = [record.name for record in self._processes.glob("*")]
        await self._end([process for job in jobs for process in self._inits(job)])

    def _inits(self, job: str) -> list[psutil.Process]:
        """Process 1 of each namespace made for a job. Its death ends all the others."""
        found = []
        with suppress(FileNotFoundError):
            for line in (self._processes / job).read_bytes().splitlines():
                with suppress(ValueError, KeyError, psutil.Error):
                    process = psutil.Process(json.loads(line)["child-pid"])
                    if {os.fspath(self.spec.outputs), job} <= set(process.cmdline()):  # Ids get reused.
                        found.append(process)
        return found

    async def _end(self, processes: list[psutil.Process]) -> None:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
                while process.status() != psutil.STATUS_ZOMBIE:
                    await asyncio.sleep(0.005)
