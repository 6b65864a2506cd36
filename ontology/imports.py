"""Where an imported run came from, and what its import found."""

from datetime import UTC, datetime
from typing import Literal

from pydantic import Field

from .base import Public
from .errors import BadInput
from .runs import RunUsage

SourceFormat = Literal["pi", "claude"]

SOURCE_NAMES: dict[SourceFormat, str] = {"pi": "Pi", "claude": "Claude Code"}
MAIN_THREAD = "1.1"  # Holds the transcript's active branch.
IMPORTED = "imported"  # The slot of another runtime's agents and requests.
# Goes on from an imported run. It owes no files, since the next message of a conversation may be only a question.
DEFAULT_TEAM = {
    "id": "continuation",
    "team": {
        "recipe": "single",
        "config": {"temperature": 0.2, "max_tokens": 8192, "context_window": 65536},
        "nodes": [{"id": "builder", "role_id": "builder"}],
    },
}


class Source(Public):
    format: SourceFormat
    session_id: str
    version: str | None  # Of the format for Pi, and of the program for Claude Code.
    path: str
    cwd: str | None
    imported_at: datetime = Field(default_factory=lambda: datetime.now(UTC))


class Unreadable(Public):
    file: str
    line: int
    reason: str


class Extent(Public):
    """How much of a file was read. It tells a file that has only grown from one that was changed."""

    entries: int
    digest: str


class ImportCounts(Public):
    user_messages: int = 0
    injected_messages: int = 0
    replies: int = 0
    tool_calls: int = 0
    calls_without_result: int = 0
    compactions: int = 0
    branches: int = 0
    subagents: int = 0
    kept_entries: int = 0


class ImportReport(Public):
    id: str
    outcome: Literal["imported", "updated", "unchanged"]
    source: Source
    counts: ImportCounts
    usage: RunUsage
    unreadable: list[Unreadable]
    warnings: list[str]


def only_a_transcript(run: str, lacks: str) -> BadInput:
    return BadInput(
        f"Run {run} is an imported transcript, so it has no {lacks}. `longshift follow-up` goes on from it."
    )
