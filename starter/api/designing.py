"""Quick Create and role sync."""

from asyncio import Semaphore
from typing import Annotated

from fastapi import APIRouter, HTTPException
from pydantic import Field

from ...composition.quick_create.needs import NEEDS
from ...ontology.base import Public
from ...ontology.designs import Designed, NoDesign, Synced, Wish
from ...ontology.operators import Label
from ...ontology.saved import Sent, Slug
from ..designing import design_on_a_worker, require_free_id, save_design, sync_team
from .context import Admin, Client, Stored, WholeLibrary
from .paging import Page, Paging

router = APIRouter(prefix="/api", tags=["Teams"])

_MOST_DESIGNS_AT_ONCE = 4
_designing = Semaphore(_MOST_DESIGNS_AT_ONCE)


class NeedEntry(Public):
    id: str
    label: str
    covered: bool  # By some role in the library.


class Creation(Wish):
    save: Slug | None = None
    """The id to save the team under. Null saves nothing."""


class Sync(Sent):
    take: Annotated[list[Label], Field(max_length=5000)] = Field(default_factory=list)
    """Edits that give way to their role, each as AGENT.FIELD."""
    base_version: Annotated[int, Field(ge=1, lt=2**31)] | None = None
    """The version whose changes were looked at."""


@router.get("/quick-create/needs")
async def list_needs(library: WholeLibrary, paging: Paging) -> Page[NeedEntry]:
    return paging.of(
        [
            NeedEntry(id=name, label=need.label, covered=need.is_granted or need.role_in(library) is not None)
            for name, need in NEEDS.items()
        ]
    )


@router.post("/quick-create")
async def quick_create(creation: Creation, admin: Admin, client: Client, store: Stored) -> Designed:
    """A worker's model designs a team for the brief. The answer waits for it."""
    if creation.save:
        await require_free_id(store, creation.save)
    if _designing.locked():
        raise HTTPException(429, f"{_MOST_DESIGNS_AT_ONCE} teams are being designed. Try again.", {"Retry-After": "5"})
    try:
        async with _designing:
            designed = await design_on_a_worker(client, Wish(**creation.model_dump(exclude={"save"})))
    except NoDesign as error:  # A 503 would have clients retry, and pay, by themselves.
        raise HTTPException(424, str(error)) from None
    return await save_design(store, designed, creation.save, admin.name) if creation.save else designed


@router.get("/teams/{team_id}/sync")
async def preview_role_sync(team_id: Slug, store: Stored, library: WholeLibrary) -> Synced:
    """What a sync would change, and which edits it would keep."""
    return await sync_team(store, library, team_id, author=None)


@router.post("/teams/{team_id}/sync")
async def sync_roles(team_id: Slug, sync: Sync, admin: Admin, store: Stored, library: WholeLibrary) -> Synced:
    """Brings the agents up to date with their roles, as a new version if anything changes."""
    return await sync_team(store, library, team_id, author=admin.name, take=sync.take, base_version=sync.base_version)
