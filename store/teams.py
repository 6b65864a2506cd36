"""Saved teams. Each save adds a version, and none is ever changed."""

from datetime import datetime
from typing import Any

from sqlalchemy.exc import IntegrityError
from sqlmodel import Field, SQLModel, col, delete, select

from ..ontology.errors import Conflict, NotFound
from ..ontology.saved import TeamVersion
from .runs import Runs
from .tables import Project, json_column, now


class TeamVersionRow(SQLModel, table=True):
    __tablename__ = "team_config_versions"  # pyright: ignore[reportAssignmentType]

    team_id: str = Field(primary_key=True)
    version: int = Field(primary_key=True)
    template: dict[str, Any] = json_column(required=True)
    author: str
    note: str | None = None
    created_at: datetime = Field(default_factory=now)


_NEWEST_FIRST = select(TeamVersionRow).order_by(TeamVersionRow.team_id, col(TeamVersionRow.version).desc())


def _view(row: TeamVersionRow) -> TeamVersion:
    return TeamVersion.model_validate(dict(row) | {"id": row.team_id})


def no_team(team_id: str) -> NotFound:
    return NotFound(f"No saved team {team_id!r}.")


class Teams:
    def __init__(self, runs: Runs) -> None:
        self._runs = runs

    async def ids(self) -> list[str]:
        async with self._runs.session() as session:
            return list(await session.exec(select(TeamVersionRow.team_id).distinct()))

    async def listed(self) -> list[TeamVersion]:
        """The newest version of each."""
        async with self._runs.session() as session:
            return list(map(_view, await session.exec(_NEWEST_FIRST.distinct(col(TeamVersionRow.team_id)))))

    async def versions(self, team_id: str, offset: int, limit: int) -> list[TeamVersion]:
        query = _NEWEST_FIRST.filter_by(team_id=team_id).offset(offset).limit(limit)
        async with self._runs.session() as session:
            return list(map(_view, await session.exec(query))) if team_id.isprintable() else []

    async def newest(self, team_id: str) -> TeamVersion | None:
        return next(iter(await self.versions(team_id, 0, 1)), None)

    async def save(
        self, team_id: str, base_version: int | None, template: dict[str, Any], author: str, note: str | None
    ) -> TeamVersion:
        """Refused unless `base_version` is the newest, so that nobody saves over a change that they have not seen."""
        newest = await self.newest(team_id)
        stale = Conflict(
            f"Team {team_id!r} has changed since version {base_version}. Load it again."
            if base_version
            else f"Team {team_id!r} exists. Choose another id, or give baseVersion to change it."
        )
        if base_version != (newest and newest.version):
            raise stale
        row = TeamVersionRow(
            team_id=team_id, version=(base_version or 0) + 1, template=template, author=author, note=note
        )
        try:
            async with self._runs.session() as session, session.begin():
                session.add(row)
        except IntegrityError:
            raise stale from None
        return _view(row)

    async def remove(self, team_id: str) -> None:
        async with self._runs.session() as session, session.begin():
            if user := (await session.exec(select(Project.name).where(Project.team_id == team_id))).first():
                raise Conflict(f"It is the team of project {user!r}. Give that another first.")
            if not (await session.exec(delete(TeamVersionRow).filter_by(team_id=team_id))).rowcount:
                raise no_team(team_id)
