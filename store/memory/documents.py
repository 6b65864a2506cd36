"""Memory stores. Each is a project that never runs, whose memories are documents with paths."""

import hashlib
import unicodedata
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from dataclasses import astuple, dataclass
from datetime import datetime
from typing import Any, Literal

import asyncpg

from ...ontology.base import Frozen
from ...ontology.errors import BadInput, Conflict, NotFound
from ..managed import Period
from ..tables import Project
from .ledger import NEWEST, Author, Ledger, ledger_of

Operation = Literal["created", "modified", "deleted"]

LARGEST_DOCUMENT = 102_400
_LONGEST_PATH, _DEEPEST_PATH = 1024, 20
_PATH = "coalesce(path, '/' || id || '.md')"  # `longshift memory add` gives none.
_OPERATION = "CASE WHEN version = 1 THEN 'created' WHEN state = 'active' THEN 'modified' ELSE 'deleted' END"
_IN_STORE = "FROM memory_versions v WHERE deleted_with = $1"
_CURRENT = f"{_IN_STORE} AND state = 'active' AND {NEWEST}"
_COLUMNS = (
    f"number, id, {_PATH} AS path, content, {_OPERATION} AS operation,"
    " actor, actor_run, created_at, updated_at, redacted_at, redacted_by"
)


class PathTaken(Conflict):
    pass


class Outdated(Conflict):
    pass


class Document(Frozen):
    """As one of its versions left it."""

    number: int  # Of the version.
    id: int
    path: str
    content: str
    operation: Operation
    actor: str
    actor_run: str | None
    created_at: datetime
    updated_at: datetime
    redacted_at: datetime | None
    redacted_by: str | None

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.content.encode()).hexdigest()


@dataclass(frozen=True)
class VersionFilter:
    number: int | None = None
    id: int | None = None
    operation: Operation | None = None
    actor: str | None = None
    run: str | None = None
    before: int | None = None


def _checked_path(path: str) -> str:
    root, *segments = path.split("/")
    is_plain = not any(
        unicodedata.category(letter) in ("Cc", "Cf", "Cs", "Zl", "Zp") for letter in path[:_LONGEST_PATH]
    )
    if root or not 0 < len(segments) <= _DEEPEST_PATH or {"", ".", ".."} & set(segments):
        raise BadInput(f"path: must be like /notes/todo.md, with up to {_DEEPEST_PATH} parts, none empty, '.' or '..'.")
    if not (
        is_plain and len(path.encode(errors="replace")) <= _LONGEST_PATH and unicodedata.is_normalized("NFC", path)
    ):
        raise BadInput(f"path: must be up to {_LONGEST_PATH:,} bytes in Unicode's form NFC, with no control character.")
    return path


def _checked_content(content: str) -> str:
    if "\0" in content or len(content.encode(errors="replace")) > LARGEST_DOCUMENT:
        raise BadInput(f"content: must be text of up to {LARGEST_DOCUMENT:,} bytes.")
    return content


class Shelf:
    """One store's documents, to read."""

    def __init__(self, database: Any, project: Project) -> None:
        self._database, self._project = database, project

    async def paths(self) -> dict[str, int]:
        """In order, each with its document's id."""
        rows = await self._database.fetch(f"SELECT {_PATH}, id {_CURRENT}", self._project.id)
        return dict(sorted(map(tuple, rows)))

    async def documents(self, ids: Collection[int]) -> dict[int, Document]:
        rows = await self._database.fetch(f"SELECT {_COLUMNS} {_CURRENT} AND id = ANY($2)", self._project.id, ids)
        return {row["id"]: Document(**row) for row in rows}

    async def document(self, document_id: int) -> Document:
        if found := (await self.documents([document_id])).get(document_id):
            return found
        raise NotFound("The store has no such memory.")

    async def at(self, path: str) -> Document | None:
        found = (await self.paths()).get(path)
        return (await self.documents([found])).get(found) if found else None

    async def versions(self, wanted: VersionFilter, written: Period, limit: int) -> list[Document]:
        """Newest first."""
        terms = ["number =", "id =", f"{_OPERATION} =", "actor =", "actor_run =", "number::bigint <"]
        terms += [f"updated_at {sign}" for sign in (">", ">=", "<", "<=")]
        pairs = zip(terms, (*astuple(wanted), *astuple(written)), strict=True)
        given = {term: value for term, value in pairs if value is not None}
        where = "".join(f" AND {term} ${place}" for place, term in enumerate(given, 3))
        query = f"SELECT {_COLUMNS} {_IN_STORE}{where} ORDER BY number DESC LIMIT $2"
        return [Document(**row) for row in await self._database.fetch(query, self._project.id, limit, *given.values())]

    async def version(self, number: int) -> Document:
        if found := await self.versions(VersionFilter(number=number), Period(), 1):
            return found[0]
        raise NotFound("The store has no such version.")


