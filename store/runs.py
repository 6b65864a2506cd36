"""Reading and changing the rows of runs and projects."""

import json
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

import asyncpg
from sqlalchemy import Row, Select, bindparam, func, inspect, outerjoin, text
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.ext.asyncio import AsyncEngine
from sqlmodel import col, delete, select, update
from sqlmodel.ext.asyncio.session import AsyncSession

from ..ontology.errors import BadInput, NotFound
from ..ontology.imports import only_a_transcript
from ..ontology.operators import Question
from ..ontology.plans import Plan
from ..ontology.runs import RunStatus, RunUsage, Step
from ..ontology.views import PlanView, Run
from .tables import BuildRun, Project, QuestionRow

_WORKSPACE_LOCK = 0x4C53_0002

_SHARES_FILES = """
    p.host = $1 AND (starts_with(p.local_path || '/', $2 || '/') OR starts_with($2 || '/', p.local_path || '/'))
"""


_NEWEST_FIRST = col(BuildRun.created_at).desc(), col(BuildRun.id).desc()
_ADD_RUN = insert(BuildRun).on_conflict_do_nothing()
# A run that no worker has admitted yet knows its project only by name.
PROJECT_NAME = func.coalesce(Project.name, col(BuildRun.options)["project"].as_string())
_SHOWN = Select(
    *(column for column in inspect(BuildRun).columns if column.name not in ("template", "agents", "recording")),
    PROJECT_NAME.label("project"),
    col(Project.local_path).label("workspace"),
).select_from(outerjoin(BuildRun, Project))
_ONE_SHOWN = _SHOWN.where(col(BuildRun.id) == bindparam("run"))
_WITH_PROJECT = select(BuildRun, Project).outerjoin(Project).where(BuildRun.id == bindparam("run"))


class Pulse(NamedTuple):
    """What can change under a running thread, read in one query before each model request."""

    sealed_slot: str | None
    steers: int
    tokens: int
    cost_usd: float


class Claimed(NamedTuple):
    """What whoever started a run chose for it."""

    id: str
    is_admitted: bool
    finishing_phase: int
    sealed_slot: str | None
    recording: dict[str, Any] | None


