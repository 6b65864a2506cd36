"""Required outputs: their grammar, and what meets each."""

import posixpath
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Literal

from .files import MOUNT, PROJECT_NOTES, Manifest
from .pages import PAGE_SUFFIXES, Page, some_of

Reader = Callable[[str], str]

_LITTER = (".pyc", ".DS_Store", ".gitkeep")
_PAGE_DUTY = re.compile(r"(.+?\.(?:html?|md))\s+(links|shows)(?:\s+(?:to\s+)?(.*))?", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class Obligation:
    path: str  # Empty for the workspace itself.
    is_directory: bool = False
    count: int | None = None
    duty: Literal["links", "shows"] | None = None  # What a page owes its targets.
    targets: tuple["Obligation", ...] = ()

    @classmethod
    def parse(cls, entry: str) -> "Obligation":
        if not (match := _PAGE_DUTY.fullmatch(entry.strip())):
            return cls._parse_path(entry)
        duty = "links" if match[2].lower() == "links" else "shows"
        targets = tuple(map(cls._parse_path, match[3].split(","))) if match[3] else ()
        if duty == "shows" and not (len(targets) == 1 and targets[0].is_directory):
            raise ValueError(f"{entry!r} must name one directory, as in 'gallery.html shows images/ >= 3'.")
        return replace(cls._parse_path(match[1]), duty=duty, targets=targets)

    @classmethod
    def _parse_path(cls, entry: str) -> "Obligation":
        target, has_count, number = (part.strip() for part in entry.partition(">="))
        if has_count and not re.fullmatch(r"0*[1-9][0-9]{0,8}", number):
            raise ValueError(f"{entry!r} needs a whole number from 1 after '>=', as in 'pages/ >= 3'.")
        count = int(number) if has_count else None
        target = re.sub(r"/\*\*?$", "/", target.replace("\\", "/"))
        is_directory = target.endswith("/")
        path = PurePosixPath(target.removeprefix(f"{MOUNT}/"))
        if path.is_absolute() or {"..", ".git"} & set(path.parts) or not target.isprintable():
            raise ValueError(f"{entry!r} must be a path inside the workspace, such as 'docs/report.md'.")
        if "*" in target or any(part != part.strip() for part in path.parts):
            raise ValueError(f"{entry!r} has a wildcard or a stray space. Name a file, or a directory: 'pages/ >= 3'.")
        if not is_directory and not path.parts:
            raise ValueError(f"{entry!r} names nothing. Use './' for any file in the workspace.")
        if not is_directory and count not in (None, 1):
            raise ValueError(f"{entry!r} counts files, so it must name a directory: '{path}/ >= {count}'.")
        return cls("/".join(path.parts), is_directory, count if is_directory else None)

    def __str__(self) -> str:
        if self.duty:
            return f"{self.path} {self.duty} {', '.join(map(str, self.targets))}".rstrip()
        if not self.is_directory:
            return self.path
        return f"{self.path or '.'}/" + (f" >= {self.count}" if self.count else "")

    def in_words(self) -> str:
        place = f"under {self.path}/" if self.path else "in the workspace"
        if self.duty:
            whole = [
                f"every file under {t.path}/" if t.is_directory and not t.count else t.in_words() for t in self.targets
            ]
            verb = "linking to" if self.duty == "links" else "showing"
            return f"{self.path}, {verb} {' and '.join(whole) or 'the other pages'}, with no broken link"
        if not self.is_directory:
            return self.path
        files = f"{self.count} files with different content" if (self.count or 1) > 1 else "one file"
        return f"at least {files} {place}"

    def covers(self, path: str) -> bool:
        if self.is_directory:
            return not self.path or path.startswith(f"{self.path}/")
        return path == self.path

    def members(self, files: Manifest) -> list[str]:
        """The files that count towards this. Links and blank files never do."""
        # A run writes the project's notes by itself, so they must not pass for "any file".
        work = (path for path in files if self.covers(path) and not path.endswith(_LITTER) and path != PROJECT_NOTES)
        paths = work if self.is_directory else [self.path]
        return [path for path in paths if path in files and files[path].kind == "file" and files[path].essence]

    def was_worked_on(self, before: Manifest, now: Manifest) -> bool:
        """Whether something that counts is new, or differs by more than white space."""
        return any(path not in before or before[path].essence != now[path].essence for path in self.members(now))

    def shortfall(self, files: Manifest, read: Reader, beside: Sequence["Obligation"] = ()) -> str | None:
        """What is missing, in words, or None when the obligation is met."""
        if self.is_directory:
            distinct = len({files[path].essence for path in self.members(files)})
            return None if distinct >= (self.count or 1) else f"needs {self.in_words()}, found {distinct}"
        entry = files.get(self.path)
        if entry is None:
            return f"{self.path} is missing"
        if entry.kind == "folder":
            return f"{self.path} is a folder, not a file (a folder is owed as '{self.path}/')"
        if entry.kind != "file":
            return f"{self.path} is not a regular file ({entry.kind})"
        if not entry.essence:
            return f"{self.path} is empty"
        return self._neglect(Page.read(self.path, read(self.path), files), files, beside) if self.duty else None

    def _neglect(self, page: Page, files: Manifest, beside: Sequence["Obligation"]) -> str | None:
        verb, reached = ("link to", page.linked) if self.duty == "links" else ("show", page.shown)
        faults = [f"refers to {some_of(page.broken)}, which is not there"] if page.broken else []
        for target in self.targets or self._other_pages(files, beside):
            members = set(target.members(files)) - {self.path} if target.is_directory else {target.path}
            distinct = len({files[path].essence for path in members & reached})
            if target.count or not members:
                if distinct < (target.count or 1):
                    faults.append(f"must {verb} {target.in_words()}, and has {distinct}")
            elif members - reached:
                faults.append(f"does not {verb} {some_of(members - reached)}")
        return f"{self.path} {' and '.join(faults[:5])}" if faults else None

    def _other_pages(self, files: Manifest, beside: Sequence["Obligation"]) -> list["Obligation"]:
        """The pages owed along with this one or, failing those, the pages of its kind in its folder."""
        owed = {path for other in beside for path in (other.members(files) if other.is_directory else [other.path])}
        folder, suffix = posixpath.dirname(self.path), posixpath.splitext(self.path)[1]
        kinds = (".md",) if suffix == ".md" else PAGE_SUFFIXES[:2]
        pages = {path for path in owed if path.endswith(kinds)} - {self.path}
        near = (path for path in files if path.endswith(kinds) and posixpath.dirname(path) == folder)
        return [Obligation(path) for path in sorted(pages or set(near) - {self.path})]


def parse_all(entries: Sequence[str]) -> list[Obligation]:
    return list(dict.fromkeys(map(Obligation.parse, entries)))


def shortfalls(owed: Sequence[Obligation], files: Manifest, read: Reader) -> dict[Obligation, str]:
    return {obligation: gap for obligation in owed if (gap := obligation.shortfall(files, read, owed))}
