"""Webhook targets and deliveries."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

_TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "webhook_targets",
        sa.Column("id", sa.String, primary_key=True),
        *(sa.Column(name, sa.String, nullable=False) for name in ("origin", "sealed_url", "sealed_secret")),
        sa.Column("events", sa.JSON, nullable=False),
        *(sa.Column(name, sa.String) for name in ("project", "description")),
        sa.Column("created_at", _TIME, nullable=False),
    )
    op.create_table(
        "webhook_deliveries",
        sa.Column("number", sa.BigInteger, primary_key=True),
        sa.Column("id", sa.String, nullable=False, unique=True),
        sa.Column("target_id", sa.String, sa.ForeignKey("webhook_targets.id", ondelete="CASCADE"), nullable=False),
        *(sa.Column(name, sa.String, nullable=False) for name in ("type", "status")),
        sa.Column("run_id", sa.String, sa.ForeignKey("build_runs.id", ondelete="CASCADE"), index=True),
        sa.Column("seq", sa.BigInteger),
        sa.Column("tries", sa.Integer, nullable=False),
        sa.Column("attempts", sa.JSON, nullable=False),
        sa.Column("next_attempt_at", _TIME),
        sa.Column("created_at", _TIME, nullable=False),
    )
    op.create_index("ix_webhook_deliveries_log", "webhook_deliveries", ["target_id", "number"])
    op.create_index(
        "ix_webhook_deliveries_due",
        "webhook_deliveries",
        ["target_id", "next_attempt_at"],
        postgresql_where=sa.text("next_attempt_at IS NOT NULL"),
    )
