"""What a sandbox backend must do. `tests/test_sandbox_contract.py` holds every backend to it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from ...composition.containers import ResourceLimits
from ...ontology.errors import LongshiftError

OUTPUTS = "/outputs"  # Where commands see the files of the run's jobs.

# Runs inside the sandbox as `sh -c JOB_SCRIPT sh JOB SECONDS`. Creating the .pid file claims the job, so
# launching one twice runs it once. Its other files outlive the worker, and any later worker can collect them.
JOB_SCRIPT = f"""
job={OUTPUTS}/$1
(set -C; echo $$ > "$job.pid") 2> /dev/null || exit 0
[ -e {OUTPUTS}/closed ] && exit 0
shell=$(command -v bash || echo sh)
(LONGSHIFT_JOB=$1 exec timeout -s KILL "$2" "$shell" "$job.sh" > "$job.log" 2>&1 < /dev/null)
echo $? > "$job.exit"
"""


class SandboxError(LongshiftError):
    """The sandbox cannot start, or is gone. A command that fails is a result, not this."""


@dataclass(frozen=True)
class SandboxSpec:
    name: str
    workspace: Path
    outputs: Path
    read_only: tuple[str, ...]  # Paths within the workspace.
    image: str
    resources: ResourceLimits
    network: bool

    def inner_mounts(self) -> list[tuple[str, bool]]:
        """Paths to mount over themselves, outermost first, each with whether it is read-only.

        The folders above a read-only path are mounted too, since a mount point cannot be swapped for a link.
        """
        present = {path for path in self.read_only if (self.workspace / path).exists()}
        above = {str(folder) for path in present for folder in Path(path).parents} - {"."}
        return [(path, path in present) for path in sorted(present | above)]


class Sandbox(Protocol):
    """Holds no state of its own, so that a worker can take over another's sandbox from the spec alone."""

    spec: SandboxSpec

    @property
    def has_network(self) -> bool: ...

    @property
    def description(self) -> str: ...

    async def start(self) -> None:
        """Make the sandbox ready, or find it so."""

    async def launch(self, job: str, seconds: int, *, as_root: bool) -> None:
        """Start JOB_SCRIPT detached from this process."""

    async def is_running(self, job: str) -> bool: ...

    async def kill(self, job: str) -> None:
        """End all that a job started."""

    async def hand_back_files(self) -> None:
        """Give the files that root made in the workspace to the user whom agents run as."""

    async def suspend(self) -> None:
        """End every process but keep what init made. The next command wakes the sandbox."""

    async def stop(self) -> None:
        """End every process and remove the sandbox. The workspace stays."""
