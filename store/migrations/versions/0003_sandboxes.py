"""Vaults, roles, agent versions and container snapshots."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_TIME = sa.DateTime(timezone=True)


def _required(kind: type[sa.types.TypeEngine] | sa.types.TypeEngine, *names: str) -> list[sa.Column]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def upgrade() -> None:
    op.create_table(
        "credentials",
        *(sa.Column(name, sa.String, primary_key=True) for name in ("vault", "name")),
        *_required(sa.String, "header", "template", "sealed_secret"),
        *_required(sa.JSON, "hosts"),
        sa.Column("variable", sa.String),
    )
    op.create_table(
        "role_bindings",
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("project", sa.String),
        *_required(sa.JSON, "agents", "denied_tools", "vaults"),
        sa.Column("allowed_tools", sa.JSON),
    )
    op.create_table(
        "agents",
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("version", sa.Integer, primary_key=True),
        *_required(sa.String, "digest"),
        *_required(_TIME, "created_at"),
        *_required(sa.JSON, "definition"),
        sa.UniqueConstraint("name", "digest", name="uq_agents_digest"),
    )
    op.create_table(
        "container_snapshots",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column(
            "project_id", sa.Integer, sa.ForeignKey("projects.id", ondelete="CASCADE"), nullable=False, index=True
        ),
        *_required(sa.String, "name", "backend", "base_image"),
        *_required(sa.BigInteger, "size"),
        *_required(_TIME, "created_at"),
        *(sa.Column(name, _TIME) for name in ("restored_at", "deleted_at")),
    )
