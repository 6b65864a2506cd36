"""Knowledge: collections, sources, passages and seed jobs. None of it needs pgvector."""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import ARRAY, TSVECTOR

revision = "0009"
down_revision = "0008"

_TIME = sa.DateTime(timezone=True)


def _owner(name: str, kind: Any, table: str, **options: Any) -> sa.Column:
    return sa.Column(name, kind, sa.ForeignKey(f"{table}.id", ondelete="CASCADE"), **options)


def upgrade() -> None:
    op.create_table(
        "knowledge_collections",
        sa.Column("id", sa.Integer, primary_key=True),
        _owner("project_id", sa.Integer, "projects"),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("is_folder", sa.Boolean, nullable=False),
        sa.Column("passages", sa.Integer, nullable=False),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.Column("embedded_in", ARRAY(sa.String), nullable=False),
        sa.Column("fingerprint", sa.String),
        sa.UniqueConstraint("project_id", "name"),
        sa.Index("ix_knowledge_packs", "name", unique=True, postgresql_where=sa.text("project_id IS NULL")),
    )
    op.create_table(
        "knowledge_shares",
        sa.Column("id", sa.Integer, primary_key=True),
        _owner("collection_id", sa.Integer, "knowledge_collections", nullable=False, index=True),
        _owner("project_id", sa.Integer, "projects", index=True),
    )
    op.create_table(
        "knowledge_sources",
        sa.Column("id", sa.Integer, primary_key=True),
        _owner("collection_id", sa.Integer, "knowledge_collections", nullable=False),
        *(sa.Column(name, sa.String, nullable=False) for name in ("kind", "key", "title", "digest")),
        sa.Column("passages", sa.Integer, nullable=False),
        *(sa.Column(name, sa.String) for name in ("problem", "author", "run_id")),
        sa.Column("updated_at", _TIME, nullable=False),
        sa.UniqueConstraint("collection_id", "kind", "key"),
    )
    op.create_table(
        "knowledge_chunks",
        sa.Column("id", sa.BigInteger, primary_key=True),
        _owner("source_id", sa.Integer, "knowledge_sources", nullable=False),
        *(sa.Column(name, sa.Integer, nullable=False) for name in ("collection_id", "position")),
        *(sa.Column(name, sa.Integer) for name in ("first_line", "last_line", "page")),
        sa.Column("words", TSVECTOR, nullable=False),
        *(sa.Column(name, sa.String, nullable=False) for name in ("heading", "text")),
        sa.UniqueConstraint("source_id", "position"),
        sa.Index("ix_knowledge_chunks_collection", "collection_id", "id"),
    )
    # A search ranks thousands of rows, which it should not have to decompress, and reads all of the pending list.
    op.execute("ALTER TABLE knowledge_chunks SET (toast_tuple_target = 8160)")
    op.execute(
        "CREATE INDEX ix_knowledge_chunks_words ON knowledge_chunks USING gin (words) "
        "WITH (gin_pending_list_limit = 512)"
    )
    op.create_table(
        "knowledge_words",
        _owner("collection_id", sa.Integer, "knowledge_collections", primary_key=True),
        sa.Column("word", sa.String, primary_key=True),
        sa.Column("passages", sa.Integer, nullable=False),
    )
    op.create_table(
        "knowledge_seed_jobs",
        sa.Column("id", sa.String, primary_key=True),
        _owner("project_id", sa.Integer, "projects", nullable=False, index=True),
        _owner("run_id", sa.String, "build_runs", index=True),
        sa.Column("folders", ARRAY(sa.String), nullable=False),
        sa.Column("status", sa.String, nullable=False),
        sa.Column("progress", sa.JSON, nullable=False),
        sa.Column("error", sa.String),
        *(sa.Column(name, _TIME, nullable=False) for name in ("created_at", "updated_at")),
    )
