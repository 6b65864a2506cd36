"""Questions, finishing passes, lineage, recordings and the tool audit."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_TIME = sa.DateTime(timezone=True)

# Postgres cannot take any field out of a JSON document that holds a NUL anywhere.
_AUDIT = r"""
CREATE VIEW "ToolSecurityAuditEntries" AS
WITH readable AS NOT MATERIALIZED (
    SELECT run_id, seq, position, thread_id, type, processed_at,
        regexp_replace(body::text, '(?<!\\)((?:\\\\)*)\\u0000', '\1\\ufffd', 'g')::json AS body
    FROM events
)
SELECT hashtextextended(result.run_id, result.seq) & (2 ^ 53 - 1)::bigint AS "Id",
    result.processed_at AS "Timestamp",
    run.project_id AS "ProjectId",
    run.template_id AS "TeamName",
    thread.body #>> '{agent,id}' AS "AgentId",
    thread.body #>> '{agent,name}' AS "AgentName",
    made.body ->> 'name' AS "ToolName",
    result.body ->> 'security_level' AS "SecurityLevel",
    coalesce(made.body ->> 'raw_input', made.body ->> 'input') AS "ArgsJson",
    left(result.body #>> '{content,0,text}', 500) AS "ResultSummary",
    CASE WHEN result.body ->> 'security_level' <> 'Standard' THEN result.body #>> '{content,0,text}' END
        AS "ResultFull",
    decided.body ->> 'approved_by' AS "ApprovedBy",
    coalesce((decided.body ->> 'allowed')::boolean, true) AS "Allowed",
    (result.body ->> 'duration_ms')::bigint AS "ExecutionTimeMs",
    result.run_id AS "BuildRunId",
    result.seq AS "Seq"
FROM readable result
JOIN build_runs run ON run.id = result.run_id
JOIN readable thread ON thread.run_id = result.run_id AND thread.position = result.thread_id || '/begin'
    AND thread.type = 'subagent.started'
JOIN readable made ON made.run_id = result.run_id AND made.type = 'agent.tool_use'
    AND made.position = result.thread_id || '/r' || ltrim(substring(result.position FROM '/c(\d+)\d{3}$'), '0')
    AND result.position = made.thread_id || '/' || (made.body ->> 'tool_use_id')
LEFT JOIN readable decided ON decided.run_id = result.run_id AND decided.position = result.position || '/permission'
WHERE result.type = 'agent.tool_result'
"""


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
    op.get_bind().exec_driver_sql(_AUDIT)
