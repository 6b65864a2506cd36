"""Memories, summaries and lessons."""

from typing import Annotated

from fastapi import APIRouter, Depends

from ...ontology.memory import PERSON, Entry, Erasure, Kind, NewEntry, Revision
from ...ontology.operators import Label
from ...ontology.saved import Sent, Token
from ...store.memory.entries import Filter, Shown
from ...store.memory.ledger import Author, no_entry
from .context import Admin, RowId, Stored, Who, require_project
from .paging import Page, Paging

router = APIRouter(prefix="/api/memory", tags=["Memory"])


class Sharing(Sent):
    project: Label
    move: bool = False
    """Forget the original."""


def _sees(who: Token, entry: Entry) -> bool:
    """A new project may take a deleted one's name, but its token does not get what that one left."""
    return who.sees(entry.project if entry.project_id else None)


async def _seen_entry(entry_id: RowId, store: Stored, who: Who) -> Entry:
    if not _sees(who, entry := await store.memory.get(entry_id)):
        raise no_entry(entry_id)
    return entry


async def _author(who: Who) -> Author:
    return Author(PERSON + who.name)


SeenEntry = Annotated[Entry, Depends(_seen_entry)]
By = Annotated[Author, Depends(_author)]


@router.get("")
async def list_memory(
    store: Stored,
    who: Who,
    paging: Paging,
    kind: Kind | None = None,
    project: str | None = None,
    agent: str | None = None,
    run: str | None = None,
    q: str | None = None,
    show: Shown = "current",
    orphaned: bool = False,
) -> Page[Entry]:
    """Newest first. `orphaned` keeps to what deleted projects left."""
    wanted = Filter(kind, project, agent, run, q, show, orphaned, who.projects)
    return paging.cut(await store.memory.listed(wanted, paging.reach, paging.cursor), lambda entry: entry.id)


@router.post("", status_code=201)
async def add_memory(new: NewEntry, store: Stored, who: Who, by: By) -> Entry:
    require_project(who, new.project)
    return await store.memory.add(new, by)


@router.post("/rebuild")
async def rebuild_memory(store: Stored, _: Admin) -> dict[str, int]:
    """Fill the three tables anew from the versions, and count their rows."""
    return await store.memory.rebuild()


@router.get("/{entry_id}")
async def get_memory(entry: SeenEntry) -> Entry:
    return entry


@router.get("/{entry_id}/versions")
async def list_memory_versions(entry: SeenEntry, store: Stored, paging: Paging) -> Page[Entry]:
    """Newest first."""
    return paging.cut(await store.memory.versions(entry.id, paging.reach, paging.offset))


@router.patch("/{entry_id}")
async def revise_memory(entry: SeenEntry, revision: Revision, store: Stored, by: By) -> Entry:
    return await store.memory.revise(entry.id, revision, by)


@router.delete("/{entry_id}", status_code=204)
async def forget_memory(entry: SeenEntry, store: Stored, by: By) -> None:
    """It is no longer offered. Its versions stay."""
    await store.memory.forget(entry.id, by)


@router.post("/{entry_id}/restore")
async def restore_memory(entry: SeenEntry, store: Stored, by: By) -> Entry:
    """Offer again what was forgotten or has expired."""
    return await store.memory.restore(entry.id, by)


@router.post("/{entry_id}/erase")
async def erase_memory(entry: SeenEntry, store: Stored, who: Who, by: By) -> Erasure:
    """Blank the text of every version for good, and say which runs and copies still hold it."""
    left = await store.memory.erase(entry.id, by)
    copies = [copy for copy in left.copies if _sees(who, await store.memory.get(copy))]
    runs = [run for run in left.runs if who.sees(await store.runs.project_of(run))]
    return Erasure(id=entry.id, runs=runs, copies=copies)


@router.post("/{entry_id}/share", status_code=201)
async def share_memory(entry: SeenEntry, sharing: Sharing, store: Stored, who: Who, by: By) -> Entry:
    """Returns the other project's copy."""
    require_project(who, sharing.project)
    return await store.memory.share(entry.id, sharing.project, by, move=sharing.move)
