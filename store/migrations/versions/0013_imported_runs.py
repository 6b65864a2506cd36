"""Where an imported run came from."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.add_column("build_runs", sa.Column("imported", sa.JSON))
