"""The rows of container snapshots."""

from datetime import UTC, datetime
from typing import Any

import asyncpg
from sqlmodel import col, select

from ..ontology.errors import BadInput
from ..ontology.sandboxes import ContainerSnapshot, SandboxOrigin
from .runs import Runs
from .tables import ContainerSnapshotRow, Project


class ContainerSnapshots:
    def __init__(self, runs: Runs, pool: asyncpg.Pool) -> None:
        self._runs, self._pool = runs, pool

    async def add(self, row: ContainerSnapshotRow) -> ContainerSnapshot:
        async with self._runs.session() as session, session.begin():
            session.add(row)
        return await self.get(row.id)

    async def listed(self, *conditions: Any) -> list[ContainerSnapshot]:
        query = select(ContainerSnapshotRow, Project.name).join(Project).where(*conditions)
        async with self._runs.session() as session:
            rows = await session.exec(query.order_by(col(ContainerSnapshotRow.created_at)))
            return [ContainerSnapshot(**row.model_dump(), project=project) for row, project in rows]

    async def get(self, snapshot_id: str) -> ContainerSnapshot:
        """By its id, or by a name that no other has."""
        found = [one for one in await self.listed() if snapshot_id and snapshot_id in (one.id, one.name)]
        if len(found) == 1:
            return found[0]
        if found:
            raise BadInput(f"Several snapshots are called {snapshot_id!r}: {', '.join(one.id for one in found)}.")
        raise BadInput(f"No snapshot {snapshot_id!r}. `longshift snapshot list --deleted` shows them all.")

    async def restore(self, snapshot_id: str) -> None:
        await self._pool.execute(
            "UPDATE container_snapshots SET restored_at = CASE WHEN id = $1 THEN now() END,"
            " deleted_at = CASE WHEN id <> $1 THEN deleted_at END"
            " WHERE project_id = (SELECT project_id FROM container_snapshots WHERE id = $1)",
            snapshot_id,
        )

    async def delete(self, snapshot_id: str) -> None:
        query = "UPDATE container_snapshots SET deleted_at = $2, restored_at = NULL WHERE id = $1"
        await self._pool.execute(query, snapshot_id, datetime.now(UTC))

    async def purge(self, snapshot_id: str) -> None:
        await self._pool.execute("DELETE FROM container_snapshots WHERE id = $1", snapshot_id)

    async def restored_in(self, project: Project) -> SandboxOrigin | None:
        query = "SELECT * FROM container_snapshots WHERE project_id = $1 AND restored_at IS NOT NULL"
        return SandboxOrigin(**row) if (row := await self._pool.fetchrow(query, project.id)) else None
