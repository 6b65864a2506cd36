"""What a project knows: collections of sources, which are cut into passages."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, computed_field

from .base import Frozen, Public
from .operators import Label
from .saved import Sent

NOTES = "notes"
PACK = "pack"
MOST_FOLDERS = 100

SourceKind = Literal["note", "file", "upload"]  # A file is kept in step with its folder. An upload is a copy.
SeedStatus = Literal["queued", "reading", "embedding", "completed", "failed", "stopped"]


def _says_something(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty")
    return text.strip()


def _own_collection(name: str) -> str:
    if ":" in name:
        raise ValueError("has a colon, which marks a pack or another project's collection. Those are read-only")
    return name


def _inside_the_workspace(path: str) -> str:
    if path.startswith(("/", "\\", "~")) or path[1:2] == ":" or ".." in path.replace("\\", "/").split("/"):
        raise ValueError("must be a folder inside the workspace, such as 'docs'. '.' is all of it.")
    return path


CollectionName = Annotated[Label, AfterValidator(_says_something)]
KnowledgeFolder = Annotated[CollectionName, AfterValidator(_inside_the_workspace)]
Query = Annotated[str, Field(max_length=1000), AfterValidator(_says_something)]
Title = Annotated[str, Field(max_length=200), AfterValidator(_says_something)]
Content = Annotated[str, Field(max_length=100_000), AfterValidator(_says_something)]
OwnCollection = Annotated[CollectionName, AfterValidator(_own_collection)]


class Passage(Public):
    text: str
    heading: str = ""
    first_line: int | None = None
    last_line: int | None = None
    page: int | None = None


class Hit(Passage):
    collection: str
    source_id: int
    kind: SourceKind
    source: str  # A path, or a note's title.
    updated_at: datetime
    score: float

    @computed_field
    @property
    def citation(self) -> str:
        source = f'Note "{self.source}" of {self.updated_at:%Y-%m-%d}' if self.kind == "note" else self.source
        lines = f"lines {self.first_line}-{self.last_line}"
        if self.first_line == self.last_line:
            lines = f"line {self.first_line}"
        places = [
            self.page and f"page {self.page}",
            self.first_line and self.kind != "note" and lines,
            self.heading and f'under "{self.heading}"',
            ":" in self.collection and f"from {self.collection}",
        ]
        return ", ".join(part for part in (source, *places) if isinstance(part, str) and part)


class Found(Public):
    hits: list[Hit]
    notice: str | None = None  # Why the search saw less than it should.


class Collection(Public):
    id: int
    name: str  # As its reader calls it: `docs`, `OWNER:docs` or `pack:python`.
    is_own: bool
    is_folder: bool
    passages: int
    shared_with: list[str]
    shared_with_all: bool
    revision: int = Field(exclude=True)
    embedded_in: list[str] = Field(exclude=True)  # The spaces in which each of its passages has a vector.
    fingerprint: str | None = Field(exclude=True)


class Source(Public):
    id: int
    collection: str
    kind: SourceKind
    title: str
    passages: int
    problem: str | None  # Why a file has no passages.
    author: str | None
    run_id: str | None
    updated_at: datetime


class Search(Sent):
    query: Query
    limit: int = Field(default=5, ge=1, le=50)
    filters: list[CollectionName] = Field(default_factory=list, max_length=100)
    """Collections, packs, folders or globs. What matches any one is searched."""
    packs: list[CollectionName] = Field(default_factory=list, max_length=100)


class Placed(Sent):
    collection: OwnCollection = NOTES


class NewNote(Placed):
    title: Title
    content: Content


class NewSeed(Sent):
    folders: list[KnowledgeFolder] = Field(default_factory=list, max_length=MOST_FOLDERS)
    """By default, those that were seeded before."""


class Saved(Public):
    source: Source
    notice: str | None


class SeedProgress(Public):
    files: int = 0
    files_done: int = 0
    files_changed: int = 0
    files_removed: int = 0
    passages: int = 0  # That lacked a vector.
    passages_done: int = 0
    problems: list[str] = Field(default_factory=list)


class SeedJob(SeedProgress):
    id: str
    run_id: str | None
    folders: list[str]
    status: SeedStatus
    error: str | None
    created_at: datetime
    updated_at: datetime

    @property
    def is_over(self) -> bool:
        return self.status in ("completed", "failed", "stopped")

    def __str__(self) -> str:
        if self.status == "embedding":
            return f"Embedded {self.passages_done:,} of {self.passages:,} passages."
        if self.status != "completed":
            return f"Read {self.files_done:,} of {self.files:,} files."
        changes = f"{self.files_changed:,} new or changed, {self.files_removed:,} removed"
        return f"Seeded {', '.join(self.folders)}. Files: {self.files:,}, {changes}."


class Seed(Frozen):
    """What the workflow of a seed job is given."""

    job: str
    project: int
    host: str
    folders: list[str]
    run: str | None  # Any run of the project, by which a workspace that has moved is found.


class SeedEnded(Frozen):
    job: str
    error: str | None  # None if it was cancelled.
