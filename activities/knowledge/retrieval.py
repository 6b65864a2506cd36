"""What a search may see, and the search itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from ...composition.packs import Pack
from ...ontology.knowledge import PACK, Collection, Found
from ...settings import Settings
from ...store.database import Store
from ...store.knowledge.searching import Meaning, Scope
from ...store.knowledge.vectors import NoVectors
from .embedding import embed
from .indexing import BY_WORDS_ONLY, Indexer
from .passages import storable

_CATCH_UP_SECONDS = 2


@dataclass(frozen=True)
class Reach:
    """It can only narrow what a project may read. Nothing in a template opens another project's knowledge."""

    project: int
    collections: Sequence[str] = ()  # None named is all.
    packs: Sequence[Pack] = ()
    filters: Sequence[str] = ()


def _tidy(name: str) -> str:
    return storable(name).strip().replace("\\", "/").removeprefix("./").rstrip("/")


def _is_named(collection: Collection, patterns: Sequence[str]) -> bool:
    name = collection.name.casefold()
    return any(
        pattern in (name, name.removeprefix(f"{PACK}:")) or fnmatchcase(name, pattern)
        for pattern in (_tidy(written).casefold() for written in patterns)
    )


class Retriever:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings, self._indexer = store.knowledge, settings, Indexer(store, settings)

    async def search(self, reach: Reach, query: str, limit: int) -> Found:
        scope, query = await self.scope(reach), storable(query)
        if not scope.collections:  # No model is fetched to search nothing.
            return Found(hits=[])
        meaning = notice = None
        try:
            meaning = await self.meaning(query)
            if behind := await self._indexer.catch_up(meaning.space, scope.collections, _CATCH_UP_SECONDS):
                notice = (
                    f"{behind:,} passages are not embedded yet, and are found by their words only. "
                    "A seed job or `longshift knowledge reindex` catches up."
                )
        except NoVectors as error:
            notice = f"{error} {BY_WORDS_ONLY}"
        return Found(hits=await self._store.searches.best(scope, query, meaning, limit), notice=notice)

    async def meaning(self, query: str) -> Meaning:
        await self._store.vectors.set_up()
        embedded = await embed(self._settings, [query])
        return Meaning(await self._store.vectors.space(embedded.model, embedded.probe), embedded.vectors[0])

    async def scope(self, reach: Reach) -> Scope:
        readable = await self._store.collections.readable(reach.project)
        targeted = [one for one in readable if not reach.collections or _is_named(one, reach.collections)]
        collections = [one for one in (*targeted, *await self._indexer.packs(reach.packs)) if one.passages]
        if not reach.filters:
            return Scope(collections)
        whole = [one for one in collections if _is_named(one, reach.filters)]
        others = [one for one in collections if one not in whole]
        sources = await self._store.searches.sources_matching(others, list(map(_tidy, reach.filters)))
        return Scope(whole, [one for one in others if one.id in sources.values()], list(sources))
