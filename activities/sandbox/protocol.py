"""What a sandbox backend must do. `tests/test_sandbox_contract.py` holds every backend to it."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from ...ontology.errors import LongshiftError

OUTPUTS = "/outputs"  # Where commands see the files of the run's jobs.
TRUST = "/etc/longshift"  # Where they see `authorities.pem`.

RELAY_CODE = Path(__file__).resolve().with_name("relay")
RELAY_COMMAND = (os.path.realpath(sys.executable), "-S", "-P", "-m", "relay")
PROGRAM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")

# Runs inside the sandbox as `sh -c JOB_SCRIPT sh JOB SECONDS BLOCKS DIRECTORY`. Creating the .pid file claims the job,
# so launching one twice runs it once. Its other files outlive the worker, and any later worker can collect them.
JOB_SCRIPT = f"""
job={OUTPUTS}/$1
(set -C; echo $$ > "$job.pid") 2> /dev/null || exit 0
[ -e "${{job%/*}}/closed" ] && exit 0
shell=$(command -v bash || echo sh)
(
    echo 1000 2> /dev/null > /proc/self/oom_score_adj
    ulimit -c 0 && ulimit -f "$3" && {{ [ -d "$4" ] || mkdir -p "$4"; }} && cd "$4" || exit
    LONGSHIFT_JOB=$1 exec timeout -s KILL "$2" "$shell" "$job.sh"
) > "$job.log" 2>&1 < /dev/null
echo $? > "$job.exit"
"""

Limit = Literal["memory_limit", "process_limit", "disk_quota"]


class SandboxError(LongshiftError):
    """The sandbox cannot start. A command that fails is a result, not this."""


class Mount(NamedTuple):
    source: Path
    target: str
    read_only: bool = False


class Limits(NamedTuple):
    cores: float
    cpu_shares: int
    memory: int
    processes: int
    disk: int


@dataclass(frozen=True)
class SandboxSpec:
    folder: Path  # All that is kept on this machine about the sandbox. Commands see only `outputs` and `trust`.
    image: str
    limits: Limits
    mounts: tuple[Mount, ...]
    working_directory: str
    environment: Mapping[str, str] = field(default_factory=dict)
    ports: Mapping[int, int] = field(default_factory=dict)  # To the host's port, or to 0 for any.
    installs: bool = False  # It has init commands, for which root needs a package manager's capabilities.
    snapshot: Path | None = None  # What it starts from, instead of the image.

    @property
    def outputs(self) -> Path:
        return self.folder / "outputs"

    def make_folder(self) -> None:
        for name in ("outputs", "trust", "workspace"):
            (self.folder / name).mkdir(parents=True, exist_ok=True)
        for name, text in (("resolv.conf", "nameserver 127.0.0.53\n"), ("hosts", "127.0.0.1 localhost sandbox\n")):
            if not (self.folder / name).exists():
                (self.folder / name).write_text(text)

    def all_mounts(self) -> list[Mount]:
        """Outermost first. A source that is gone, or has become a link, is left out."""
        own = [Mount(self.outputs, OUTPUTS), Mount(self.folder / "trust", TRUST, read_only=True)]
        own += [Mount(self.folder / name, f"/etc/{name}", read_only=True) for name in ("resolv.conf", "hosts")]
        given = [m for m in self.mounts if m.source.exists() and os.path.realpath(m.source) == str(m.source)]
        return sorted([*given, *own], key=lambda mount: mount.target)

    def variables(self) -> dict[str, str]:
        programs = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS")
        return dict.fromkeys((*programs, "PIP_CERT"), f"{TRUST}/authorities.pem") | dict(self.environment)


@dataclass(frozen=True)
class Launch:
    seconds: int
    largest_file: int
    relay_pid: int | None
    as_root: bool = False
    placeholders: Mapping[str, str] = field(default_factory=dict)  # Variables that stand in for credentials.

    def command(self, job: str, spec: SandboxSpec) -> list[str]:
        numbers = (str(self.seconds), str(self.largest_file // 512))
        return ["sh", "-c", JOB_SCRIPT, "sh", job, *numbers, spec.working_directory]


class Life(NamedTuple):
    birth: str  # Changes when the sandbox had to be made anew, and so has lost what init did.
    boot: str  # Changes when its network namespace does.


class Sandbox(Protocol):
    """Holds nothing that the spec does not give, so that any worker, and the warden, can take it over."""

    spec: SandboxSpec

    @property
    def description(self) -> str: ...

    async def wake(self) -> Life:
        """Make the sandbox, start it again, or find it running."""
        ...

    async def launch(self, job: str, launch: Launch) -> None:
        """Start JOB_SCRIPT detached from this process."""

    async def is_running(self, job: str) -> bool: ...

    async def kill(self, job: str) -> None:
        """End all that a job started."""

    async def hand_back_files(self) -> None:
        """Give the files that root made in the workspace to the user whom agents run as."""

    async def end_processes(self) -> None:
        """What init made is kept."""

    async def save(self, snapshot: Path) -> int:
        """Keep all that is not mounted, in or by way of a new folder. Gives its size."""
        ...

    # The warden calls the rest.

    async def start_relay(self, socket: Path) -> int | None:
        """Gives the process whose network commands must join, if they do not have it already."""

    async def relay_failure(self) -> str | None:
        """Why the relay has ended, or None while it runs."""

    def is_active(self) -> bool: ...

    async def enforce_limits(self) -> list[Limit]:
        """The limits of memory and processes that were passed since the last call. The offenders are ended."""
        ...

    def other_disk_use(self) -> tuple[int, Path]:
        """What it has written outside its folder and its mounts, and a path on that disk."""
        ...
