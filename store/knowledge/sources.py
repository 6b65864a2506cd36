"""Sources and their passages. A source changes in one transaction, so a crash leaves all of it or none."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import asyncpg
from asyncpg.pool import PoolConnectionProxy

from ...ontology.errors import Conflict
from ...ontology.knowledge import Passage, Source, SourceKind
from .collections import LOCK, Collections
from .words import identifiers, lexemes, plain_words

_SELECT = """
SELECT s.id, c.name AS collection, s.kind, s.title, s.passages, s.problem, s.author, s.run_id, s.updated_at
FROM knowledge_sources s JOIN knowledge_collections c ON c.id = s.collection_id
"""
_PUT = """
INSERT INTO knowledge_sources (collection_id, kind, key, title, digest, passages, problem, author, run_id, updated_at)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, coalesce($10, now())) RETURNING id
"""
_ADD_PASSAGES = f"""
INSERT INTO knowledge_chunks (source_id, collection_id, position, text, heading, first_line, last_line, page, words)
SELECT $1, $2, position, text, heading, first_line, last_line, page,
    setweight({lexemes("above", "''")}, 'A') || {lexemes("body", "names")}
FROM unnest($3::text[], $4::text[], $5::int[], $6::int[], $7::int[], $8::text[], $9::text[], $10::text[])
    WITH ORDINALITY AS given (text, heading, first_line, last_line, page, above, body, names, position)
"""
# $3 is 1 for passages that have come, and -1 for those that are about to go.
_COUNT = """
WITH counted AS (
    INSERT INTO knowledge_words (collection_id, word, passages)
    SELECT $1, word, $3::int * count(*) FROM knowledge_chunks, unnest(tsvector_to_array(words)) word
    WHERE source_id = $2 GROUP BY word
    ON CONFLICT (collection_id, word) DO UPDATE SET passages = knowledge_words.passages + excluded.passages
    RETURNING word, passages
)
UPDATE knowledge_collections
SET passages = passages + $3::int * (SELECT passages FROM knowledge_sources WHERE id = $2),
    revision = revision + 1, embedded_in = CASE WHEN $3::int > 0 THEN '{}' ELSE embedded_in END
WHERE id = $1 RETURNING ARRAY(SELECT word FROM counted WHERE passages = 0)
"""


@dataclass(frozen=True)
class Document:
    kind: SourceKind
    key: str
    title: str
    digest: str
    passages: Sequence[Passage] = ()
    problem: str | None = None
    author: str | None = None
    run_id: str | None = None
    updated_at: datetime | None = None


def _columns(document: Document) -> list[Sequence[object]]:
    rows = [
        (
            *(passage.text, passage.heading, passage.first_line, passage.last_line, passage.page),
            plain_words(above := f"{document.title} {passage.heading}"),
            *(plain_words(passage.text), identifiers(f"{above} {passage.text}")),
        )
        for passage in document.passages
    ]
    return list(zip(*rows, strict=True))


async def _remove(connection: PoolConnectionProxy, collection: int, source: int) -> None:
    unused = await connection.fetchval(_COUNT, collection, source, -1)
    await connection.execute(
        "DELETE FROM knowledge_words WHERE collection_id = $1 AND word = ANY($2)", collection, unused
    )
    await connection.execute("DELETE FROM knowledge_sources WHERE id = $1", source)


class Sources:
    def __init__(self, pool: asyncpg.Pool) -> None:
        self._pool = pool

    async def put(self, collection: int, document: Document) -> Source:
        """Replaces the source that has this key. Putting the same again changes nothing."""
        columns, key = await asyncio.to_thread(_columns, document), (collection, document.kind, document.key)
        async with self._pool.acquire() as connection, connection.transaction():
            if not await connection.fetchval(LOCK, collection):
                raise Conflict("The collection has just been forgotten.")
            source, digest = await connection.fetchrow(
                "SELECT id, digest FROM knowledge_sources WHERE collection_id = $1 AND kind = $2 AND key = $3", *key
            ) or (None, None)
            if digest != document.digest:
                if source:
                    await _remove(connection, collection, source)
                source = await connection.fetchval(
                    *(_PUT, *key, document.title, document.digest, len(document.passages), document.problem),
                    *(document.author, document.run_id, document.updated_at),
                )
                if columns:
                    await connection.execute(_ADD_PASSAGES, source, collection, *columns)
                    await connection.execute(_COUNT, collection, source, 1)
            [row] = await connection.fetch(f"{_SELECT} WHERE s.id = $1", source)
        return Source.model_validate(dict(row))

    async def remove(self, source: int, project: int | None) -> bool:
        """False unless the project has it. With no project, a pack's."""
        owner = """
        SELECT c.id FROM knowledge_sources s JOIN knowledge_collections c ON c.id = s.collection_id
        WHERE s.id = $1 AND c.project_id IS NOT DISTINCT FROM $2
        """
        async with self._pool.acquire() as connection, connection.transaction():
            await connection.execute(LOCK, await connection.fetchval(owner, source, project))
            if collection := await connection.fetchval(owner, source, project):  # It may have gone meanwhile.
                await _remove(connection, collection, source)
        return bool(collection)

    async def twins(self, source: int) -> list[int]:
        """It, and the same file in its project's other collections."""
        query = """
        SELECT twin.id FROM knowledge_sources s JOIN knowledge_collections c ON c.id = s.collection_id
        JOIN knowledge_collections other ON other.project_id = c.project_id AND (other.id = c.id OR s.kind = 'file')
        JOIN knowledge_sources twin ON (twin.collection_id, twin.kind, twin.key) = (other.id, s.kind, s.key)
        WHERE s.id = $1
        """
        return [row["id"] for row in await self._pool.fetch(query, source)]

    async def files(self, collection: int) -> dict[str, asyncpg.Record]:
        """The `id`, `digest` and `problem` of each, by its path."""
        query = "SELECT key, id, digest, problem FROM knowledge_sources WHERE collection_id = $1 AND kind = 'file'"
        return {row["key"]: row for row in await self._pool.fetch(query, collection)}

    async def listed(self, project: int, collection: int | None, offset: int, limit: int | None) -> list[Source]:
        rows = await self._pool.fetch(
            f"{_SELECT} WHERE c.project_id = $1 AND c.id = coalesce($2, c.id) "
            "ORDER BY c.name, s.title, s.id OFFSET $3 LIMIT $4",
            *(project, collection, offset, limit),
        )
        return [Source.model_validate(dict(row)) for row in rows]

    async def copy(self, project: int, to: int, as_of: datetime) -> None:
        """The notes and uploads that a project had then. Files come with the workspace."""
        rows = await self._pool.fetch(
            "SELECT s.*, c.name FROM knowledge_sources s JOIN knowledge_collections c ON c.id = s.collection_id "
            "WHERE c.project_id = $1 AND s.kind <> 'file' AND s.updated_at <= $2",
            *(project, as_of),
        )
        for row in rows:
            chunks = await self._pool.fetch(
                "SELECT text, heading, first_line, last_line, page FROM knowledge_chunks "
                "WHERE source_id = $1 ORDER BY position",
                row["id"],
            )
            document = Document(**{name: row[name] for name in Document.__dataclass_fields__})
            collection = await Collections(self._pool).ensure(to, row["name"])
            await self.put(collection.id, replace(document, passages=[Passage(**chunk) for chunk in chunks]))
