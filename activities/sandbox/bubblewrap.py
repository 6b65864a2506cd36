"""The bubblewrap backend: each command gets fresh namespaces around a read-only view of the host's programs.

Only the network namespace is shared. It is the relay's, and commands enter it before bubblewrap confines them.
"""

import asyncio
import os
import re
import secrets
import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil

from . import processes
from .protocol import PROGRAM_FOLDERS, RELAY_CODE, RELAY_COMMAND, Launch, Life, Limit, SandboxError, SandboxSpec

# The rest of /etc may hold credentials.
_SYSTEM_FILES = ("alternatives", "ld.so.cache", "localtime", "passwd", "group", "os-release", "ssl/certs", "fonts")
_ENVIRONMENT = {
    "PATH": "/tmp/.local/bin:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin:/opt/bin",
    "HOME": "/tmp",
    "LANG": "C.UTF-8",
    "PIP_BREAK_SYSTEM_PACKAGES": "1",  # The system's are read-only, so pip installs into HOME.
}
_HOST_ENVIRONMENT = {"PATH": "/usr/bin:/bin:/usr/sbin:/sbin"}
_SHARED_MEMORY = 64 << 20
_PAGE = os.sysconf("SC_PAGE_SIZE")

USER_NAMESPACE_FIX = (
    "If user namespaces are restricted, allow them: on Ubuntu `sudo sysctl -w "
    "kernel.apparmor_restrict_unprivileged_userns=0`, on Debian `sudo sysctl -w "
    "kernel.unprivileged_userns_clone=1`, elsewhere `sudo sysctl -w user.max_user_namespaces=15000`. "
    "Or start Docker, which Longshift then uses."
)


def _confinement(program: Path) -> list[str]:
    arguments = [str(program), "--unshare-all", "--unshare-user", "--disable-userns", "--new-session"]
    arguments += ["--cap-drop", "ALL", "--hostname", "sandbox", "--proc", "/proc", "--dev", "/dev"]
    arguments += ["--size", str(_SHARED_MEMORY), "--tmpfs", "/dev/shm", "--remount-ro", "/dev"]
    for path in map(Path, PROGRAM_FOLDERS):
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
        subprocess.run, [*_confinement(program), "timeout", "9", "true"], capture_output=True, env=_HOST_ENVIRONMENT
    )
    return f"{probe.stderr.decode(errors='replace').strip()}. {USER_NAMESPACE_FIX}" if probe.returncode else None


def can_share_a_network() -> bool:
    return all(shutil.which(name, path=_HOST_ENVIRONMENT["PATH"]) for name in ("unshare", "nsenter"))


def _copy(source: Path, target: Path) -> None:
    if (done := subprocess.run(["cp", "-aT", "--reflink=auto", source, target], capture_output=True)).returncode:
        raise SandboxError(f"The sandbox's files cannot be copied: {done.stderr.decode(errors='replace')[:500]}")


def _members(init: psutil.Process) -> dict[Path, tuple[int, int]]:
    """The threads and resident bytes of each process of a job, read from the job's own /proc."""
    found, listing = {}, Path(f"/proc/{init.pid}/root/proc")
    with suppress(OSError):
        # Until bubblewrap has changed its root, that is still the host's.
        for entry in listing.glob("[0-9]*") if listing.stat().st_dev != Path("/proc").stat().st_dev else ():
            with suppress(OSError, IndexError):
                fields = (entry / "stat").read_bytes().rpartition(b")")[2].split()
                found[entry] = int(fields[17]), int(fields[21]) * _PAGE
    return found


def _own_memory(process: Path, resident: int) -> int:
    """Slower to read than the resident size, but it counts shared pages once, and files not at all."""
    try:
        sizes = re.findall(r"Pss_(?:Anon|Shmem): +(\d+)", (process / "smaps_rollup").read_text())
    except OSError:
        return resident
    return sum(map(int, sizes)) * 1024