class Runs:
    def __init__(self, engine: AsyncEngine, pool: asyncpg.Pool) -> None:
        self._engine = engine
        self._autocommit = engine.execution_options(isolation_level="AUTOCOMMIT")  # No BEGIN and ROLLBACK to wait for.
        self._pool = pool

    def session(self) -> AsyncSession:
        return AsyncSession(self._engine, expire_on_commit=False)

    @asynccontextmanager
    async def deciding_on_workspaces(self, *, at_length: bool = False) -> AsyncIterator[AsyncSession]:
        """A transaction during which no run joins the queue of any workspace."""
        async with self.session() as session, session.begin():
            if at_length:
                await session.exec(select(func.set_config("idle_in_transaction_session_timeout", "0", True)))
            await session.exec(select(text(f"pg_advisory_xact_lock({_WORKSPACE_LOCK})")))
            yield session

    async def add(self, run: BuildRun) -> None:
        async with self._autocommit.connect() as connection:
            await connection.execute(_ADD_RUN, {name: value for name, value in run if name != "number"})

    async def row(self, run_id: str) -> tuple[BuildRun, Project | None] | None:
        async with AsyncSession(self._autocommit) as session:
            return (await session.exec(_WITH_PROJECT, params={"run": run_id})).first()

    async def claim(self, run_id: str, execution: str) -> Claimed | None:
        """Tie a run to its workflow. None if there is no such run, or it is an earlier workflow's."""
        row = await self._pool.fetchrow(
            "UPDATE build_runs SET execution = $2"
            " WHERE id = $1 AND (execution = $2 OR (execution IS NULL AND finished_at IS NULL))"
            " RETURNING id, template IS NOT NULL, finishing_phase, sealed_slot, recording",
            *(run_id, execution),
        )
        return Claimed(*row[:-1], recording=json.loads(row[-1] or "null")) if row else None

    async def started(self, id_or_start: str) -> tuple[BuildRun, Project]:
        run, project = await self.row(await self.full_id(id_or_start)) or (None, None)
        if run and run.imported:
            raise only_a_transcript(run.id, "team or files")
        if not (run and run.template and project):
            raise BadInput(f"Run {id_or_start} never started, so nothing can go on from it.")
        return run, project

    async def is_imported(self, run_id: str) -> bool:
        return bool(await self._pool.fetchval("SELECT imported IS NOT NULL FROM build_runs WHERE id = $1", run_id))

    async def refuse_imported(self, run_id: str, lacks: str) -> None:
        if await self.is_imported(run_id):
            raise only_a_transcript(run_id, lacks)

    async def full_id(self, start: str) -> str:
        """The one run whose id is, or starts with, `start`."""
        ids = []
        if start and start.isprintable():
            query = "SELECT id FROM build_runs WHERE starts_with(id, $1) ORDER BY length(id) LIMIT 2"
            ids = [row["id"] for row in await self._pool.fetch(query, start)]
        if not ids:
            raise _no_run(start)
        if ids[0] != start and len(ids) > 1:
            raise BadInput(f"{start!r} matches more than one run. Give more of the id.")
        return ids[0]

    async def get(self, run_id: str) -> Run:
        if found := await self._views(_ONE_SHOWN, run=run_id):
            return found[0]
        raise _no_run(run_id)

    async def steps(self, run_id: str) -> list[Step]:
        rows = await self._pool.fetch("SELECT * FROM build_steps WHERE run_id = $1 ORDER BY seq", run_id)
        return [Step.model_validate(dict(row)) for row in rows]

    async def status(self, run_id: str) -> RunStatus:
        if status := await self._pool.fetchval("SELECT status FROM build_runs WHERE id = $1", run_id):
            return RunStatus(status)
        raise _no_run(run_id)

    async def newest(self, limit: int | None, project: str | None = None) -> list[Run]:
        return await self.matching(*([project == PROJECT_NAME] if project else []), limit=limit)

    async def matching(self, *conditions: Any, limit: int | None) -> list[Run]:
        return await self._views(_SHOWN.where(*conditions).order_by(*_NEWEST_FIRST).limit(limit))

    async def _views(self, query: Select[Any], **parameters: object) -> list[Run]:
        async with self._autocommit.connect() as connection:
            runs = (await connection.execute(query, parameters)).all()
        steps: dict[str, list[asyncpg.Record]] = {run.id: [] for run in runs}
        for step in await self._pool.fetch("SELECT * FROM build_steps WHERE run_id = ANY($1) ORDER BY seq", [*steps]):
            steps[step["run_id"]].append(step)
        return [_view(run, steps[run.id]) for run in runs]

    async def project_of(self, run_id: str) -> str | None:
        query = select(PROJECT_NAME).select_from(BuildRun).outerjoin(Project).where(BuildRun.id == run_id)
        async with self._autocommit.connect() as connection:
            if row := (await connection.execute(query)).first():
                return row[0]
        raise _no_run(run_id)

    async def open_rows(self) -> Sequence[asyncpg.Record]:
        return await self._pool.fetch(
            "SELECT r.id, r.created_at, r.execution, p.host FROM build_runs r"
            " LEFT JOIN projects p ON p.id = r.project_id WHERE r.finished_at IS NULL"
        )

    async def writer_of(self, project: Project, ahead_of: int | None = None) -> str | None:
        """The open run that is first in the queue for a project's folder, or for one in or around it."""
        return await self._pool.fetchval(
            "SELECT r.id FROM build_runs r JOIN projects p ON p.id = r.project_id"
            f" WHERE r.finished_at IS NULL AND {_SHARES_FILES} AND ($3::int IS NULL OR r.queue_number < $3)"
            " ORDER BY r.queue_number LIMIT 1",
            *(project.host, project.local_path, ahead_of),
        )

    async def latest_snapshot(self, project: Project) -> str | None:
        return await self._pool.fetchval(
            "SELECT e.body ->> 'snapshot' FROM build_runs r JOIN events e ON e.run_id = r.id"
            " WHERE r.project_id = $1 AND e.subject = 'workspace.recorded'"
            " ORDER BY r.created_at DESC, e.seq DESC LIMIT 1",
            project.id,
        )

    async def pulse(self, run_id: str) -> Pulse:
        query = "SELECT sealed_slot, steers, input_tokens + output_tokens, cost_usd FROM build_runs WHERE id = $1"
        return Pulse(*row) if (row := await self._pool.fetchrow(query, run_id)) else Pulse(None, 0, 0, 0)

    async def questions(self, *, run_id: str | None = None, only_open: bool = True) -> list[Question]:
        conditions = [col(QuestionRow.closed_at).is_(None)] * only_open + [QuestionRow.run_id == run_id] * bool(run_id)
        async with self.session() as session:
            rows = await session.exec(select(QuestionRow).where(*conditions).order_by(col(QuestionRow.asked_at)))
            return [Question.model_validate(row, from_attributes=True) for row in rows]

    async def question(self, question_id: str) -> Question | None:
        async with self.session() as session:
            row = await session.get(QuestionRow, question_id) if question_id.isprintable() else None
        return row and Question.model_validate(row, from_attributes=True)

    async def is_only_waiting(self, run_id: str) -> bool:
        """Whether each running thread either has an open question or waits for a thread of its own."""
        return not await self._pool.fetchval(
            "SELECT EXISTS (SELECT FROM build_steps s WHERE s.run_id = $1 AND s.status = 'Running'"
            " AND NOT EXISTS (SELECT FROM questions q WHERE q.run_id = $1 AND q.closed_at IS NULL"
            " AND (q.thread_id = s.thread_id OR q.kind = 'budget'))"
            " AND NOT EXISTS (SELECT FROM build_steps c WHERE c.run_id = $1 AND c.status = 'Running'"
            " AND c.parent_thread_id = s.thread_id))",
            run_id,
        )

    async def replace_slot(self, run_id: str, sealed: str) -> None:
        async with self.session() as session, session.begin():
            still_open = (col(BuildRun.id) == run_id) & col(BuildRun.finished_at).is_(None)
            await session.exec(update(BuildRun).where(still_open).values(sealed_slot=sealed))

    async def project_named(self, name: str) -> Project | None:
        async with self.session() as session:
            return (await session.exec(select(Project).where(Project.name == name))).first()

    async def delete(self, run_id: str) -> None:
        async with self.session() as session, session.begin():
            await session.exec(delete(BuildRun).where(col(BuildRun.id) == run_id))


def _no_run(run_id: str) -> NotFound:
    return NotFound(f"No run {run_id!r}. `longshift runs` lists them.")


def _view(run: Row[Any], steps: list[asyncpg.Record]) -> Run:
    attempts = [Step.model_validate(dict(step)) for step in steps]
    under_plan = [attempt for attempt, row in zip(attempts, steps, strict=True) if row["seq"] > run.plan_seq]
    columns = dict(zip(run._fields, run, strict=True))
    return Run.model_validate(
        columns
        | {
            "template": run.template_id,
            "usage": RunUsage.model_validate(columns),
            "steps": attempts,
            "plan": run.plan and PlanView.of(Plan.model_validate(run.plan), under_plan),
            "files": run.files or [],
        }
    )
