"""Deployments and previews."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

_TIME = sa.DateTime(timezone=True)


def _required(kind: type[sa.String | sa.Integer], *names: str) -> list[sa.Column]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _deployment() -> sa.ForeignKey:
    return sa.ForeignKey("deployments.id", ondelete="CASCADE")


def upgrade() -> None:
    op.create_table(
        "deployments",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("name", sa.String, nullable=False, unique=True),
        *_required(sa.String, "host", "status"),
        *_required(sa.Integer, "wishes", "granted", "restarts"),
        *(sa.Column(name, sa.Integer) for name in ("wanted", "port", "version")),
        *(sa.Column(name, sa.String) for name in ("error", "detail")),
    )
    op.create_table(
        "deployment_versions",
        sa.Column("deployment_id", sa.String, _deployment(), primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        *_required(sa.String, "run", "project", "path", "snapshot"),
        sa.Column("files", sa.Integer, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("recipe", sa.JSON),
        sa.Column("was_live", sa.Boolean, nullable=False),
        sa.Column("error", sa.String),
        sa.Column("created_at", _TIME, nullable=False),
    )
    op.create_table(
        "deployment_logs",
        sa.Column("number", sa.BigInteger, primary_key=True),
        sa.Column("deployment_id", sa.String, _deployment(), nullable=False, index=True),
        sa.Column("at", _TIME, nullable=False),
        sa.Column("version", sa.Integer),
        *_required(sa.String, "source", "text"),
    )
    op.create_table(
        "previews",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("run_id", sa.String, sa.ForeignKey("build_runs.id", ondelete="CASCADE"), nullable=False),
        *_required(sa.String, "agent_id", "folder"),
        *_required(sa.Integer, "wishes", "granted"),
        *(sa.Column(name, sa.Integer) for name in ("sandbox_port", "port")),
        sa.UniqueConstraint("run_id", "agent_id"),
    )
