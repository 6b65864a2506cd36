"""A workspace at one moment, as plain data."""

import hashlib
import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

from .runs import FileChange

MOUNT = "/workspace"  # Where commands see the workspace.
PROJECT_NOTES = "project-config.md"


class Entry(NamedTuple):
    kind: Literal["file", "link", "folder", "unreadable"]
    content: str = ""  # A file's SHA-256, or a link's target.
    mode: int = 0
    size: int = 0
    essence: str = ""  # A digest of the content without its white space. Empty for a blank file.
    stamp: str = ""  # While a file's stamp stays the same, it need not be read again.

    @property
    def identity(self) -> tuple[str, str, int]:
        return self.kind, self.content, self.mode


Manifest = Mapping[str, Entry]


_BLANK = b" \t\n\r\f\v\0"
_INVISIBLE = re.compile(rb"\xef\xbb\xbf|\xc2\xa0|\xe2\x80[\x80-\x8f]")


def essence_of(content: bytes) -> str:
    visible = _INVISIBLE.sub(b"", content.translate(None, _BLANK))
    return hashlib.sha256(visible).hexdigest()[:16] if visible else ""


def git_mode(entry: Entry | None) -> str | None:
    if entry is None or entry.kind not in ("file", "link"):
        return None
    return "120000" if entry.kind == "link" else "100755" if entry.mode & 0o100 else "100644"


def printable(path: str) -> str:
    """A file name may hold bytes that are not UTF-8, which no log or prompt can carry."""
    return path.encode(errors="backslashreplace").decode()


def changed_paths(before: Manifest, after: Manifest) -> list[str]:
    """Files and links that were added, deleted, or given other content."""

    def content(manifest: Manifest, path: str) -> tuple[str, str] | None:
        entry = manifest.get(path)
        return (entry.kind, entry.content) if entry and entry.kind in ("file", "link") else None

    return sorted(p for p in before.keys() | after.keys() if content(before, p) != content(after, p))


def describe_changes(before: Manifest, after: Manifest) -> list[FileChange]:
    return [
        FileChange(path=printable(path), change="changed" if path in before else "added", size=after[path].size)
        if path in after
        else FileChange(path=printable(path), change="deleted")
        for path in changed_paths(before, after)
    ]
