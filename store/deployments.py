"""Deployments, their versions and their logs. A change is a wish, which the publisher on their host grants."""

import secrets
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert
from sqlmodel import Field, SQLModel, col, delete, func, select, update

from ..ontology.deployments import LogLine, LogSource, Recipe
from ..ontology.errors import Conflict, NotFound
from .notices import Hear, Notices
from .runs import Runs
from .tables import json_column, now

CHANNEL = "longshift_publishing"
LOG_LINES_KEPT = 2000
_MOST_DEPLOYMENTS = 50
_VERSIONS_KEPT = 50


class DeploymentRow(SQLModel, table=True):
    __tablename__ = "deployments"  # pyright: ignore[reportAssignmentType]

    id: str = Field(primary_key=True)
    name: str = Field(unique=True)
    host: str
    wanted: int | None = None  # The version to serve, or None to serve nothing.
    wishes: int = 0

    # The publisher writes the rest.
    granted: int = 0
    error: str | None = None
    port: int | None = None
    version: int | None = None
    status: str = "starting"
    detail: str | None = None
    restarts: int = 0

    @property
    def is_on(self) -> bool:
        return self.status in ("live", "restarting")

    @property
    def is_pending(self) -> bool:
        return self.granted < self.wishes


class VersionRow(SQLModel, table=True):
    """It outlives its run and its project."""

    __tablename__ = "deployment_versions"  # pyright: ignore[reportAssignmentType]

    deployment_id: str = Field(default="", primary_key=True, foreign_key="deployments.id", ondelete="CASCADE")
    number: int = Field(default=0, primary_key=True)
    run: str
    project: str
    project_id: int | None = Field(foreign_key="projects.id", ondelete="SET NULL")  # None once that is deleted.
    path: str
    snapshot: str
    files: int
    size: int = Field(sa_type=sa.BigInteger)
    left_out: list[str] = json_column(required=True)
    recipe: dict[str, Any] | None = json_column()
    was_live: bool = False
    error: str | None = None
    created_at: datetime = Field(default_factory=now)

    @property
    def app(self) -> Recipe | None:
        return Recipe.model_validate(self.recipe) if self.recipe else None


class LogRow(SQLModel, table=True):
    __tablename__ = "deployment_logs"  # pyright: ignore[reportAssignmentType]

    number: int | None = Field(default=None, primary_key=True, sa_type=sa.BigInteger)
    deployment_id: str = Field(foreign_key="deployments.id", ondelete="CASCADE", index=True)
    at: datetime = Field(default_factory=now)
    version: int | None = None
    source: str
    text: str


def no_deployment(name: str) -> NotFound:
    return NotFound(f"No deployment {name!r}. `longshift deployment list` shows them.")


