"""Vectors, which pgvector holds. They are derived from the passages, so no backup has them.

Each embedding model has a space: a table of its own, so that vectors of two models never meet. A model is known by its
vector for one fixed sentence as well as by its name, since a server may put another model behind the same name.
"""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import asyncpg

from ...ontology.errors import LongshiftError
from ...ontology.knowledge import Collection
from .collections import LOCK

Vector = Sequence[float]  # Of length 1.

PREFIX = "knowledge_vectors"
# A smaller collection is searched exactly. A larger one has an HNSW index of its own: in one index for all, a filter
# would throw away the neighbours from other projects and leave too few.
INDEXED_FROM = 4000

_SPACES_LOCK, _INDEX_LOCK = 0x4C53_0B01, 0x4C53_0B02
_SAME_MODEL = 0.98  # Processors and batch sizes make one model's vectors differ slightly.
_WIDEST_INDEXED = 4000
_NEEDS_PGVECTOR = (
    "Search by meaning needs pgvector 0.7 or later. Install it on the Postgres server, "
    "and have a superuser run `CREATE EXTENSION vector` in Longshift's database."
)


class NoVectors(LongshiftError):
    """Meaning cannot be searched for now. Words can, and nothing that is written meanwhile is lost."""


@dataclass(frozen=True)
class Space:
    name: str  # Random, so that what a restored backup says of its old spaces is true of no new one.
    dimensions: int

    @property
    def table(self) -> str:
        return f"{PREFIX}_{self.name}"


