"""Which project a version came from, and what it left out."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    project = sa.ForeignKey("projects.id", ondelete="SET NULL")
    op.add_column("deployment_versions", sa.Column("project_id", sa.Integer, project))
    op.add_column("deployment_versions", sa.Column("left_out", sa.JSON, nullable=False, server_default="[]"))
