"""Why a run has no lease yet."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.add_column("build_runs", sa.Column("waiting_for", sa.String))
