"""The memories of a store, and their versions."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query
from pydantic import Field

from ....composition.managed.wire import Wire, null_as
from ....ontology.memory import PERSON
from ....store.database import Store
from ....store.memory.documents import Desk, Document, Operation, Outdated, PathTaken, Shelf, VersionFilter
from ....store.memory.ledger import Author
from ..context import Stored, Who
from ..paging import Window
from ..problems import TypedConflict
from .paging import Created, Page, Paging, page_of

router = APIRouter(prefix="/memory_stores/{memory_store_id}", tags=["Managed Agents: memory stores"])

View = Literal["basic", "full"]
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
_MOST_IN_FULL = 20


class NewMemory(Wire):
    path: str
    content: Annotated[str, null_as("")]


class Precondition(Wire):
    type: Literal["content_sha256"]
    content_sha256: Sha256


class MemoryChange(Wire):
    path: str | None = None
    content: str | None = None
    precondition: Precondition | None = None


class _Stored(Wire):
    id: str
    memory_store_id: str
    created_at: datetime
    path: str | None = None
    content: str | None = None
    content_sha256: str | None = None
    content_size_bytes: int | None = None


class StoredMemory(_Stored):
    type: Literal["memory"] = "memory"
    memory_version_id: str
    updated_at: datetime


class StoredMemoryVersion(_Stored):
    type: Literal["memory_version"] = "memory_version"
    memory_id: str
    operation: Operation
    created_by: dict[str, str] | None
    redacted_at: datetime | None
    redacted_by: dict[str, str] | None


class MemoryPrefix(Wire):
    type: Literal["memory_prefix"] = "memory_prefix"
    path: str


class DeletedMemory(Wire):
    type: Literal["memory_deleted"] = "memory_deleted"
    id: str


def _number(prefix: str, written: str) -> int:
    """Nothing has the number 0."""
    return int(match[1]) if (match := re.fullmatch(rf"{prefix}_([1-9][0-9]{{0,8}})", written)) else 0


def _actor(name: str | None, run: str | None = None) -> dict[str, str] | None:
    if run:
        return {"type": "session_actor", "session_id": run}
    return {"type": "api_actor", "api_key_id": name.removeprefix(PERSON)} if name else None


def _text(document: Document, view: View) -> dict[str, Any]:
    content = document.content if view == "full" else None
    return {"content": content, "content_sha256": document.sha256, "content_size_bytes": len(document.content.encode())}


def _fitted(window: Window, view: View) -> Window:
    return Window(min(window.limit, _MOST_IN_FULL), window.cursor) if view == "full" else window


@dataclass(frozen=True)
class _Opened:
    store: Store
    id: str
    by: Author

    async def shelf(self) -> Shelf:
        return await self.store.documents.shelf(self.id)

    @asynccontextmanager
    async def desk(self) -> AsyncIterator[Desk]:
        await self.store.managed.live("memory_store", self.id)
        try:
            async with self.store.documents.desk(self.id, self.by) as desk:
                yield desk
        except PathTaken as error:
            raise TypedConflict("memory_path_conflict_error", str(error)) from None
        except Outdated as error:
            raise TypedConflict("memory_precondition_failed_error", str(error)) from None

    def memory(self, document: Document, view: View) -> StoredMemory:
        return StoredMemory(
            id=f"mem_{document.id}",
            memory_store_id=self.id,
            memory_version_id=f"memver_{document.number}",
            **document.model_dump(include={"path", "created_at", "updated_at"}),
            **_text(document, view),
        )

    def version(self, document: Document, view: View) -> StoredMemoryVersion:
        has_text = not document.redacted_at and document.operation != "deleted"
        return StoredMemoryVersion(
            id=f"memver_{document.number}",
            memory_store_id=self.id,
            memory_id=f"mem_{document.id}",
            operation=document.operation,
            path=None if document.redacted_at else document.path,
            created_at=document.updated_at,
            created_by=_actor(document.actor, document.actor_run),
            redacted_at=document.redacted_at,
            redacted_by=_actor(document.redacted_by),
            **_text(document, view) if has_text else {},
        )


async def _opened(memory_store_id: str, store: Stored, who: Who) -> _Opened:
    return _Opened(store, (await store.managed.get("memory_store", memory_store_id)).id, Author(PERSON + who.name))


Opened = Annotated[_Opened, Depends(_opened)]


@router.post("/memories")
async def create_stored_memory(new: NewMemory, opened: Opened, view: View = "basic") -> StoredMemory:
    async with opened.desk() as desk:
        return opened.memory(await desk.create(new.path, new.content), view)


@router.get("/memories")
async def list_stored_memories(
    opened: Opened,
    paging: Paging,
    path_prefix: Annotated[str, Query(pattern=r"^/(.*/)?$")] = "/",
    depth: Annotated[int, Query(ge=0, le=1)] = 0,
    view: View = "basic",
) -> Page[StoredMemory | MemoryPrefix]:
    """By path. With `depth=1`, what is deeper comes as its folder."""
    shelf, items = await opened.shelf(), dict[str, int]()
    for path, number in (await shelf.paths()).items():
        name, slash, _ = path.removeprefix(path_prefix).partition("/")
        if path.startswith(path_prefix):
            items |= {f"{path_prefix}{name}/": 0} if depth and slash else {path: number}
    cut = _fitted(paging, view).of(list(items))
    found = await shelf.documents([items[path] for path in cut.data])
    present = [path for path in cut.data if not items[path] or items[path] in found]
    return page_of(cut, [opened.memory(found[items[p]], view) if items[p] else MemoryPrefix(path=p) for p in present])


@router.get("/memories/{memory_id}")
async def get_stored_memory(memory_id: str, opened: Opened, view: View = "full") -> StoredMemory:
    return opened.memory(await (await opened.shelf()).document(_number("mem", memory_id)), view)


@router.post("/memories/{memory_id}")
async def update_stored_memory(
    memory_id: str, change: MemoryChange, opened: Opened, view: View = "basic"
) -> StoredMemory:
    expected = change.precondition.content_sha256 if change.precondition else None
    async with opened.desk() as desk:
        old = await desk.document(_number("mem", memory_id))
        return opened.memory(await desk.change(old, change.path, change.content, expected), view)


@router.delete("/memories/{memory_id}")
async def delete_stored_memory(
    memory_id: str, opened: Opened, expected_content_sha256: Sha256 | None = None
) -> DeletedMemory:
    """Its versions stay."""
    async with opened.desk() as desk:
        await desk.delete(await desk.document(_number("mem", memory_id)), expected_content_sha256)
    return DeletedMemory(id=memory_id)


@router.get("/memory_versions")
async def list_stored_memory_versions(
    opened: Opened,
    paging: Paging,
    created: Created,
    memory_id: str | None = None,
    operation: Operation | None = None,
    session_id: str | None = None,
    api_key_id: Annotated[str | None, Query(description="A token's name")] = None,
    view: View = "basic",
) -> Page[StoredMemoryVersion]:
    window, number = _fitted(paging, view), None if memory_id is None else _number("mem", memory_id)
    wanted = VersionFilter(None, number, operation, api_key_id and PERSON + api_key_id, session_id, window.cursor)
    cut = window.cut(await (await opened.shelf()).versions(wanted, created, window.reach), lambda one: one.number)
    return page_of(cut, [opened.version(version, view) for version in cut.data])


@router.get("/memory_versions/{memory_version_id}")
async def get_stored_memory_version(memory_version_id: str, opened: Opened, view: View = "full") -> StoredMemoryVersion:
    return opened.version(await (await opened.shelf()).version(_number("memver", memory_version_id)), view)


@router.post("/memory_versions/{memory_version_id}/redact")
async def redact_stored_memory_version(memory_version_id: str, opened: Opened) -> StoredMemoryVersion:
    """Blanks its text and its path for good, also in an archived store."""
    async with opened.store.documents.desk(opened.id, opened.by) as desk:
        return opened.version(await desk.redact(_number("memver", memory_version_id)), "basic")