class Bubblewrap:
    description = "bubblewrap, with this machine's programs"

    def __init__(self, spec: SandboxSpec, program: Path) -> None:
        self.spec = spec
        self._program = program
        self._home = spec.folder / "tmp"
        self._relay: subprocess.Popen[bytes] | None = None

    async def wake(self) -> Life:
        birth = self.spec.folder / "birth"
        if not birth.is_symlink():
            if problem := await why_unusable(self._program):
                raise SandboxError(f"The sandbox cannot start: {problem}")
            self.spec.make_folder()
            for folder in (self._home, self.spec.folder / "processes"):
                folder.mkdir(exist_ok=True)
            if self.spec.snapshot:
                await asyncio.to_thread(_copy, self.spec.snapshot / "tmp", self._home)
            with suppress(FileExistsError):  # A link is made whole or not at all, and only once.
                birth.symlink_to(secrets.token_hex(6))
        return Life(str(birth.readlink()), "")

    async def launch(self, job: str, launch: Launch) -> None:
        arguments = _confinement(self._program)
        if launch.relay_pid:
            entering = ["nsenter", "--user", "--net", "--preserve-credentials", f"--target={launch.relay_pid}"]
            arguments = [*entering, *arguments, "--share-net"]
        user, group = (0, 0) if launch.as_root else (os.getuid(), os.getgid())
        arguments += ["--uid", str(user), "--gid", str(group), "--bind", str(self._home), "/tmp"]
        for mount in self.spec.all_mounts():
            arguments += ["--ro-bind" if mount.read_only else "--bind", str(mount.source), mount.target]
        # Not the environment of this process: a variable such as LD_PRELOAD must only take effect inside.
        for name, value in (_ENVIRONMENT | self.spec.variables() | dict(launch.placeholders)).items():
            arguments += ["--setenv", name, value]
        # A launch that finds the job claimed is listed too, so that it cannot hide the one that runs.
        with processes.record_of(self.spec.folder, job).open("ab") as record:
            arguments += ["--remount-ro", "/", "--chdir", "/", "--json-status-fd", str(record.fileno())]
            started = subprocess.Popen(
                [*arguments, *launch.command(job, self.spec)],
                env=_HOST_ENVIRONMENT,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=record,
                pass_fds=[record.fileno()],
                start_new_session=True,
            )
        while not os.path.lexists(self.spec.outputs / f"{job}.pid"):
            if started.poll():
                raise SandboxError(f"The sandbox cannot start: {Path(record.name).read_text().strip()[-500:]}")
            if started.returncode == 0:
                return
            await asyncio.sleep(0.001)

    async def is_running(self, job: str) -> bool:
        return bool(processes.inits_in(processes.record_of(self.spec.folder, job)))

    async def kill(self, job: str) -> None:
        await processes.end(processes.inits_in(processes.record_of(self.spec.folder, job)))

    async def hand_back_files(self) -> None:
        """Root in a user namespace is the worker's own user already."""

    async def end_processes(self) -> None:
        await processes.end(processes.all_inits(self.spec.folder))

    async def save(self, snapshot: Path) -> int:
        snapshot.mkdir()
        await asyncio.to_thread(_copy, self._home, snapshot / "tmp")
        return await asyncio.to_thread(lambda: sum(file.lstat().st_size for file in snapshot.rglob("*")))

    async def start_relay(self, socket: Path) -> int:
        if not can_share_a_network():
            raise SandboxError("it needs `unshare` and `nsenter`, from util-linux")
        with (self.spec.folder / "relay.log").open("wb") as log:
            self._relay = subprocess.Popen(
                ["unshare", "--user", "--map-root-user", "--net", *RELAY_COMMAND, socket.name],
                cwd=socket.parent,
                env=_HOST_ENVIRONMENT | {"PYTHONPATH": str(RELAY_CODE.parent)},
                stderr=log,
            )
        return self._relay.pid

    async def relay_failure(self) -> str | None:
        is_running = self._relay and self._relay.poll() is None
        return None if is_running else (self.spec.folder / "relay.log").read_text()

    def is_active(self) -> bool:
        return bool(self._live_jobs())

    async def enforce_limits(self) -> list[Limit]:
        """Without root there is no cgroup to be had, so use is measured, and the greediest job is ended."""
        limits, jobs = self.spec.limits, {init: _members(init) for init in self._live_jobs()}
        threads = {init: sum(count for count, _ in members.values()) for init, members in jobs.items()}
        if sum(threads.values()) > limits.processes:
            await processes.end([max(threads, key=threads.__getitem__)])
            return ["process_limit"]
        if sum(resident for members in jobs.values() for _, resident in members.values()) > limits.memory:
            memory = {i: sum(_own_memory(p, size) for p, (_, size) in members.items()) for i, members in jobs.items()}
            if sum(memory.values()) > limits.memory:
                await processes.end([max(memory, key=memory.__getitem__)])
                return ["memory_limit"]
        return []

    def other_disk_use(self) -> tuple[int, Path]:
        return 0, self.spec.folder

    def _live_jobs(self) -> list[psutil.Process]:
        live = []
        for record in self.spec.folder.glob("processes/*"):
            live += (inits := processes.inits_in(record))
            with suppress(FileNotFoundError):  # Dropping ended jobs keeps this quick however many have run.
                if not inits and (b"exit-code" in record.read_bytes() or time.time() - record.stat().st_mtime > 60):
                    record.unlink()
        return live
