"""Questions, finishing passes, lineage and recordings."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    for name in ("recording", "lineage"):
        op.add_column("build_runs", sa.Column(name, sa.JSON))
    for name, kind in (("finishing_phase", sa.Integer), ("steers", sa.Integer), ("lost_requests", sa.BigInteger)):
        op.add_column("build_runs", sa.Column(name, kind, nullable=False, server_default="0"))
    op.create_table(
        "questions",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("run_id", sa.String, sa.ForeignKey("build_runs.id", ondelete="CASCADE"), nullable=False, index=True),
        *(sa.Column(name, sa.String, nullable=False) for name in ("kind", "text", "workflow_id")),
        *(sa.Column(name, sa.String) for name in ("thread_id", "agent_id", "default_answer", "answer")),
        sa.Column("asked_at", _TIME, nullable=False),
        sa.Column("deadline", _TIME),
        sa.Column("closed_at", _TIME, index=True),
    )
    op.create_table(
        "finishing_gates",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column(
            "project_id", sa.Integer, sa.ForeignKey("projects.id", ondelete="CASCADE"), nullable=False, unique=True
        ),
        sa.Column("status", sa.String, nullable=False, index=True),
        *(sa.Column(f"{name}_run_guid", sa.String) for name in ("source", "phase1", "phase2")),
        sa.Column("phase1_started_at", _TIME, nullable=False),
        *(sa.Column(name, _TIME) for name in ("brief_written_at", "answered_at", "phase2_done_at")),
        *(sa.Column(name, sa.String) for name in ("note", "execution", "sealed_slot", "sandbox_choice")),
        sa.Column("source_template", sa.JSON),
    )
