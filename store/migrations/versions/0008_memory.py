"""Memories, summaries, lessons, and the log of their versions."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

_TIME = sa.DateTime(timezone=True)


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _optional(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name in names]


def _project(when_deleted: str, name: str = "project_id", *, nullable: bool = True) -> sa.Column[int]:
    return sa.Column(
        name, sa.ForeignKey("projects.id", ondelete=when_deleted), index=True, nullable=nullable, type_=sa.Integer
    )


def _entry_id() -> sa.Column[int]:
    return sa.Column("id", sa.Integer, primary_key=True, autoincrement=False)


def _note() -> list[sa.Column[Any]]:
    return [
        *_optional(sa.String, "agent_id"),
        *_required(sa.String, "content"),
        *_required(sa.Float, "relevance_score"),
        *_required(sa.Integer, "token_count"),
        *_required(_TIME, "created_at", "updated_at"),
        *_optional(_TIME, "expires_at"),
    ]


def upgrade() -> None:
    op.create_table(
        "memory_versions",
        sa.Column("number", sa.Integer, primary_key=True),
        *_required(sa.Integer, "id", "version", "times_seen"),
        *_required(sa.String, "action", "actor", "kind", "state", "project"),
        *_optional(sa.String, "actor_run", "source_run", "fingerprint", "memory_type", "origin"),
        sa.Column("cause", sa.String, unique=True),
        _project("SET NULL"),
        _project("CASCADE", "deleted_with"),
        sa.Column("family", sa.Integer, nullable=False, index=True),
        sa.Column("session_id", sa.String, index=True),
        sa.Column("key_decisions", sa.JSON),
        *_note(),
        sa.UniqueConstraint("id", "version"),
    )
    op.create_table(
        "agent_memories",
        _entry_id(),
        _project("CASCADE", nullable=False),
        *_required(sa.String, "memory_type"),
        *_optional(sa.String, "source_session_id"),
        *_required(sa.ARRAY(sa.String), "terms"),
        *_note(),
    )
    op.create_table(
        "session_summaries",
        _entry_id(),
        _project("SET NULL"),
        *_required(sa.String, "project_name", "summary"),
        sa.Column("session_id", sa.String, nullable=False, unique=True),
        sa.Column("key_decisions", sa.JSON),
        *_required(sa.Integer, "token_count"),
        *_required(_TIME, "created_at"),
    )
    op.create_table(
        "agent_lessons",
        _entry_id(),
        _project("SET NULL"),
        *_required(sa.String, "project_name"),
        *_optional(sa.String, "origin", "source_session_id"),
        *_required(sa.Integer, "times_seen"),
        *_required(sa.ARRAY(sa.String), "terms"),
        *_note(),
    )
