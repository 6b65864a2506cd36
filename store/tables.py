"""The tables. `migrations/` creates them, and a test holds the two together."""

import shlex
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from sqlmodel import Field, SQLModel

from ..ontology.errors import BadInput, Conflict
from ..ontology.operators import FinishingStatus
from ..ontology.projects import PRODUCTION, STAGING
from ..ontology.runs import Absence, RunStatus, StepStatus

OPEN_RUN = "finished_at IS NULL"


def now() -> datetime:
    return datetime.now(UTC)


def _counter() -> Any:
    return Field(default=0, sa_type=sa.BigInteger)


def json_column(*, required: bool = False) -> Any:
    # Not jsonb, which refuses NUL and reorders keys.
    return Field(default=None, sa_type=sa.JSON(none_as_null=True), nullable=not required)  # pyright: ignore


class Project(SQLModel, table=True):
    """A name for a workspace, which lives on one host. Until its first run, `host` and `local_path` are empty."""

    __tablename__ = "projects"  # pyright: ignore[reportAssignmentType]

    id: int | None = Field(default=None, primary_key=True)
    name: str = Field(max_length=100, unique=True)
    host: str
    local_path: str
    managed: bool  # False for a user's own folder, which is never deleted.
    description: str | None = None
    team_id: str | None = None  # For runs that name no template.
    workspace_tier: str = Field(default=STAGING, max_length=20)
    github_repo: str | None = Field(default=None, max_length=200)  # Any Git address.
    status: str = Field(default="active", max_length=50)
    created_at: datetime = Field(default_factory=now)
    updated_at: datetime = Field(default_factory=now, sa_column_kwargs={"onupdate": now})

    # For those who read the data model in SQL: the team that last ran here. The last two are always null.
    mass_topology: dict[str, Any] | None = json_column()
    team_composition: dict[str, Any] | None = json_column()
    docker_config: dict[str, Any] | None = json_column()
    knowledge_config: dict[str, Any] | None = json_column()
    github_config: dict[str, Any] | None = json_column()
    gemini_config: dict[str, Any] | None = json_column()

    @classmethod
    def unplaced(cls, name: str) -> "Project":
        return cls(name=name, host="", local_path="", managed=False)

    def refuse_other_host(self, host: str) -> None:
        if self.host != host:
            raise BadInput(f"Project {self.name!r} lives on host {self.host}. Run this command there.")

    def refuse_deletion(self) -> None:
        if self.workspace_tier == PRODUCTION:
            remedy = shlex.join(["longshift", "project", "set", self.name, "--tier", STAGING])
            raise Conflict(f"Project {self.name!r} is in Production, so it and its runs are kept. First: {remedy}")

    def refuse_other_folder(self, folder: str | None) -> None:
        if self.host and folder not in (None, self.local_path):
            raise BadInput(f"Project {self.name!r} lives in {self.local_path}, not in {folder}.")


class BuildRun(SQLModel, table=True):
    __tablename__ = "build_runs"  # pyright: ignore[reportAssignmentType]
    __table_args__ = (sa.Index("ix_build_runs_open", "queue_number", postgresql_where=sa.text(OPEN_RUN)),)

    id: str = Field(primary_key=True)
    # The views number their rows from it.
    number: int | None = Field(default=None, sa_column=sa.Column(sa.BigInteger, sa.Identity(), nullable=False))
    title: str
    source_agent: str
    created_at: datetime = Field(default_factory=now, index=True)

    # What the starting command chose. The slot holds an API key, so it is encrypted.
    sealed_slot: str | None = None
    sandbox_choice: str | None = None
    recording: dict[str, Any] | None = json_column()
    finishing_phase: int = 0
    imported: dict[str, Any] | None = json_column()  # Such a run has no workflow, team or project.

    # Pinned when a worker admits the run.
    execution: str | None = None
    project_id: int | None = Field(default=None, foreign_key="projects.id", index=True)
    queue_number: int | None = None
    template_id: str | None = None
    template: dict[str, Any] | None = json_column()
    agents: dict[str, Any] | None = json_column()
    options: dict[str, Any] | None = json_column()

    # Raised when the project moves to another host, which fences the old one off.
    epoch: int = 0

    # Projected from the log, in the transaction that appends to it.
    last_seq: int = _counter()
    status: str = RunStatus.PENDING
    waiting_for: str | None = None
    sandbox: str | None = None
    current_step: int = 0
    total_steps: int = 0
    plan: dict[str, Any] | None = json_column()
    plan_seq: int = _counter()  # Attempts from before this belong to an earlier plan.
    lineage: dict[str, Any] | None = json_column()
    steers: int = 0
    outcome_score: float | None = None
    result: str | None = None
    error: str | None = None
    review_notes: str | None = None
    files: list[dict[str, Any]] | None = json_column()
    finished_at: datetime | None = None
    input_tokens: int = _counter()
    output_tokens: int = _counter()
    cache_read_input_tokens: int = _counter()
    cache_creation_input_tokens: int = _counter()
    cost_usd: float = 0
    requests: int = _counter()
    estimated_requests: int = _counter()
    lost_requests: int = _counter()


