"""Credentials for one MCP server, and memories whose versions are redacted one by one."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.add_column("credentials", sa.Column("mcp_url", sa.String))
    op.add_column("memory_versions", sa.Column("redacted_at", sa.DateTime(timezone=True)))
    op.add_column("memory_versions", sa.Column("redacted_by", sa.String))
