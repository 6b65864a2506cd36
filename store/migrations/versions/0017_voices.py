"""Designed voices."""

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    op.create_table(
        "voices",
        *(sa.Column(name, sa.String, primary_key=True) for name in ("template_id", "name")),
        *(sa.Column(name, sa.String, nullable=False) for name in ("description", "method")),
        sa.Column("base", sa.String),
        sa.Column("sample", sa.LargeBinary),
        sa.Column("sample_text", sa.String),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
    )