class Deployments:
    def __init__(self, runs: Runs, notices: Notices) -> None:
        self._runs, self._notices = runs, notices

    async def add_version(self, name: str, host: str, version: VersionRow) -> None:
        """And wish for it. The first makes the deployment."""
        async with self._runs.session() as session, session.begin():
            new = DeploymentRow(id=f"depl_{secrets.token_hex(6)}", name=name, host=host)
            await session.exec(insert(DeploymentRow).values(dict(new)).on_conflict_do_nothing())
            row = (await session.exec(select(DeploymentRow).filter_by(name=name).with_for_update())).one()
            count = (await session.exec(select(func.count()).select_from(DeploymentRow))).one()
            if row.id == new.id and count > _MOST_DEPLOYMENTS:
                raise Conflict(f"There are {_MOST_DEPLOYMENTS} deployments already. Remove one first.")
            newest = (await session.exec(select(func.max(VersionRow.number)).filter_by(deployment_id=row.id))).one()
            version.deployment_id, version.number = row.id, (newest or 0) + 1
            session.add(version)
            row.wanted, row.wishes = version.number, row.wishes + 1
            number = col(VersionRow.number)
            old = number <= version.number - _VERSIONS_KEPT, number != (row.version or 0)
            await session.exec(delete(VersionRow).filter_by(deployment_id=row.id).where(*old))
        await self._notices.send(CHANNEL, "")

    async def wish(self, deployment: str, version: int | None) -> None:
        await self.note(deployment, wanted=version, wishes=DeploymentRow.wishes + 1)
        await self._notices.send(CHANNEL, "")

    async def grant(self, row: DeploymentRow, error: str | None, **values: Any) -> None:
        """Unless there is a newer wish."""
        change = update(DeploymentRow).filter_by(id=row.id, wishes=row.wishes)
        await self._change(change.values(granted=row.wishes, error=error, **values))

    async def note(self, deployment: str, **values: Any) -> None:
        await self._change(update(DeploymentRow).filter_by(id=deployment).values(**values))

    async def note_version(self, deployment: str, number: int, **values: Any) -> None:
        await self._change(update(VersionRow).filter_by(deployment_id=deployment, number=number).values(**values))

    async def stop_all(self) -> None:
        """Only while no publisher runs."""
        stopped = {"wanted": None, "granted": DeploymentRow.wishes, "status": "stopped", "detail": None}
        await self._change(update(DeploymentRow).values(stopped))

    async def remove(self, deployment: str) -> None:
        await self._change(delete(DeploymentRow).filter_by(id=deployment))
        await self._notices.send(CHANNEL, "")

    async def listen(self, hear: Hear) -> None:
        """Hear of each wish, about a deployment or a preview."""
        await self._notices.listen(CHANNEL, hear)

    async def listed(self, **having: str) -> list[DeploymentRow]:
        return await self._all(select(DeploymentRow).filter_by(**having).order_by(DeploymentRow.name))

    async def versions(self, deployment: str, **having: int) -> list[VersionRow]:
        """Newest first."""
        query = select(VersionRow).filter_by(deployment_id=deployment, **having)
        return await self._all(query.order_by(col(VersionRow.number).desc()))

    async def of_project(self, project: int | None) -> list[str]:
        """The names of those that have a version from it."""
        theirs = select(VersionRow.deployment_id).where(col(VersionRow.project_id).in_([project]))
        return sorted(await self._all(select(DeploymentRow.name).where(col(DeploymentRow.id).in_(theirs))))

    async def snapshots(self) -> set[str]:
        return set(await self._all(select(VersionRow.snapshot)))

    async def add_lines(self, deployment: str, lines: Sequence[LogRow]) -> None:
        """Each source has its own share, so that many visitors do not push out why an app died."""
        async with self._runs.session() as session, session.begin():
            if not await session.get(DeploymentRow, deployment, with_for_update={"read": True}):
                return
            await session.exec(insert(LogRow), params=[line.model_dump(exclude={"number"}) for line in lines])
            for theirs in ({"deployment_id": deployment, "source": name} for name in {line.source for line in lines}):
                newest = select(LogRow.number).filter_by(**theirs).order_by(col(LogRow.number).desc())
                too_old = col(LogRow.number) <= newest.offset(LOG_LINES_KEPT).limit(1).scalar_subquery()
                await session.exec(delete(LogRow).filter_by(**theirs).where(too_old))

    async def lines(self, deployment: str, limit: int, after: int, source: LogSource | None) -> list[LogLine]:
        """The last ones, oldest first."""
        query = select(LogRow).filter_by(deployment_id=deployment).where(col(LogRow.number) > after)
        query = query.filter_by(source=source) if source else query
        rows = await self._all(query.order_by(col(LogRow.number).desc()).limit(limit))
        return [LogLine.model_validate(dict(row)) for row in reversed(rows)]

    async def _all(self, query: Any) -> list[Any]:
        async with self._runs.session() as session:
            return list(await session.exec(query))

    async def _change(self, statement: Any) -> None:
        async with self._runs.session() as session, session.begin():
            await session.exec(statement)
