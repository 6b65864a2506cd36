"""One search: the best passages by words and by meaning, each then scored by both."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

import asyncpg

from ...ontology.knowledge import Collection, Hit
from .vectors import INDEXED_FROM, Space, Vector
from .words import CANDIDATES, Terms, identifiers, lexemes, plain_words

# What a match of all the query's words adds to a cosine. `bench/knowledge.py` tunes it.
WORDS_WEIGHT = 0.4

_FROM_EACH_HALF = 40
# The best plan depends on how large the collections are and how common the words.
_BEGIN = "SET LOCAL plan_cache_mode = force_custom_plan; SET LOCAL jit = off; SET LOCAL hnsw.ef_search = 100"
_IN_SCOPE = "(collection_id = ANY($1::int[]) OR source_id = ANY($2::int[]))"
_COUNTS = f"""
SELECT lexeme, (SELECT coalesce(sum(passages), 0) FROM knowledge_words WHERE collection_id = ANY($1) AND word = lexeme)
FROM unnest(tsvector_to_array({lexemes("$2", "$3")})) lexeme
"""


@dataclass(frozen=True)
class Scope:
    whole: Sequence[Collection]
    partly: Sequence[Collection] = ()
    sources: Sequence[int] = ()  # What is searched of the second.

    @property
    def collections(self) -> list[Collection]:
        return [*self.whole, *self.partly]


@dataclass(frozen=True)
class Meaning:
    space: Space
    vector: Vector


class Searches:
    def __init__(self, pool: asyncpg.Pool) -> None:
        self._pool = pool

    async def sources_matching(self, collections: Sequence[Collection], patterns: Sequence[str]) -> dict[int, int]:
        """Sources with their collections, by globs on a path, a folder or a title."""
        escapes = str.maketrans({"\\": "\\\\", "%": "\\%", "_": "\\_", "*": "%", "?": "_"})
        likes = [pattern.translate(escapes) + below for pattern in patterns for below in ("", "/%")]
        rows = await self._pool.fetch(
            "SELECT id, collection_id FROM knowledge_sources WHERE collection_id = ANY($1) AND title ILIKE ANY($2)",
            *([collection.id for collection in collections], likes),
        )
        return {row[0]: row[1] for row in rows}

    async def best(
        self, scope: Scope, words: str, meaning: Meaning | None, limit: int, words_weight: float = WORDS_WEIGHT
    ) -> list[Hit]:
        names = {collection.id: collection.name for collection in scope.collections}
        counts = await self._pool.fetch(_COUNTS, list(names), plain_words(words), identifiers(words))
        terms = Terms({row[0]: row[1] for row in counts}, sum(one.passages for one in scope.collections))
        depth = max(limit, _FROM_EACH_HALF)
        halves = await asyncio.gather(self._by_words(scope, terms, depth), self._by_meaning(scope, meaning, depth))
        rows = await self._scored([row[0] for half in halves for row in half], terms, meaning)

        # A passage that has no vector yet is taken to be as near as the middle one of those that have.
        cosines = sorted(row["cosine"] for row in rows if row["cosine"] is not None)
        usual, hits = cosines[len(cosines) // 2] if cosines else 0, dict[tuple[str, str], Hit]()

        def score(row: asyncpg.Record) -> float:
            return (usual if row["cosine"] is None else row["cosine"]) + words_weight * row["matched"]

        for row in sorted(rows, key=score, reverse=True):
            if len(hits) < limit:
                hit = Hit(**row, collection=names[row["collection_id"]], score=round(score(row), 4))
                hits.setdefault((hit.source, hit.text), hit)  # Folders may overlap.
        return list(hits.values())

    async def _by_words(self, scope: Scope, terms: Terms, depth: int) -> list[asyncpg.Record]:
        if not (nets := list(terms.nets())):
            return []
        caught = " UNION ALL ".join(
            f"(SELECT id, {terms.score('$3', '$4')} AS score FROM knowledge_chunks "
            f"WHERE {_IN_SCOPE} AND words @@ ${n}::text::tsquery LIMIT {CANDIDATES})"
            for n in range(5, 5 + len(nets))
        )
        return await self._fetch(
            f"SELECT DISTINCT id, score FROM ({caught}) caught ORDER BY score DESC, id LIMIT {depth}",
            *([one.id for one in scope.whole], scope.sources, terms.queries, terms.weights, *nets),
        )

    async def _by_meaning(self, scope: Scope, meaning: Meaning | None, depth: int) -> list[asyncpg.Record]:
        if meaning is None:
            return []
        large = [one.id for one in scope.whole if one.passages >= INDEXED_FROM]
        nearest = " UNION ALL ".join(
            f"(SELECT chunk_id FROM {meaning.space.table} WHERE {condition} "
            f"ORDER BY embedding <#> $3::real[]::halfvec LIMIT {depth})"
            for condition in (_IN_SCOPE, *(f"collection_id = {collection}" for collection in large))
        )
        small = [one.id for one in scope.whole if one.id not in large]
        return await self._fetch(nearest, small, scope.sources, meaning.vector)

    async def _scored(self, passages: list[int], terms: Terms, meaning: Meaning | None) -> list[asyncpg.Record]:
        cosine, vector = "NULL", []
        if meaning:
            cosine = f"SELECT -(embedding <#> $4::real[]::halfvec) FROM {meaning.space.table} WHERE chunk_id = c.id"
            vector = [meaning.vector]
        return await self._fetch(
            f"""
            SELECT c.collection_id, source_id, text, heading, first_line, last_line, page, kind, title AS source,
                updated_at, {terms.score("$2", "$3")} AS matched, ({cosine}) AS cosine
            FROM knowledge_chunks c JOIN knowledge_sources s ON s.id = source_id WHERE c.id = ANY($1) ORDER BY c.id
            """,
            *(passages, terms.queries, terms.weights, *vector),
        )

    async def _fetch(self, query: str, *arguments: object) -> list[asyncpg.Record]:
        async with self._pool.acquire() as connection, connection.transaction():
            await connection.execute(_BEGIN)
            return await connection.fetch(query, *arguments)
