"""What teams are made from: tools, roles and prompts; and the defaults of runs."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import Field

from ...activities.tools.catalog import load_library, local_tools
from ...composition.defaults import RunDefaults
from ...composition.fields import AgentType
from ...composition.library import Profile, Role, RoleKind
from ...composition.loading import parse
from ...ontology.base import Public
from ...ontology.errors import BadInput, Conflict, NotFound
from ...ontology.operators import Label
from ...ontology.saved import Prompt, PromptText, Prose, Sent, Slug
from ...settings import DEFAULT_SLOT
from .context import Admin, Client, RowId, Stored
from .paging import Page, Paging

router = APIRouter(prefix="/api", tags=["Library"])

Names = Annotated[list[Label], Field(max_length=1000)]


class ToolEntry(Public):
    name: str
    group: str | None
    description: str


class Vocabulary(Public):
    tools: list[ToolEntry]
    profiles: dict[str, Profile]
    recipes: list[str]
    topologies: list[str]
    slots: list[str]


class RoleText(Sent):
    name: Label
    role: Prose = ""
    kind: RoleKind = "content"
    description: Prose = ""
    system_prompt: Prose = ""
    prompt_id: Annotated[int, Field(ge=1, lt=2**31)] | None = None
    """A saved prompt, which then is the system prompt."""
    tools: Names = Field(default_factory=list)
    profiles: Names = Field(default_factory=list)
    mcp_servers: Names | None = None
    requires_evidence: bool | None = None
    agent_type: AgentType | None = None
    model_slot: Label = "writing"


class RoleEntry(RoleText):
    id: str
    saved: bool


@router.get("/library")
async def get_vocabulary(client: Client) -> Vocabulary:
    library = load_library(client.settings)
    tools = [ToolEntry(name=t.name, group=t.group, description=t.description) for t in local_tools().values()]
    served = [
        ToolEntry(name=f"mcp__{name}__*", group=name, description=f"Every tool of the MCP server {name}.")
        for name in library.mcp_servers
    ]
    return Vocabulary(
        tools=tools + served,
        profiles=dict(library.profiles),
        recipes=list(library.recipes),
        topologies=list(dict.fromkeys(recipe.topology for recipe in library.recipes.values())),
        slots=list(dict.fromkeys([DEFAULT_SLOT, *client.settings.slots])),
    )


async def _roles(client: Client, store: Stored) -> dict[str, RoleEntry]:
    saved = await store.library.read()
    return {
        name: RoleEntry.model_construct(
            **role.model_dump(),
            id=name,
            saved=name in saved.roles,
            prompt_id=saved.prompt_ids.get(name),
        )
        for name, role in sorted(load_library(client.settings).with_roles(saved.roles).roles.items())
    }


@router.get("/roles")
async def list_roles(client: Client, store: Stored, paging: Paging) -> Page[RoleEntry]:
    return paging.of(list((await _roles(client, store)).values()))


@router.get("/roles/{role_id}")
async def get_role(role_id: str, client: Client, store: Stored) -> RoleEntry:
    if role := (await _roles(client, store)).get(role_id):
        return role
    raise NotFound(f"No role {role_id!r}.")


@router.put("/roles/{role_id}")
async def save_role(role_id: Slug, text: RoleText, _: Admin, client: Client, store: Stored) -> RoleEntry:
    """Templates can then name it as a `role_id`."""
    library, role = load_library(client.settings), Role(**text.model_dump(by_alias=False, exclude={"prompt_id"}))
    if role_id in library.roles:
        raise Conflict(f"The role {role_id!r} comes from the library's files. Choose another id.")
    if problems := list(library.with_roles({role_id: role}).inconsistencies()):
        raise BadInput(" ".join(problem.removeprefix(f"roles.json: {role_id}.") for problem in problems[:20]))
    await store.library.set_role(role_id, role, text.prompt_id)
    return await get_role(role_id, client, store)


@router.delete("/roles/{role_id}", status_code=204)
async def delete_role(role_id: Slug, _: Admin, store: Stored) -> None:
    for team in await store.teams.listed():
        if any(node.role_id == role_id for node in parse(team.template)[0].team.nodes):
            raise Conflict(f"The team {team.id!r} uses this role.")
    await store.library.remove_role(role_id)


@router.get("/prompts")
async def list_prompts(store: Stored, paging: Paging) -> Page[Prompt]:
    return paging.cut(await store.library.prompts(paging.offset, paging.reach))


@router.post("/prompts", status_code=201)
async def create_prompt(text: PromptText, _: Admin, store: Stored) -> Prompt:
    return await store.library.add_prompt(text)


@router.get("/prompts/{prompt_id}")
async def get_prompt(prompt_id: RowId, store: Stored) -> Prompt:
    return await store.library.prompt(prompt_id)


@router.put("/prompts/{prompt_id}")
async def change_prompt(prompt_id: RowId, text: PromptText, _: Admin, store: Stored) -> Prompt:
    return await store.library.change_prompt(prompt_id, text)


@router.delete("/prompts/{prompt_id}", status_code=204)
async def delete_prompt(prompt_id: RowId, _: Admin, store: Stored) -> None:
    await store.library.remove_prompt(prompt_id)


@router.get("/settings")
async def get_settings(store: Stored) -> RunDefaults:
    return (await store.library.read()).defaults


@router.put("/settings")
async def replace_settings(defaults: RunDefaults, _: Admin, store: Stored) -> RunDefaults:
    await store.library.set_defaults(defaults)
    return defaults
