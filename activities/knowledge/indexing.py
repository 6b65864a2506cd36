"""Getting sources into the store. Text goes first, and vectors follow, so a model that is away loses nothing."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import Literal

from ...composition.packs import Pack
from ...ontology.content import one_line
from ...ontology.knowledge import Collection, NewNote, Saved
from ...settings import Settings
from ...store.database import Store
from ...store.knowledge.sources import Document
from ...store.knowledge.vectors import NoVectors, Space
from ..workspace.folder import Folder
from .embedding import embed
from .files import Listing, content_of, digest_of, document_of, listing_of
from .passages import Unreadable, markdown, storable

BY_WORDS_ONLY = "Until then, passages are found by their words only."

_BATCH = 32
_SECONDS_AFTER_A_WRITE = 10


@dataclass(frozen=True)
class FileDone:
    path: str
    outcome: Literal["same", "changed", "removed"]
    problem: str | None = None


@dataclass(frozen=True)
class Backlog:
    """The passages that have no vector in a space."""

    space: Space
    passages: list[tuple[Collection, list[int]]]

    def __len__(self) -> int:
        return sum(len(lacking) for _, lacking in self.passages)


class Indexer:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store.knowledge, settings

    async def write_note(self, project: int, note: NewNote, author: str, run_id: str | None = None) -> Saved:
        """A note is known by what it says, so writing it again adds nothing."""
        title, content = one_line(storable(note.title), 200), storable(note.content)
        digest, passages = digest_of(f"{title}\n{content}".encode()), await asyncio.to_thread(list, markdown(content))
        document = Document("note", digest, title, digest, passages, author=author, run_id=run_id)
        return await self.add(project, note.collection, document)

    async def add(self, project: int, collection_name: str, document: Document) -> Saved:
        collection = await self._store.collections.ensure(project, collection_name)
        source = await self._store.sources.put(collection.id, document)
        try:
            await self.catch_up(await self.space(), await self.afresh([collection]), _SECONDS_AFTER_A_WRITE)
        except NoVectors as error:
            return Saved(source=source, notice=f"{error} {BY_WORDS_ONLY}")
        return Saved(source=source, notice=None)

    async def follow(
        self, project: int | None, collection: Collection, folder: Folder, listing: Listing
    ) -> AsyncIterator[FileDone]:
        """Make a collection's files those of a listing, one at a time."""
        sources = self._store.sources
        known = await sources.files(collection.id)
        for path in known.keys() - listing.files.keys():
            if not any(closed == "." or path.startswith(f"{closed}/") for closed in listing.closed):
                await sources.remove(known[path]["id"], project)
                yield FileDone(path, "removed")
        for path in listing.files:
            had = known.get(path)
            if document := await asyncio.to_thread(self._if_changed, folder, path, had["digest"] if had else None):
                await sources.put(collection.id, document)
            problem = document.problem if document else had["problem"] if had else None
            yield FileDone(path, "changed" if document else "same", f"{path}: {problem}" if problem else None)

    def _if_changed(self, folder: Folder, path: str, digest: str | None) -> Document | None:
        try:
            content = content_of(folder, path, self._settings.max_file_mb)
        except (Unreadable, OSError) as error:
            problem = f"cannot be read: {error.strerror}" if isinstance(error, OSError) else str(error)
            return None if problem == digest else Document("file", path, path, problem, problem=problem)
        return None if digest_of(content) == digest else document_of("file", path, content)

    async def packs(self, packs: Sequence[Pack]) -> list[Collection]:
        """Their collections, brought up to date with their folders."""
        for pack in packs:
            folder = Folder(pack.folder, "/")
            listing = await asyncio.to_thread(listing_of, folder, ".")
            listing.files.pop(Pack.MANIFEST, None)
            if (collection := await self._store.collections.ensure(None, pack.name)).fingerprint != listing.fingerprint:
                async for _ in self.follow(None, collection, folder, listing):
                    pass
                await self._store.collections.set_fingerprint(collection.id, listing.fingerprint)
        return await self._store.collections.packs([pack.name for pack in packs]) if packs else []

    async def afresh(self, collections: Sequence[Collection]) -> list[Collection]:
        return [fresh for one in collections if (fresh := await self._store.collections.get(one.id))]

    async def space(self) -> Space:
        """That of today's model. Raises NoVectors, and downloads nothing where Postgres could not use it."""
        await self._store.vectors.set_up()
        embedded = await embed(self._settings, [], in_bulk=True)
        return await self._store.vectors.space(embedded.model, embedded.probe)

    async def backlog(self, space: Space, collections: Sequence[Collection]) -> Backlog:
        """Small collections come first, so that a large one does not hold up a note."""
        behind = sorted((one for one in collections if space.name not in one.embedded_in), key=lambda c: c.passages)
        return Backlog(space, [(one, await self._store.vectors.lacking(space, one.id)) for one in behind])

    async def work_off(self, backlog: Backlog) -> AsyncIterator[int]:
        """Yields how many passages are done. What is done is kept, wherever this stops."""
        vectors, done = self._store.vectors, 0
        for collection, lacking in backlog.passages:
            for start in range(0, len(lacking), _BATCH):
                texts = await vectors.texts(batch := lacking[start : start + _BATCH])
                embedded = await embed(self._settings, list(texts.values()), in_bulk=True)
                if await vectors.space(embedded.model, embedded.probe) != backlog.space:
                    raise NoVectors("The embedding model has just changed. `longshift knowledge reindex` catches up.")
                await vectors.add(backlog.space, collection.id, dict(zip(texts, embedded.vectors, strict=True)))
                yield (done := done + len(batch))
            await vectors.mark_embedded(backlog.space, collection)

    async def catch_up(self, space: Space, collections: Sequence[Collection], seconds: float) -> int:
        """Embed what lacks a vector for about this long. Returns how many passages still do."""
        backlog, deadline = await self.backlog(space, collections), time.monotonic() + seconds
        async for done in self.work_off(backlog):
            if time.monotonic() > deadline and done < len(backlog):
                return len(backlog) - done
        return 0
