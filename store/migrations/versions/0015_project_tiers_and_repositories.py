"""A project's workspace tier and its Git repository."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.add_column("projects", sa.Column("workspace_tier", sa.String(20), nullable=False, server_default="Staging"))
    op.add_column("projects", sa.Column("github_repo", sa.String(200)))
