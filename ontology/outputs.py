"""Required outputs: their grammar, and the gate that holds a step to them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from .files import MOUNT, Manifest, changed_paths
from .runs import Absence


@dataclass(frozen=True)
class Obligation:
    path: str  # Empty for the workspace itself.
    is_directory: bool = False
    count: int = 1

    @classmethod
    def parse(cls, entry: str) -> "Obligation":
        target, has_count, number = (part.strip() for part in entry.partition(">="))
        if has_count and not re.fullmatch(r"0*[1-9][0-9]{0,8}", number):
            raise ValueError(f"{entry!r} needs a whole number from 1 after '>=', as in 'pages/ >= 3'.")
        count = int(number) if has_count else 1
        target = re.sub(r"/\*\*?$", "/", target.replace("\\", "/"))
        is_directory = target.endswith("/")
        path = PurePosixPath(target.removeprefix(f"{MOUNT}/"))
        if path.is_absolute() or {"..", ".git"} & set(path.parts) or not target.isprintable():
            raise ValueError(f"{entry!r} must be a path inside the workspace, such as 'docs/report.md'.")
        if "*" in target:
            raise ValueError(f"{entry!r} has a wildcard. Name a file, or a directory as in 'pages/ >= 3'.")
        if not is_directory and not path.parts:
            raise ValueError(f"{entry!r} names nothing. Use './' for any file in the workspace.")
        if not is_directory and count > 1:
            raise ValueError(f"{entry!r} counts files, so it must name a directory: '{path}/ >= {count}'.")
        return cls("/".join(path.parts), is_directory, count)

    def __str__(self) -> str:
        if not self.is_directory:
            return self.path
        return f"{self.path or '.'}/" + (f" >= {self.count}" if self.count > 1 else "")

    def in_words(self) -> str:
        if not self.is_directory:
            return self.path
        place = f"under {self.path}/" if self.path else "in the workspace"
        files = "one file" if self.count == 1 else f"{self.count} files with different content"
        return f"at least {files} {place}"

    def covers(self, path: str) -> bool:
        if self.is_directory:
            return not self.path or path.startswith(f"{self.path}/")
        return path == self.path

    def shortfall(self, files: Manifest) -> str | None:
        """What is missing, in words, or None when the obligation is met. Links and blank files never count."""
        if self.is_directory:
            distinct = {
                entry.content
                for path, entry in files.items()
                if entry.kind == "file" and not entry.blank and self.covers(path)
            }
            return None if len(distinct) >= self.count else f"needs {self.in_words()}, found {len(distinct)}"
        entry = files.get(self.path)
        if entry is None:
            return f"{self.path} is missing"
        if entry.kind != "file":
            return f"{self.path} is not a regular file ({entry.kind})"
        return f"{self.path} is empty" if entry.blank else None


def shortfalls(owed: Sequence[Obligation], files: Manifest) -> list[str]:
    return [gap for obligation in owed if (gap := obligation.shortfall(files))]


@dataclass(frozen=True)
class Finding:
    missing: list[str]
    absence: Absence = Absence.NONE
    untouched: bool = False  # All that is owed is there, but the step changed none of it.


def judge(
    owed: Sequence[Obligation], *, step_start: Manifest, attempt_start: Manifest, now: Manifest, tool_calls: int
) -> Finding:
    """Judge one attempt by the files alone. What the agent said plays no part."""
    unmet = [obligation for obligation in owed if obligation.shortfall(now)]
    if not unmet:
        touched = any(o.covers(path) for path in changed_paths(step_start, now) if path in now for o in owed)
        return Finding([], untouched=bool(owed) and not touched)

    written = [path for path in changed_paths(attempt_start, now) if path in now]
    if tool_calls == 0:
        absence = Absence.NO_TOOL_CALLS
    elif any(obligation.covers(path) for obligation in unmet for path in written):
        absence = Absence.WRITES_FAIL_CONTENT_CHECK
    elif written:
        absence = Absence.WROTE_OUTSIDE_WATCHED_PATHS
    else:
        absence = Absence.TOOL_CALLS_NO_WRITES
    return Finding(shortfalls(unmet, now), absence)