class Vectors:
    def __init__(self, pool: asyncpg.Pool) -> None:
        self._pool = pool
        self._is_set_up = False

    async def set_up(self) -> None:
        """Raises NoVectors where Postgres has no pgvector."""
        if self._is_set_up:
            return
        try:
            async with self._pool.acquire() as connection, connection.transaction():
                await connection.execute(f"""
                    SELECT pg_advisory_xact_lock({_SPACES_LOCK});
                    CREATE EXTENSION IF NOT EXISTS vector;
                    SELECT NULL::halfvec;
                    CREATE TABLE IF NOT EXISTS {PREFIX} (name text PRIMARY KEY, model text, probe real[])
                """)
        except (asyncpg.FeatureNotSupportedError, asyncpg.UndefinedFileError, asyncpg.SyntaxOrAccessError) as error:
            raise NoVectors(f"{_NEEDS_PGVECTOR} Postgres said: {error.args[0]}.") from None
        self._is_set_up = True

    async def space(self, model: str, probe: Vector) -> Space:
        async def known(connection: asyncpg.pool.PoolConnectionProxy) -> Space | None:
            for name, other in await connection.fetch(f"SELECT name, probe FROM {PREFIX} WHERE model = $1", model):
                if len(other) == len(probe) and sum(a * b for a, b in zip(probe, other, strict=True)) > _SAME_MODEL:
                    return Space(name, len(probe))
            return None

        async with self._pool.acquire() as connection:
            if space := await known(connection):
                return space
            async with connection.transaction():
                await connection.execute(f"SELECT pg_advisory_xact_lock({_SPACES_LOCK})")
                if space := await known(connection):
                    return space
                space = Space(secrets.token_hex(6), len(probe))
                await connection.execute(f"INSERT INTO {PREFIX} VALUES ($1, $2, $3)", space.name, model, probe)
                await connection.execute(f"""
                    CREATE TABLE {space.table} (
                        chunk_id bigint PRIMARY KEY REFERENCES knowledge_chunks ON DELETE CASCADE,
                        collection_id int NOT NULL,
                        source_id int NOT NULL,
                        embedding halfvec({space.dimensions}) NOT NULL
                    ) WITH (toast_tuple_target = 8160);
                    CREATE INDEX ON {space.table} (collection_id);
                    CREATE INDEX ON {space.table} (source_id)
                """)
                return space

    async def lacking(self, space: Space, collection: int) -> list[int]:
        """The passages that have no vector here."""
        query = f"""
        SELECT id FROM knowledge_chunks WHERE collection_id = $1
        EXCEPT SELECT chunk_id FROM {space.table} WHERE collection_id = $1 ORDER BY 1
        """
        return [row[0] for row in await self._pool.fetch(query, collection)]

    async def texts(self, passages: Sequence[int]) -> dict[int, str]:
        """What is embedded: a passage, after what says where it stands."""
        rows = await self._pool.fetch(
            "SELECT c.id, concat_ws(E'\\n', s.title, nullif(c.heading, ''), c.text) "
            "FROM knowledge_chunks c JOIN knowledge_sources s ON s.id = c.source_id WHERE c.id = ANY($1)",
            passages,
        )
        return {row[0]: row[1] for row in rows}

    async def add(self, space: Space, collection: int, vectors: dict[int, Vector]) -> None:
        """Those of passages that have gone meanwhile are dropped."""
        async with self._pool.acquire() as connection, connection.transaction():
            await connection.execute(LOCK, collection)
            await connection.executemany(
                f"INSERT INTO {space.table} SELECT id, collection_id, source_id, $2::real[]::halfvec "
                "FROM knowledge_chunks WHERE id = $1 ON CONFLICT DO NOTHING",
                vectors.items(),
            )

    async def mark_embedded(self, space: Space, collection: Collection) -> None:
        """Unless it has changed since it was read."""
        await self._pool.execute(
            "UPDATE knowledge_collections SET embedded_in = array_append(array_remove(embedded_in, $3), $3) "
            "WHERE id = $1 AND revision = $2",
            *(collection.id, collection.revision, space.name),
        )

    async def index(self, space: Space, collection: Collection) -> None:
        """Give a large collection its index. Searches and writes go on meanwhile."""
        if collection.passages < INDEXED_FROM or space.dimensions > _WIDEST_INDEXED:
            return
        name = f"{space.table}_of_{collection.id}"
        async with self._pool.acquire() as connection:
            if await connection.fetchval("SELECT indisvalid FROM pg_index WHERE indexrelid = to_regclass($1)", name):
                return
            try:
                # To wait for the lock would be to hold a snapshot that the other build waits for.
                if not await connection.fetchval("SELECT pg_try_advisory_lock($1, $2)", _INDEX_LOCK, collection.id):
                    return
                megabytes = min(64 + collection.passages * (2 * space.dimensions + 1000) // 2**20, 1024)
                # A parallel build needs that much shared memory, which a container lacks.
                await connection.execute(
                    f"SET maintenance_work_mem = '{megabytes}MB'; SET max_parallel_maintenance_workers = 0"
                )
                await connection.execute(f"DROP INDEX CONCURRENTLY IF EXISTS {name}")  # What a crash left.
                await connection.execute(
                    f"CREATE INDEX CONCURRENTLY {name} ON {space.table} USING hnsw (embedding halfvec_ip_ops) "
                    f"WHERE collection_id = {collection.id}"
                )
                await connection.execute(f"ANALYZE knowledge_chunks, knowledge_words, {space.table}")
            finally:
                with suppress(asyncpg.InterfaceError):
                    connection.terminate()  # The pool would keep its settings and its lock.

    async def keep_only(self, space: Space) -> None:
        """Drop other models' vectors, and the indexes of collections that are gone."""
        async with self._pool.acquire() as connection, connection.transaction():
            for row in await connection.fetch(f"DELETE FROM {PREFIX} WHERE name <> $1 RETURNING name", space.name):
                await connection.execute(f"DROP TABLE {Space(row[0], 0).table}")
            for row in await connection.fetch(
                "SELECT indexname FROM pg_indexes WHERE tablename = $1 AND starts_with(indexname, $1 || '_of_') "
                "EXCEPT SELECT $1 || '_of_' || id FROM knowledge_collections",
                space.table,
            ):
                await connection.execute(f"DROP INDEX {row[0]}")
