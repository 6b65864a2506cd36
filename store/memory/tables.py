"""The log of versions, and the tables that hold the newest version of all that is not forgotten."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlmodel import Field, SQLModel

from ..tables import json_column


def _project(when_deleted: Any, **more: Any) -> Any:
    return Field(foreign_key="projects.id", ondelete=when_deleted, index=True, **more)


def _entry_id() -> Any:
    return Field(primary_key=True, sa_column_kwargs={"autoincrement": False})


def _terms() -> Any:
    return Field(sa_type=sa.ARRAY(sa.String))  # pyright: ignore[reportArgumentType]


class MemoryVersion(SQLModel, table=True):
    """It refers to runs only by name, so that it outlasts them. Only erasing and redacting change a row."""

    __tablename__ = "memory_versions"  # pyright: ignore[reportAssignmentType]
    __table_args__ = (sa.UniqueConstraint("id", "version"),)

    number: int | None = Field(default=None, primary_key=True)
    id: int  # The number of the entry's first version.
    version: int
    action: str
    actor: str
    actor_run: str | None
    cause: str | None = Field(unique=True)  # Names a change that may be tried twice.
    updated_at: datetime

    kind: str
    state: str
    project: str
    project_id: int | None = _project("SET NULL")
    deleted_with: int | None = _project("CASCADE")  # Set for a memory, which does not outlive its project.
    family: int = Field(index=True)  # The entry that this one is a copy of, or itself.
    session_id: str | None = Field(index=True)
    source_run: str | None
    agent_id: str | None
    path: str | None = None  # Set in a memory store, where each memory is a document.
    content: str
    key_decisions: list[str] | None = json_column()
    fingerprint: str | None
    memory_type: str | None
    origin: str | None
    relevance_score: float
    token_count: int
    times_seen: int
    created_at: datetime
    expires_at: datetime | None
    redacted_at: datetime | None = None
    redacted_by: str | None = None


class AgentMemory(SQLModel, table=True):
    __tablename__ = "agent_memories"  # pyright: ignore[reportAssignmentType]

    id: int = _entry_id()
    project_id: int = _project("CASCADE")
    agent_id: str | None
    memory_type: str
    content: str
    source_session_id: str | None
    relevance_score: float
    token_count: int
    terms: list[str] = _terms()
    created_at: datetime
    updated_at: datetime
    expires_at: datetime | None


class SessionSummary(SQLModel, table=True):
    __tablename__ = "session_summaries"  # pyright: ignore[reportAssignmentType]

    id: int = _entry_id()
    project_id: int | None = _project("SET NULL")
    project_name: str
    session_id: str = Field(unique=True)
    summary: str
    key_decisions: list[str] | None = json_column()
    token_count: int
    created_at: datetime


class AgentLesson(SQLModel, table=True):
    __tablename__ = "agent_lessons"  # pyright: ignore[reportAssignmentType]

    id: int = _entry_id()
    project_id: int | None = _project("SET NULL")
    project_name: str
    agent_id: str | None
    origin: str | None
    content: str
    source_session_id: str | None
    relevance_score: float
    token_count: int
    times_seen: int
    terms: list[str] = _terms()
    created_at: datetime
    updated_at: datetime
    expires_at: datetime | None
