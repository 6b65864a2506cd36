"""The data model: what projects and settings lacked of it, and its views."""

from pathlib import Path

import sqlalchemy as sa
from alembic import op

revision = "0018"
down_revision = "0017"

_CONFIGS = ("docker", "knowledge", "github", "gemini")


def upgrade() -> None:
    op.add_column("build_runs", sa.Column("number", sa.BigInteger, sa.Identity(), nullable=False))
    op.add_column("projects", sa.Column("status", sa.String(50), nullable=False, server_default="active"))
    op.add_column(
        "projects", sa.Column("updated_at", sa.DateTime(timezone=True), nullable=False, server_default=sa.func.now())
    )
    for name in ("mass_topology", "team_composition", *(f"{of}_config" for of in _CONFIGS)):
        op.add_column("projects", sa.Column(name, sa.JSON))
    op.add_column("SystemSettings", sa.Column("Description", sa.String))
    op.add_column("SystemSettings", sa.Column("Group", sa.String, nullable=False, server_default="General"))
    op.rename_table("roles", "saved_roles")
    for statement in Path(__file__).with_name("data_model.sql").read_text().split(";\n\n"):
        op.get_bind().exec_driver_sql(statement)
