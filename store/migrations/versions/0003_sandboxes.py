"""Vaults, roles, agent versions, container snapshots, the command log and published ports."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_TIME = sa.DateTime(timezone=True)

# Postgres cannot take any field out of a JSON document that holds a NUL anywhere.
_READABLE = r"""
WITH readable AS NOT MATERIALIZED (
    SELECT run_id, seq, position, type, processed_at,
        regexp_replace(body::text, '(?<!\\)((?:\\\\)*)\\u0000', '\1\\ufffd', 'g')::json AS body
    FROM events
)
"""
_COMMANDS = f"""
CREATE VIEW container_command_logs AS {_READABLE}
SELECT hashtextextended(ran.run_id, ran.seq) & (2 ^ 53 - 1)::bigint AS id,
    ran.body ->> 'container_id' AS container_id,
    ran.body ->> 'sandbox' AS container_name,
    run.project_id,
    left(ran.body ->> 'command', 500) AS command,
    nullif(substr(ran.body ->> 'command', 501), '') AS arguments,
    coalesce(result.body #>> '{{content,0,text}}', ran.body ->> 'output') AS std_out,
    NULL::text AS std_err,
    (ran.body ->> 'exit_code')::bigint AS exit_code,
    ran.body ->> 'agent' AS agent_name,
    (ran.body ->> 'duration_ms')::double precision AS execution_time_ms,
    ran.body ->> 'working_directory' AS working_directory,
    ran.processed_at AS timestamp,
    ran.run_id AS build_run_id,
    ran.seq
FROM readable ran
JOIN build_runs run ON run.id = ran.run_id
LEFT JOIN readable result
    ON (result.run_id, result.position) = (ran.run_id, ran.position) AND result.type = 'agent.tool_result'
WHERE ran.type IN ('sandbox.command_ran', 'sandbox.init_command', 'step.check_ran')
"""
_PORTS = f"""
CREATE VIEW port_allocations AS {_READABLE}
SELECT hashtextextended(e.run_id, e.seq) & (2 ^ 53 - 1)::bigint AS id,
    run.project_id,
    e.body ->> 'sandbox' AS container_name,
    (e.body ->> 'container_port')::int AS container_port,
    (e.body ->> 'host_port')::int AS host_port,
    e.body ->> 'label' AS label,
    e.processed_at AS allocated_at,
    run.finished_at AS released_at,
    e.run_id AS build_run_id
FROM readable e JOIN build_runs run ON run.id = e.run_id
WHERE e.type = 'sandbox.port_published'
"""


def _required(kind: type[sa.types.TypeEngine] | sa.types.TypeEngine, *names: str) -> list[sa.Column]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def upgrade() -> None:
    op.create_table(
        "credentials",
        *(sa.Column(name, sa.String, primary_key=True) for name in ("vault", "name")),
        *_required(sa.String, "header", "template", "sealed_secret"),
        *_required(sa.JSON, "hosts"),
        sa.Column("variable", sa.String),
    )
    op.create_table(
        "role_bindings",
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("project", sa.String),
        *_required(sa.JSON, "agents", "denied_tools", "vaults"),
        sa.Column("allowed_tools", sa.JSON),
    )
    op.create_table(
        "agents",
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("version", sa.Integer, primary_key=True),
        *_required(sa.String, "digest"),
        *_required(_TIME, "created_at"),
        *_required(sa.JSON, "definition"),
        sa.UniqueConstraint("name", "digest", name="uq_agents_digest"),
    )
    op.create_table(
        "container_snapshots",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column(
            "project_id", sa.Integer, sa.ForeignKey("projects.id", ondelete="CASCADE"), nullable=False, index=True
        ),
        *_required(sa.String, "name", "backend", "base_image"),
        *_required(sa.BigInteger, "size"),
        *_required(_TIME, "created_at"),
        *(sa.Column(name, _TIME) for name in ("restored_at", "deleted_at")),
    )
    for view in (_COMMANDS, _PORTS):
        op.get_bind().exec_driver_sql(view)