class Desk(Shelf):
    """One store's documents, in a transaction in which nobody else changes them."""

    def __init__(self, ledger: Ledger, project: Project, by: Author) -> None:
        super().__init__(ledger.connection, project)
        self._ledger, self._by = ledger, by

    async def was_done(self) -> bool:
        """By an earlier try of the same call."""
        return await self._ledger.caused_by(self._by.cause) is not None

    async def create(self, path: str, content: str) -> Document:
        fields = {"path": await self._free(path), "content": _checked_content(content), "memory_type": "long_term"}
        return await self.document((await self._ledger.create(self._project, "memory", self._by, **fields)).id)

    async def change(self, old: Document, path: str | None, content: str | None, sha256: str | None = None) -> Document:
        """A repeat of a change that was made is no conflict."""
        path, content = old.path if path is None else path, old.content if content is None else content
        if (path, content) != (old.path, old.content):
            _require_hash(old, sha256)
            fields = {"path": await self._free(path, old.id), "content": _checked_content(content)}
            await self._ledger.change(await self._ledger.newest(old.id), "revised", self._by, **fields)
        return await self.document(old.id)

    async def delete(self, old: Document, sha256: str | None = None) -> None:
        _require_hash(old, sha256)
        await self._ledger.change(await self._ledger.newest(old.id), "forgotten", self._by, state="forgotten")

    async def redact(self, number: int) -> Document:
        """A deletion keeps the text for `longshift memory restore`, so one that came next loses it too."""
        version = await self.version(number)
        if any(newest.number == number for newest in (await self.documents([version.id])).values()):
            raise Conflict("This is the memory's current version. Change or delete the memory first.")
        await self._database.execute(
            "UPDATE memory_versions v SET content = '', path = NULL, fingerprint = NULL, redacted_at = now(),"
            " redacted_by = $2 FROM memory_versions named WHERE named.number = $1 AND v.id = named.id"
            " AND v.redacted_at IS NULL AND (v.number = $1 OR (v.version = named.version + 1 AND v.state <> 'active'))",
            *(number, self._by.actor),
        )
        return await self.version(number)

    async def _free(self, path: str, own_id: int | None = None) -> str:
        folder = f"{_checked_path(path)}/"
        for other, other_id in (await self.paths()).items():
            if other_id != own_id and (folder.startswith(f"{other}/") or other.startswith(folder)):
                raise PathTaken(f"path: the memory at {other} is in its way.")
        return path


def _require_hash(document: Document, sha256: str | None) -> None:
    if sha256 not in (None, document.sha256):
        raise Outdated("The memory's content has another hash by now. Read it again.")


class Documents:
    def __init__(self, pool: asyncpg.Pool) -> None:
        self._pool = pool

    async def shelf(self, store_id: str) -> Shelf:
        return Shelf(self._pool, await self._project(store_id))

    @asynccontextmanager
    async def desk(self, store_id: str, by: Author) -> AsyncIterator[Desk]:
        project = await self._project(store_id)
        async with ledger_of(self._pool, project.id) as ledger:
            yield Desk(ledger, project, by)

    async def _project(self, store_id: str) -> Project:
        if row := await self._pool.fetchrow("SELECT * FROM projects WHERE name = $1", store_id):
            return Project(**row)
        raise NotFound(f"The memory store {store_id} has been deleted.")
