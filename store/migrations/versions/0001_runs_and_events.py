"""Projects, runs, steps and the event log."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_TIME = sa.DateTime(timezone=True)
_COUNTERS = (
    "last_seq",
    "plan_seq",
    "input_tokens",
    "output_tokens",
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
    "requests",
    "estimated_requests",
)


def _run_id() -> sa.Column[str]:
    return sa.Column("run_id", sa.String, sa.ForeignKey("build_runs.id", ondelete="CASCADE"), primary_key=True)


def upgrade() -> None:
    op.create_table(
        "projects",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", sa.String(100), nullable=False, unique=True),
        sa.Column("host", sa.String, nullable=False),
        sa.Column("local_path", sa.String, nullable=False),
        sa.Column("managed", sa.Boolean, nullable=False),
        sa.Column("created_at", _TIME, nullable=False),
    )
    op.create_table(
        "build_runs",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("title", sa.String, nullable=False),
        sa.Column("source_agent", sa.String, nullable=False),
        sa.Column("created_at", _TIME, nullable=False, index=True),
        sa.Column("sealed_slot", sa.String),
        sa.Column("sandbox_choice", sa.String),
        sa.Column("execution", sa.String),
        sa.Column("project_id", sa.Integer, sa.ForeignKey("projects.id"), index=True),
        sa.Column("queue_number", sa.Integer),
        sa.Column("template_id", sa.String),
        sa.Column("template", sa.JSON),
        sa.Column("agents", sa.JSON),
        sa.Column("options", sa.JSON),
        sa.Column("plan", sa.JSON),
        sa.Column("outcome_score", sa.Float),
        sa.Column("status", sa.String, nullable=False),
        sa.Column("sandbox", sa.String),
        sa.Column("current_step", sa.Integer, nullable=False),
        sa.Column("total_steps", sa.Integer, nullable=False),
        sa.Column("result", sa.String),
        sa.Column("error", sa.String),
        sa.Column("review_notes", sa.String),
        sa.Column("files", sa.JSON),
        sa.Column("finished_at", _TIME),
        sa.Column("cost_usd", sa.Float, nullable=False),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in _COUNTERS),
        sa.Index("ix_build_runs_open", "queue_number", postgresql_where=sa.text("finished_at IS NULL")),
    )
    op.create_table(
        "build_steps",
        _run_id(),
        sa.Column("thread_id", sa.String, primary_key=True),
        sa.Column("seq", sa.BigInteger, nullable=False),
        sa.Column("agent_id", sa.String, nullable=False),
        sa.Column("kind", sa.String, nullable=False),
        sa.Column("parent_thread_id", sa.String),
        sa.Column("attempt", sa.Integer, nullable=False),
        sa.Column("plan_step_number", sa.Integer),
        sa.Column("status", sa.String, nullable=False),
        sa.Column("verification_status", sa.String),
        sa.Column("absence", sa.String, nullable=False),
        sa.Column("result", sa.String),
        sa.Column("error", sa.String),
        sa.Column("started_at", _TIME, nullable=False),
        sa.Column("finished_at", _TIME),
    )
    op.create_table(
        "events",
        _run_id(),
        sa.Column("seq", sa.BigInteger, primary_key=True),
        sa.Column("position", sa.String, nullable=False),
        sa.Column("part", sa.Integer, nullable=False),
        sa.Column("thread_id", sa.String),
        sa.Column("type", sa.String, nullable=False),
        sa.Column("subject", sa.String),
        sa.Column("schema_version", sa.SmallInteger, nullable=False),
        sa.Column("processed_at", _TIME, nullable=False),
        sa.Column("body", sa.JSON, nullable=False),
        sa.UniqueConstraint("run_id", "position", "part", name="uq_events_position"),
        sa.Index("ix_events_thread", "run_id", "thread_id", "seq"),
        sa.Index("ix_events_subject", "run_id", "subject", "seq", postgresql_where=sa.text("subject IS NOT NULL")),
    )
    op.execute(
        """
        CREATE FUNCTION refuse_event_change() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN
            -- Deleting a whole run reaches its events through the foreign key's own trigger.
            IF TG_OP = 'DELETE' AND pg_trigger_depth() > 1 THEN RETURN NULL; END IF;
            RAISE EXCEPTION 'the event log is append-only';
        END $$
        """
    )
    op.execute("CREATE TRIGGER append_only BEFORE UPDATE OR DELETE ON events EXECUTE FUNCTION refuse_event_change()")
