"""Memory stores. Each has a project, named by its id, that holds its memories."""

from typing import Annotated, Literal

from fastapi import APIRouter
from pydantic import Field

from ....composition.managed.wire import Metadata, MetadataPatch, Name, Stamped, Wire, checked, patched
from ....store.managed import Resource
from ....store.tables import Project
from ..context import Client, Stored
from .paging import Listing, Page

router = APIRouter(prefix="/memory_stores", tags=["Managed Agents: memory stores"])


class NewMemoryStore(Wire):
    name: Name
    description: Annotated[str, Field(max_length=1024)] = ""
    metadata: Metadata = Field(default_factory=dict)


class MemoryStore(NewMemoryStore, Stamped):
    type: Literal["memory_store"] = "memory_store"


class MemoryStoreChange(Wire):
    name: str | None = None
    description: str | None = None
    metadata: MetadataPatch = None


class DeletedMemoryStore(Wire):
    type: Literal["memory_store_deleted"] = "memory_store_deleted"
    id: str


@router.post("")
async def create_memory_store(new: NewMemoryStore, store: Stored) -> MemoryStore:
    row = Resource.new("memory_store", new.model_dump())
    async with store.managed.transaction() as session:
        session.add_all([row, Project.unplaced(row.id).sqlmodel_update({"description": "A memory store."})])
    return MemoryStore.of(row)


@router.get("")
async def list_memory_stores(store: Stored, listing: Listing) -> Page[MemoryStore]:
    return await listing.of(store, "memory_store", MemoryStore.of)


@router.get("/{memory_store_id}")
async def get_memory_store(memory_store_id: str, store: Stored) -> MemoryStore:
    return MemoryStore.of(await store.managed.get("memory_store", memory_store_id))


@router.post("/{memory_store_id}")
async def update_memory_store(memory_store_id: str, change: MemoryStoreChange, store: Stored) -> MemoryStore:
    async with store.managed.changing("memory_store", memory_store_id) as row:
        fields = change.model_dump(exclude_none=True) | {"metadata": patched(row.body["metadata"], change.metadata)}
        row.rewrite(checked(NewMemoryStore, row.body | fields).model_dump())
    return MemoryStore.of(row)


@router.post("/{memory_store_id}/archive")
async def archive_memory_store(memory_store_id: str, store: Stored) -> MemoryStore:
    """It can still be read, also by the sessions that have it."""
    return MemoryStore.of(await store.managed.archive("memory_store", memory_store_id))


@router.delete("/{memory_store_id}")
async def delete_memory_store(memory_store_id: str, store: Stored, client: Client) -> DeletedMemoryStore:
    """With its memories and all their versions."""
    await store.managed.get("memory_store", memory_store_id)
    if await store.runs.project_named(memory_store_id):
        await client.delete_project(memory_store_id)
    await store.managed.remove("memory_store", memory_store_id)
    return DeletedMemoryStore(id=memory_store_id)
