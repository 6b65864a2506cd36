"""Collections, and who may read them."""

from collections.abc import Sequence

import asyncpg

from ...ontology.knowledge import PACK, Collection

# $1 is the reader. Only its owner is told with whom a collection is shared.
_SELECT = f"""
SELECT c.id, c.is_folder, c.passages, c.revision, c.embedded_in, c.fingerprint,
    CASE WHEN c.project_id = $1 THEN c.name ELSE coalesce(p.name, '{PACK}') || ':' || c.name END AS name,
    coalesce(c.project_id = $1, false) AS is_own,
    ARRAY(
        SELECT reader.name FROM knowledge_shares s JOIN projects reader ON reader.id = s.project_id
        WHERE s.collection_id = c.id AND c.project_id = $1 ORDER BY 1
    ) AS shared_with,
    EXISTS (SELECT FROM knowledge_shares WHERE collection_id = c.id AND project_id IS NULL) AS shared_with_all
FROM knowledge_collections c LEFT JOIN projects p ON p.id = c.project_id
"""
_READABLE = """
c.id IN (
    SELECT id FROM knowledge_collections WHERE project_id = $1
    UNION ALL SELECT collection_id FROM knowledge_shares WHERE project_id = $1 OR project_id IS NULL
)
"""
_ADD = """
INSERT INTO knowledge_collections (project_id, name, is_folder, passages, revision, embedded_in)
VALUES ($1, $2, $3, 0, 0, '{}') ON CONFLICT DO NOTHING
"""
LOCK = "SELECT id FROM knowledge_collections WHERE id = $1 FOR NO KEY UPDATE"


class Collections:
    def __init__(self, pool: asyncpg.Pool) -> None:
        self._pool = pool

    async def readable(self, project: int) -> list[Collection]:
        """A project's own, and those that are shared with it."""
        return await self._where(_READABLE, project)

    async def packs(self, names: Sequence[str]) -> list[Collection]:
        return await self._where("c.project_id IS NULL AND c.name = ANY($2)", None, names)

    async def everything(self) -> list[Collection]:
        return await self._where("true", None)

    async def get(self, collection: int, reader: int | None = None) -> Collection | None:
        return next(iter(await self._where("c.id = $2", reader, collection)), None)

    async def ensure(self, project: int | None, name: str, *, is_folder: bool = False) -> Collection:
        """With no project, a pack's."""
        owner = "c.project_id IS NULL" if project is None else "c.project_id = $1"
        while not (found := await self._where(f"{owner} AND c.name = $2", project, name)):
            await self._pool.execute(_ADD, project, name, is_folder)
        if is_folder and not found[0].is_folder:
            await self._pool.execute("UPDATE knowledge_collections SET is_folder = true WHERE id = $1", found[0].id)
        return found[0]

    async def set_fingerprint(self, collection: int, fingerprint: str) -> None:
        change = "UPDATE knowledge_collections SET fingerprint = $2 WHERE id = $1"
        await self._pool.execute(change, collection, fingerprint)

    async def share(self, collection: int, readers: Sequence[int | None]) -> None:
        """These readers replace the earlier ones. None stands for every project."""
        async with self._pool.acquire() as connection, connection.transaction():
            if await connection.fetchval(LOCK, collection):
                await connection.execute("DELETE FROM knowledge_shares WHERE collection_id = $1", collection)
                await connection.execute(
                    "INSERT INTO knowledge_shares (collection_id, project_id) SELECT $1, unnest($2::int[])",
                    *(collection, list(set(readers))),
                )

    async def remove(self, collection: int) -> None:
        await self._pool.execute("DELETE FROM knowledge_collections WHERE id = $1", collection)

    async def _where(self, condition: str, reader: int | None, *more: object) -> list[Collection]:
        rows = await self._pool.fetch(f"{_SELECT} WHERE {condition} ORDER BY is_own DESC, name", reader, *more)
        return [Collection.model_validate(dict(row)) for row in rows]
