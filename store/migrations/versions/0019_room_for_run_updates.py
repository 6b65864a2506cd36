"""Every append updates its run's row. With room on the page, Postgres reuses the old version's space at once."""

from alembic import op

revision = "0019"
down_revision = "0018"


def upgrade() -> None:
    op.execute("ALTER TABLE build_runs SET (fillfactor = 50)")
