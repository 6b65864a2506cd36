"""The tasks, and judging a workspace against one."""

import subprocess
import sys
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

from ..confinement import confined

HALVES = ("tuning", "held-out")

_FOLDER = Path(__file__).parent
_REACHED_THE_END = "the check reached its end"  # Code under test may exit with 0 as it is imported.


@dataclass(frozen=True)
class Task:
    name: str
    kind: str
    request: str
    reference: dict[str, str]  # Its files are the ones that are owed.
    check: str
    given: dict[str, str] = field(default_factory=dict)

    def undelivered(self, workspace: Path) -> list[str]:
        """The owed files that are missing, empty, or still as they were given."""
        return [
            name
            for name in self.reference
            if not (file := workspace / name).is_file()
            or file.read_text(errors="replace").strip() in ("", self.given.get(name, "").strip())
        ]

    def fault(self, workspace: Path) -> str | None:
        """Why the check fails, or None if it passes."""
        program = "\n".join([(_FOLDER / "prelude.py").read_text(), self.check, f"print({_REACHED_THE_END!r})"])
        # A limit on CPU time stops an endless loop without failing good work on a busy machine.
        command = ["sh", "-c", 'ulimit -t 10; exec "$@"', "sh", str(Path(sys.executable).resolve()), "-c", program]
        try:
            ran = subprocess.run(
                confined(command, workspace, keep_changes=False), input=b"", capture_output=True, timeout=300
            )
        except subprocess.TimeoutExpired:
            return "The check timed out."
        if not ran.returncode and ran.stdout.rstrip().endswith(_REACHED_THE_END.encode()):
            return None
        return ran.stderr.decode(errors="replace").strip().rpartition("\n")[2][:200] or f"Exit {ran.returncode}."


def load(half: str) -> list[Task]:
    return [Task(name, **fields) for name, fields in tomllib.loads((_FOLDER / f"{half}.toml").read_text()).items()]


def fill(workspace: Path, files: dict[str, str]) -> None:
    workspace.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (workspace / name).write_text(content)
