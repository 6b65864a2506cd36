"""What schedules were asked to do, and their keys. Temporal keeps the time, and never sees a key."""

from datetime import datetime
from typing import Any

from sqlalchemy.exc import IntegrityError
from sqlmodel import Field, SQLModel, col, delete, func, select, update

from ..ontology.errors import Conflict, NotFound
from ..ontology.schedules import schedule_id
from ..ontology.views import Run
from .runs import PROJECT_NAME, Runs
from .tables import BuildRun, Project, json_column, now

_MOST_SCHEDULES = 100


class ScheduleRow(SQLModel, table=True):
    __tablename__ = "schedules"  # pyright: ignore[reportAssignmentType]

    name: str = Field(primary_key=True)
    cron: str
    time_zone: str
    overlap: str
    catch_up_minutes: int
    request: dict[str, Any] = json_column(required=True)
    sealed_slot: str | None = None
    sandbox_choice: str | None = None
    is_held: bool = False  # It came out of a backup, and nobody has asked for it since.
    released_at: datetime | None = None
    created_at: datetime = Field(default_factory=now)

    @property
    def project(self) -> str | None:
        return self.request.get("project")

    def runs_in(self, project: Project) -> bool:
        if self.project:
            return self.project == project.name
        return bool(project.local_path) and self.request.get("workspace") == project.local_path

    def holds_back(self, due: datetime) -> bool:
        """A restored Temporal catches up before it can be told to pause."""
        return self.is_held or bool(self.released_at and due < self.released_at)


def no_schedule(name: str) -> NotFound:
    return NotFound(f"No schedule {name!r}. `longshift schedule list` shows them.")


class Schedules:
    def __init__(self, runs: Runs) -> None:
        self._runs = runs

    async def add(self, row: ScheduleRow) -> None:
        try:
            async with self._runs.session() as session, session.begin():
                if (await session.exec(select(func.count()).select_from(ScheduleRow))).one() >= _MOST_SCHEDULES:
                    raise Conflict(f"There are {_MOST_SCHEDULES} schedules already. Remove one first.")
                session.add(row)
        except IntegrityError:
            raise Conflict(f"Schedule {row.name!r} exists. Remove it first, or choose another name.") from None

    async def listed(self) -> list[ScheduleRow]:
        async with self._runs.session() as session:
            return list(await session.exec(select(ScheduleRow).order_by(ScheduleRow.name)))

    async def find(self, name: str) -> ScheduleRow | None:
        async with self._runs.session() as session:
            return await session.get(ScheduleRow, name) if name.isprintable() else None

    async def remove(self, name: str) -> None:
        await self._change(delete(ScheduleRow).filter_by(name=name))

    async def hold_all(self) -> None:
        await self._change(update(ScheduleRow).values(is_held=True))

    async def release(self, name: str) -> None:
        moment = now().replace(microsecond=0)  # A run's id has whole seconds.
        await self._change(update(ScheduleRow).filter_by(name=name).values(is_held=False, released_at=moment))

    async def history(self, name: str, limit: int, projects: list[str] | None) -> list[Run]:
        """Newest first. It goes by the id, because any caller may choose a source agent."""
        pattern = rf"^{schedule_id(name)}-\d{{4}}-\d\d-\d\dT[\d:]+Z$"
        scope = [] if projects is None else [PROJECT_NAME.in_(projects)]
        return await self._runs.matching(col(BuildRun.id).regexp_match(pattern), *scope, limit=limit)

    async def _change(self, statement: Any) -> None:
        async with self._runs.session() as session, session.begin():
            await session.exec(statement)
