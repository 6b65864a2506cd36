"""What agents have asked to show. Each has one preview, which lasts until its run ends."""

import secrets
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert
from sqlmodel import Field, SQLModel, col, select, update

from ..ontology.deployments import local_url
from .deployments import CHANNEL
from .notices import Notices
from .runs import Runs
from .tables import BuildRun, Project


class PreviewRow(SQLModel, table=True):
    __tablename__ = "previews"  # pyright: ignore[reportAssignmentType]
    __table_args__ = (sa.UniqueConstraint("run_id", "agent_id"),)

    id: str = Field(default_factory=lambda: f"preview-{secrets.token_hex(4)}", primary_key=True)
    run_id: str = Field(foreign_key="build_runs.id", ondelete="CASCADE")
    agent_id: str
    folder: str  # Of the workspace or, with `sandbox_port`, the name of a sandbox's.
    sandbox_port: int | None = None
    wishes: int = 1
    granted: int = 0
    port: int | None = None

    @property
    def url(self) -> str:
        return local_url(self.id, self.port or 0)


class Previews:
    def __init__(self, runs: Runs, notices: Notices) -> None:
        self._runs, self._notices = runs, notices

    async def wish(self, row: PreviewRow) -> PreviewRow:
        """A later one of the same agent keeps the address."""
        again = {"folder": row.folder, "sandbox_port": row.sandbox_port, "wishes": PreviewRow.wishes + 1}
        change = insert(PreviewRow).values(dict(row)).on_conflict_do_update(None, ["run_id", "agent_id"], set_=again)
        async with self._runs.session() as session, session.begin():
            stored = (await session.scalars(change.returning(PreviewRow))).one()
        await self._notices.send(CHANNEL, "")
        return stored

    async def grant(self, row: PreviewRow, port: int) -> None:
        async with self._runs.session() as session, session.begin():
            await session.exec(update(PreviewRow).filter_by(id=row.id).values(granted=row.wishes, port=port))

    async def of_run(self, run_id: str) -> list[PreviewRow]:
        """Those that are being served."""
        return [row for row, _ in await self._open(PreviewRow.run_id == run_id) if row.port]

    async def on_host(self, host: str) -> list[tuple[PreviewRow, Project]]:
        return await self._open(Project.host == host)

    async def _open(self, condition: Any) -> list[tuple[PreviewRow, Project]]:
        query = select(PreviewRow, Project).select_from(PreviewRow).join(BuildRun).join(Project)
        async with self._runs.session() as session:
            return list(await session.exec(query.where(col(BuildRun.finished_at).is_(None), condition)))
