"""Which files of a folder are knowledge. No link is followed, and what looks like a secret is left alone."""

import hashlib
import os
import re
import stat
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from ...ontology.errors import BadInput
from ...ontology.files import printable
from ...ontology.knowledge import SourceKind
from ...ontology.secret_names import is_secret
from ...store.knowledge.sources import Document
from ..workspace.folder import Folder
from .passages import HTML, MARKDOWN, PDF, Unreadable, passages_of

MOST_FILES = 50_000

_TEXT = """
txt text rst adoc asciidoc org tex csv tsv json jsonc yaml yml toml xml sql graphql proto css scss py pyi js mjs cjs
jsx ts tsx vue svelte go rs java kt kts scala c h cc cpp cxx hpp cs fs swift m rb php pl lua r jl ex exs erl hs ml clj
dart zig sh bash zsh ps1 bat tf cmake gradle
"""
_SUFFIXES = {*MARKDOWN, *HTML, PDF, *(f".{suffix}" for suffix in _TEXT.split())}
_NAMES = {"readme", "license", "changelog", "contributing", "notes", "makefile", "dockerfile"}
_NOT_WRITTEN_HERE = re.compile(r"node_modules|__pycache__|venv|site-packages|.*[-.]lock\.\w+|.*\.min\.\w+|~\$.*")
_LONGEST_PATH = 500
_LARGEST_TEXT_MB = 5


@dataclass
class Listing:
    files: dict[str, os.stat_result] = field(default_factory=dict)
    closed: list[str] = field(default_factory=list)  # Folders that cannot be listed. What they gave earlier is kept.
    problems: list[str] = field(default_factory=list)

    @property
    def fingerprint(self) -> str:
        states = [(path, status.st_size, status.st_mtime_ns) for path, status in self.files.items()]
        return hashlib.sha256(repr(states).encode()).hexdigest()


def _is_passed_over(path: str) -> bool:
    name = PurePosixPath(path).name.lower()
    return name.startswith(".") or bool(_NOT_WRITTEN_HERE.fullmatch(name))


def listing_of(folder: Folder, start: str) -> Listing:
    listing = Listing()
    try:
        for path, status in folder.walk(start, enter=lambda path: not (_is_passed_over(path) or is_secret(path))):
            pure = PurePosixPath(path.lower())
            if status is None:
                listing.closed.append(path)
                listing.problems.append(f"{printable(path)}: may not be read")
            elif _is_passed_over(path):
                continue
            elif is_secret(path):
                listing.problems.append(f"{printable(path)}: has the name of a secret")
            elif stat.S_ISLNK(status.st_mode):
                listing.problems.append(f"{printable(path)}: is a link")
            elif not stat.S_ISREG(status.st_mode) or not (pure.suffix in _SUFFIXES or pure.name in _NAMES):
                continue
            elif printable(path) != path or len(path) > _LONGEST_PATH:
                listing.problems.append(f"{printable(path)[:_LONGEST_PATH]}: has a name that cannot be stored")
            else:
                listing.files[path] = status
            if len(listing.files) > MOST_FILES:
                raise BadInput(f"{start} has over {MOST_FILES:,} files to index. Name smaller folders.")
    except (FileNotFoundError, NotADirectoryError):
        listing.problems.append(f"{start}: is not a folder in the workspace")
    return listing


def content_of(folder: Folder, path: str, max_file_mb: int) -> bytes:
    """Raises Unreadable or OSError."""
    megabytes = max_file_mb if path.lower().endswith(PDF) else min(max_file_mb, _LARGEST_TEXT_MB)
    with folder.open(path) as file:
        if len(content := file.read((megabytes << 20) + 1)) > megabytes << 20:
            raise Unreadable(f"is over {megabytes} MB")
    return content


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def document_of(kind: SourceKind, path: str, content: bytes) -> Document:
    """One that cannot be read says why, and is not tried again until it changes."""
    try:
        return Document(kind, path, path, digest_of(content), passages_of(path, content))
    except Unreadable as error:
        return Document(kind, path, path, digest_of(content), problem=str(error))
