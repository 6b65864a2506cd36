"""What a project remembers between runs: memories, summaries of conversations, and lessons."""

import hashlib
import re
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, AwareDatetime, Field

from .base import Public
from .operators import Label
from .saved import Sent

ENGINE, AGENT, MODEL, PERSON = "engine", "agent:", "model:", "person:"  # How an actor's name begins.
LONGEST_NOTE, LONGEST_SUMMARY = 2000, 8000
LONGEST_DECISION, MOST_DECISIONS = 500, 20

Kind = Literal["memory", "summary", "lesson"]
MemoryType = Literal["working", "long_term"]
State = Literal["active", "forgotten", "erased"]
Action = Literal["created", "copied", "revised", "confirmed", "expired", "forgotten", "restored", "erased"]


def _storable(text: str) -> str:
    if not text.strip() or re.search("[\x00\ud800-\udfff]", text):
        raise ValueError("must be text, and not empty")
    return text.strip()


def _within_reason(moment: datetime) -> datetime:
    if not 1970 < moment.year < 3000:
        raise ValueError("must be between the years 1971 and 2999")
    return moment


Note = Annotated[str, Field(max_length=LONGEST_NOTE), AfterValidator(_storable)]
Decision = Annotated[str, Field(max_length=LONGEST_DECISION), AfterValidator(_storable)]
Relevance = Annotated[float, Field(ge=0, le=1)]
Days = Annotated[float, Field(gt=0, le=36_500)]
Expiry = Annotated[AwareDatetime, AfterValidator(_within_reason)]


def in_days(days: float) -> datetime:
    return datetime.now(UTC) + timedelta(days=days)


def fingerprint(text: str) -> str:
    """The same for texts that differ only in case, spacing, courtesy or the punctuation around words."""
    words = (word.strip(".,;:!'\"") for word in text.casefold().split())
    return hashlib.sha256(" ".join(word for word in words if word not in ("", "please")).encode()).hexdigest()[:32]


class Entry(Public):
    """A memory, a summary or a lesson, as one of its versions left it."""

    id: int
    kind: Kind
    state: State
    project: str
    project_id: int | None  # None once the project is deleted.
    agent_id: str | None  # None if it is for every agent.
    content: str
    key_decisions: list[str] | None
    memory_type: MemoryType | None
    origin: Literal["gate", "steer"] | None  # What a lesson was drawn from.
    relevance_score: float
    token_count: int
    times_seen: int
    source_run: str | None
    created_at: datetime
    expires_at: datetime | None

    version: int
    action: Action
    actor: str
    actor_run: str | None
    updated_at: datetime

    @property
    def has_expired(self) -> bool:
        return bool(self.expires_at and self.expires_at <= datetime.now(UTC))


class NewEntry(Sent):
    project: Label
    content: Note
    kind: Literal["memory", "lesson"] = "memory"
    agent_id: Label | None = None
    memory_type: MemoryType | None = None
    """long_term, unless it is given. A working memory with no expiry lasts a day."""
    relevance_score: Relevance = 1
    expires_at: Expiry | None = None


class Revision(Sent):
    """Only what is sent changes. Null clears `agentId` and `expiresAt`."""

    content: Annotated[str, Field(max_length=LONGEST_SUMMARY), AfterValidator(_storable)] | None = None
    key_decisions: Annotated[list[Decision], Field(max_length=MOST_DECISIONS)] | None = None
    agent_id: Label | None = None
    memory_type: MemoryType | None = None
    relevance_score: Relevance | None = None
    expires_at: Expiry | None = None
    base_version: int | None = None
    """The version that was edited. If there is a newer one, nothing is saved."""

    def changes(self) -> dict[str, Any]:
        sent = {name: getattr(self, name) for name in self.model_fields_set - {"base_version"}}
        return {name: value for name, value in sent.items() if value is not None or name in ("agent_id", "expires_at")}


class Erasure(Public):
    """Where the text can still be read."""

    id: int
    runs: list[str]  # Their logs hold what was said, and what their agents were told.
    copies: list[int]
