"""Saved teams, roles, prompts and settings; API tokens, idempotency keys and traces."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_TIME = sa.DateTime(timezone=True)


def _required(kind: type[sa.types.TypeEngine] | sa.types.TypeEngine, *names: str) -> list[sa.Column]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def upgrade() -> None:
    for name in ("description", "team_id"):
        op.add_column("projects", sa.Column(name, sa.String))
    op.create_table(
        "team_config_versions",
        sa.Column("team_id", sa.String, primary_key=True),
        sa.Column("version", sa.Integer, primary_key=True),
        *_required(sa.JSON, "template"),
        *_required(sa.String, "author"),
        *_required(_TIME, "created_at"),
        sa.Column("note", sa.String),
    )
    op.create_table(
        "prompts",
        sa.Column("id", sa.Integer, primary_key=True),
        *_required(sa.String, "name", "description", "content"),
        *_required(_TIME, "updated_at"),
    )
    op.create_table(
        "roles",
        sa.Column("name", sa.String, primary_key=True),
        *_required(sa.JSON, "definition"),
        sa.Column("prompt_id", sa.Integer, sa.ForeignKey("prompts.id")),
    )
    op.create_table("SystemSettings", sa.Column("Key", sa.String, primary_key=True), *_required(sa.String, "Value"))
    op.create_table(
        "api_tokens",
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("digest", sa.String, nullable=False, unique=True),
        *_required(sa.Boolean, "read_only", "is_code", "is_session"),
        sa.Column("projects", sa.JSON),
        sa.Column("expires_at", _TIME),
    )
    op.create_table(
        "idempotency_records",
        *(sa.Column(name, sa.String, primary_key=True) for name in ("caller", "key")),
        *_required(sa.String, "request_digest", "run_id"),
        *_required(sa.Boolean, "is_started"),
        sa.Column("created_at", _TIME, nullable=False, index=True),
    )
    op.create_table(
        "traces",
        sa.Column("run_id", sa.String, sa.ForeignKey("build_runs.id", ondelete="CASCADE"), primary_key=True),
        *_required(sa.String, "seed"),
        *(sa.Column(name, sa.String) for name in ("parent", "sealed_slot")),
        *_required(sa.BigInteger, "exported_seq"),
        *_required(sa.Boolean, "finished"),
    )
    op.create_index("ix_traces_open", "traces", ["run_id"], postgresql_where=sa.text("NOT finished"))
