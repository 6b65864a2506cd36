"""The tables of knowledge. Those of vectors are made on first use, by `vectors.py`."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY, TSVECTOR
from sqlmodel import Field, SQLModel

from ..tables import json_column


def _typed(kind: Any, **options: Any) -> Any:
    return Field(sa_type=kind, **options)


class KnowledgeCollection(SQLModel, table=True):
    """A pack has no project. Whatever changes a collection's sources locks this row first."""

    __tablename__ = "knowledge_collections"  # pyright: ignore[reportAssignmentType]
    __table_args__ = (
        sa.UniqueConstraint("project_id", "name"),
        sa.Index("ix_knowledge_packs", "name", unique=True, postgresql_where=sa.text("project_id IS NULL")),
    )

    id: int | None = Field(default=None, primary_key=True)
    project_id: int | None = Field(foreign_key="projects.id", ondelete="CASCADE")
    name: str
    is_folder: bool
    passages: int
    revision: int
    embedded_in: list[str] = _typed(ARRAY(sa.String))
    fingerprint: str | None  # Of a pack's files, as they were last read.


class KnowledgeShare(SQLModel, table=True):
    __tablename__ = "knowledge_shares"  # pyright: ignore[reportAssignmentType]

    id: int | None = Field(default=None, primary_key=True)
    collection_id: int = Field(foreign_key="knowledge_collections.id", ondelete="CASCADE", index=True)
    project_id: int | None = Field(foreign_key="projects.id", ondelete="CASCADE", index=True)  # None is all.


class KnowledgeSource(SQLModel, table=True):
    __tablename__ = "knowledge_sources"  # pyright: ignore[reportAssignmentType]
    __table_args__ = (sa.UniqueConstraint("collection_id", "kind", "key"),)

    id: int | None = Field(default=None, primary_key=True)
    collection_id: int = Field(foreign_key="knowledge_collections.id", ondelete="CASCADE")
    kind: str
    key: str  # A file's path, or a note's digest.
    title: str
    digest: str
    passages: int
    problem: str | None
    author: str | None
    run_id: str | None  # No reference: a note outlives the run that wrote it.
    updated_at: datetime


class KnowledgeChunk(SQLModel, table=True):
    __tablename__ = "knowledge_chunks"  # pyright: ignore[reportAssignmentType]
    __table_args__ = (
        sa.UniqueConstraint("source_id", "position"),
        sa.Index("ix_knowledge_chunks_collection", "collection_id", "id"),
        sa.Index("ix_knowledge_chunks_words", "words", postgresql_using="gin"),
    )

    id: int | None = _typed(sa.BigInteger, default=None, primary_key=True)
    source_id: int = Field(foreign_key="knowledge_sources.id", ondelete="CASCADE")
    collection_id: int
    position: int
    first_line: int | None
    last_line: int | None
    page: int | None
    words: str = _typed(TSVECTOR)
    heading: str
    text: str


class KnowledgeWord(SQLModel, table=True):
    """How many passages have a word. Postgres's own ranking does not know which words are rare."""

    __tablename__ = "knowledge_words"  # pyright: ignore[reportAssignmentType]

    collection_id: int = Field(foreign_key="knowledge_collections.id", ondelete="CASCADE", primary_key=True)
    word: str = Field(primary_key=True)
    passages: int


class KnowledgeSeedJob(SQLModel, table=True):
    __tablename__ = "knowledge_seed_jobs"  # pyright: ignore[reportAssignmentType]

    id: str = Field(primary_key=True)
    project_id: int = Field(foreign_key="projects.id", ondelete="CASCADE", index=True)
    run_id: str | None = Field(foreign_key="build_runs.id", ondelete="CASCADE", index=True)
    folders: list[str] = _typed(ARRAY(sa.String))
    status: str
    progress: dict[str, Any] = json_column(required=True)
    error: str | None
    created_at: datetime
    updated_at: datetime
