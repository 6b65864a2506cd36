"""Schedules."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

_TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "schedules",
        sa.Column("name", sa.String, primary_key=True),
        *(sa.Column(name, sa.String, nullable=False) for name in ("cron", "time_zone", "overlap")),
        sa.Column("catch_up_minutes", sa.Integer, nullable=False),
        sa.Column("request", sa.JSON, nullable=False),
        *(sa.Column(name, sa.String) for name in ("sealed_slot", "sandbox_choice")),
        sa.Column("is_held", sa.Boolean, nullable=False),
        sa.Column("released_at", _TIME),
        sa.Column("created_at", _TIME, nullable=False),
    )
