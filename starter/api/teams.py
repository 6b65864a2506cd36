"""Templates to start from, and the teams that the Designer saves."""

from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter
from pydantic import Field

from ...activities.sandbox.mounts import require_allowed
from ...activities.saved import read_template
from ...composition.designer import settle_edit
from ...composition.library import Library
from ...composition.loading import Loaded, UnknownName, load, parse, read_shipped, shipped_ids
from ...composition.resolver import Grant, resolve
from ...composition.schema import ProjectTemplate, TeamConfig
from ...ontology.base import Public
from ...ontology.errors import BadInput, NotFound
from ...ontology.saved import Prose, Sent, Slug, TeamVersion
from ...settings import Settings
from ...store.database import Store
from ...store.teams import no_team
from ..designing import require_own_id
from .context import CHANGES_NOTHING, Admin, Client, Stored, WholeLibrary
from .paging import Page, Paging

router = APIRouter(prefix="/api", tags=["Teams"])

_LARGEST_TEAM = 1_000_000  # With its message, it has to fit into one Temporal payload.


class TemplateCard(Public):
    id: str
    name: str
    description: str
    icon: str
    category: str
    topology: str
    agents: list[str]
    saved: bool
    version: int | None

    @classmethod
    def of(cls, written: Any, version: int | None, library: Library) -> "TemplateCard":
        template = parse(written)[0]
        team = template.team if version else resolve(template.team, library).team
        agents = [node.name or node.id for node in team.nodes]
        about = template.model_dump(include={"id", "name", "description", "icon", "category"})
        return cls(**about, topology=team.topology, agents=agents, saved=bool(version), version=version)


class WholeTemplate(Public):
    template: dict[str, Any]
    saved: bool
    version: int | None


class Draft(Sent):
    template: dict[str, Any]
    based_on: Slug | None = None
    """The template or team that this is an edit of. Its agents keep the tools and models that they arrive with."""


class Save(Draft):
    base_version: Annotated[int, Field(ge=1, lt=2**31)] | None = None
    """The version that was edited. Null makes a new team."""
    note: Prose | None = None


class Checked(Public):
    template: dict[str, Any] | None = None
    problems: list[str] = Field(default_factory=list)
    warnings: list[str] = Field(default_factory=list)
    grants: list[Grant] = Field(default_factory=list)


async def _settled(written: Any, based_on: str | None, store: Store, library: Library, settings: Settings) -> Loaded:
    previous = TeamConfig()
    if based_on:
        previous = parse(await read_template(store, based_on))[0].team
        previous = resolve(previous, library).team if based_on in shipped_ids() else previous
    loaded = load(written, library, resolver=partial(settle_edit, previous))
    if settings.local_worker:
        require_allowed(loaded.template.team, settings)
    if len(loaded.template.model_dump_json().encode()) > _LARGEST_TEAM:
        raise BadInput(f"The team is over {_LARGEST_TEAM:,} bytes.")
    return loaded


def _bare(lines: list[str]) -> list[str]:
    return [line.removeprefix("template: ") for line in lines]


@router.get("/templates")
async def list_templates(store: Stored, library: WholeLibrary, paging: Paging) -> Page[TemplateCard]:
    """Saved teams, then the shipped templates."""
    saved = [(team.template, team.version) for team in await store.teams.listed()]
    page = paging.of([*saved, *((read_shipped(name), None) for name in shipped_ids())])
    return Page(data=[TemplateCard.of(*entry, library) for entry in page.data], next_page=page.next_page)


@router.get("/templates/{template_id}")
async def get_template(template_id: str, store: Stored, library: WholeLibrary) -> WholeTemplate:
    if saved := await store.teams.newest(template_id):
        return WholeTemplate(template=saved.template, saved=True, version=saved.version)
    try:
        template = load(read_shipped(template_id), library).template
    except UnknownName as error:
        raise NotFound(str(error)) from None
    return WholeTemplate(template=template.model_dump(mode="json"), saved=False, version=None)


@router.get("/template-schema")
async def get_template_schema() -> dict[str, Any]:
    return ProjectTemplate.model_json_schema()


@router.post("/teams/check", openapi_extra=CHANGES_NOTHING)
async def check_team(draft: Draft, client: Client, store: Stored, library: WholeLibrary) -> Checked:
    """What saving this would give, or why it cannot be saved."""
    try:
        loaded = await _settled(draft.template, draft.based_on, store, library, client.settings)
    except BadInput as error:
        return Checked(problems=_bare(str(error).splitlines()))
    return Checked(
        template=loaded.template.model_dump(mode="json"), warnings=_bare(loaded.warnings), grants=loaded.grants
    )


@router.get("/teams")
async def list_teams(store: Stored, paging: Paging) -> Page[TeamVersion]:
    return paging.of(await store.teams.listed())


@router.get("/teams/{team_id}")
async def get_team(team_id: Slug, store: Stored) -> TeamVersion:
    if team := await store.teams.newest(team_id):
        return team
    raise no_team(team_id)


@router.put("/teams/{team_id}")
async def save_team(
    team_id: Slug, save: Save, admin: Admin, client: Client, store: Stored, library: WholeLibrary
) -> TeamVersion:
    """Adds a version. The id then works wherever a shipped template's does."""
    require_own_id(team_id)
    based_on = team_id if save.base_version and await store.teams.newest(team_id) else save.based_on
    template = (await _settled(save.template, based_on, store, library, client.settings)).template
    template.id, template.name = team_id, template.name or team_id
    return await store.teams.save(team_id, save.base_version, template.model_dump(mode="json"), admin.name, save.note)


@router.delete("/teams/{team_id}", status_code=204)
async def delete_team(team_id: Slug, _: Admin, store: Stored) -> None:
    """With all its versions. Runs keep the copy that they pinned."""
    await store.teams.remove(team_id)


@router.get("/teams/{team_id}/versions")
async def list_team_versions(team_id: Slug, store: Stored, paging: Paging) -> Page[TeamVersion]:
    """Newest first."""
    await get_team(team_id, store)
    return paging.cut(await store.teams.versions(team_id, paging.offset, paging.reach))