class BuildStep(SQLModel, table=True):
    """One attempt by one agent, projected from the log."""

    __tablename__ = "build_steps"  # pyright: ignore[reportAssignmentType]

    run_id: str = Field(primary_key=True, foreign_key="build_runs.id", ondelete="CASCADE")
    thread_id: str = Field(primary_key=True)
    seq: int = _counter()
    agent_id: str
    kind: str
    parent_thread_id: str | None = None
    attempt: int
    plan_step_number: int | None = None
    status: str = StepStatus.RUNNING
    verification_status: str | None = None
    absence: str = Absence.NONE
    result: str | None = None
    error: str | None = None
    started_at: datetime
    finished_at: datetime | None = None


class QuestionRow(SQLModel, table=True):
    """Projected from the log."""

    __tablename__ = "questions"  # pyright: ignore[reportAssignmentType]

    id: str = Field(primary_key=True)
    run_id: str = Field(foreign_key="build_runs.id", ondelete="CASCADE", index=True)
    thread_id: str | None = None
    kind: str
    text: str
    agent_id: str | None = None
    workflow_id: str
    asked_at: datetime
    deadline: datetime | None = None
    default_answer: str | None = None
    answer: str | None = None
    closed_at: datetime | None = Field(default=None, index=True)


class FinishingGate(SQLModel, table=True):
    __tablename__ = "finishing_gates"  # pyright: ignore[reportAssignmentType]

    id: int | None = Field(default=None, primary_key=True)
    project_id: int = Field(foreign_key="projects.id", ondelete="CASCADE", unique=True)
    source_run_guid: str | None = None
    status: str = Field(default=FinishingStatus.PHASE_1, index=True)
    phase1_run_guid: str | None = None
    phase1_started_at: datetime = Field(default_factory=now)
    brief_written_at: datetime | None = None
    answered_at: datetime | None = None
    phase2_run_guid: str | None = None
    phase2_done_at: datetime | None = None
    note: str | None = None

    execution: str | None = None
    # Kept here for the second phase, which may come days after the first has ended.
    sealed_slot: str | None = None
    sandbox_choice: str | None = None
    source_template: dict[str, Any] | None = json_column()


class CredentialRow(SQLModel, table=True):
    __tablename__ = "credentials"  # pyright: ignore[reportAssignmentType]

    vault: str = Field(primary_key=True)
    name: str = Field(primary_key=True)
    hosts: list[str] = json_column(required=True)
    header: str
    template: str
    variable: str | None = None
    mcp_url: str | None = None
    sealed_secret: str


class RoleBinding(SQLModel, table=True):
    __tablename__ = "role_bindings"  # pyright: ignore[reportAssignmentType]

    name: str = Field(primary_key=True)
    project: str | None = None
    agents: list[str] = json_column(required=True)
    allowed_tools: list[str] | None = json_column()
    denied_tools: list[str] = json_column(required=True)
    vaults: list[str] = json_column(required=True)


class AgentRow(SQLModel, table=True):
    """One version of an agent. Rows are only ever added."""

    __tablename__ = "agents"  # pyright: ignore[reportAssignmentType]
    __table_args__ = (sa.UniqueConstraint("name", "digest", name="uq_agents_digest"),)

    name: str = Field(primary_key=True)
    version: int = Field(primary_key=True)
    digest: str
    definition: dict[str, Any] = json_column(required=True)
    created_at: datetime


class ContainerSnapshotRow(SQLModel, table=True):
    __tablename__ = "container_snapshots"  # pyright: ignore[reportAssignmentType]

    id: str = Field(primary_key=True)
    project_id: int = Field(foreign_key="projects.id", ondelete="CASCADE", index=True)
    name: str
    backend: str
    base_image: str
    size: int = _counter()
    created_at: datetime = Field(default_factory=now)
    restored_at: datetime | None = None
    deleted_at: datetime | None = None


class TraceRow(SQLModel, table=True):
    """Only runs that a worker with telemetry has worked on have one."""

    __tablename__ = "traces"  # pyright: ignore[reportAssignmentType]
    __table_args__ = (sa.Index("ix_traces_open", "run_id", postgresql_where=sa.text("NOT finished")),)

    run_id: str = Field(primary_key=True, foreign_key="build_runs.id", ondelete="CASCADE")
    seed: str
    parent: str | None = None
    sealed_slot: str | None = None
    exported_seq: int = _counter()
    finished: bool = False


class EventRow(SQLModel, table=True):
    __tablename__ = "events"  # pyright: ignore[reportAssignmentType]
    __table_args__ = (
        sa.UniqueConstraint("run_id", "position", "part", name="uq_events_position"),
        sa.Index("ix_events_thread", "run_id", "thread_id", "seq"),
        sa.Index("ix_events_subject", "run_id", "subject", "seq", postgresql_where=sa.text("subject IS NOT NULL")),
    )

    run_id: str = Field(primary_key=True, foreign_key="build_runs.id", ondelete="CASCADE")
    seq: int = Field(primary_key=True, sa_type=sa.BigInteger)
    position: str
    part: int
    thread_id: str | None = None
    type: str
    subject: str | None = None  # Set on the few events that are looked up by what they are about.
    schema_version: int = Field(sa_type=sa.SmallInteger)
    processed_at: datetime
    body: dict[str, Any] = Field(sa_type=sa.JSON)
