"""The resources of the Managed Agents protocol."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0012"
down_revision = "0011"

_TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "managed_resources",
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("id", sa.String, nullable=False, unique=True),
        sa.Column("type", sa.String, nullable=False),
        sa.Column("parent_id", sa.String, sa.ForeignKey("managed_resources.id", ondelete="CASCADE"), index=True),
        sa.Column("body", JSONB, nullable=False),
        *(sa.Column(name, _TIME, nullable=False) for name in ("created_at", "updated_at")),
        sa.Column("archived_at", _TIME),
        sa.Index("ix_managed_resources_type", "type", "number"),
    )
    op.add_column("memory_versions", sa.Column("path", sa.String))
