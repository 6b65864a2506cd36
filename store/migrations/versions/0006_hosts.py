"""Hosts, projects that moved between them, the epoch that fences a lost one off, and the bucket's blobs."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

_TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.add_column("build_runs", sa.Column("epoch", sa.Integer, nullable=False, server_default="0"))
    op.create_table(
        "hosts",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("shares_blobs", sa.Boolean, nullable=False),
        sa.Column("lost_after_seconds", sa.Integer, nullable=False),
        sa.Column("silent_seconds", sa.Float, nullable=False),
        sa.Column("counted_at", _TIME, nullable=False),
    )
    op.create_table(
        "moves",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column(
            "project_id", sa.Integer, sa.ForeignKey("projects.id", ondelete="CASCADE"), nullable=False, index=True
        ),
        sa.Column("from_host", sa.String, nullable=False),
        sa.Column("from_path", sa.String, nullable=False),
        sa.Column("has_arrived", sa.Boolean, nullable=False),
    )
    op.create_table(
        "kept_files",
        sa.Column("project_id", sa.Integer, sa.ForeignKey("projects.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("snapshot", sa.String, nullable=False),
        sa.Column("recorded_at", _TIME, nullable=False),
    )
    op.create_table(
        "leftovers",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("host", sa.String, nullable=False, index=True),
        sa.Column("what", sa.String, nullable=False),
    )
    op.create_table(
        "bucket_blobs",
        sa.Column("key", sa.String, primary_key=True),
        sa.Column("digest", sa.String, unique=True),
        sa.Column("is_stored", sa.Boolean, nullable=False),
        sa.Column("unused_since", _TIME),
    )
