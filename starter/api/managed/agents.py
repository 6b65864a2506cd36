"""Agents. Each version is a row of Longshift's own agents, under the agent's id."""

import hashlib
import json
from typing import Annotated, Any

from fastapi import APIRouter, Query
from sqlmodel.ext.asyncio.session import AsyncSession

from ....activities.managed.casting import agent_at, agents_at, require_free_names, usable_agent
from ....composition.managed import agents as spec
from ....composition.managed.agents import Agent, AgentDefinition, AgentReference
from ....composition.managed.template import served_as
from ....composition.managed.wire import MetadataPatch, Wire, checked, merged, patched, require_distinct
from ....ontology.errors import BadInput, Conflict
from ....settings import Settings
from ....store.database import Store
from ....store.managed import Resource, row_in
from ....store.tables import AgentRow
from ..context import Client, Stored
from .paging import Listing, Page, Paging, page_of

router = APIRouter(prefix="/agents", tags=["Managed Agents: agents"])


class AgentChange(Wire):
    """What is left out stays. The rest is checked as a new agent's fields are."""

    version: spec.Version | None = None
    name: str | None = None
    model: str | dict[str, Any] | None = None
    description: str | None = None
    system: str | None = None
    tools: list[dict[str, Any]] | None = None
    mcp_servers: list[dict[str, Any]] | None = None
    skills: list[dict[str, Any]] | None = None
    multiagent: dict[str, Any] | None = None
    execution_identity: dict[str, Any] | None = None
    metadata: MetadataPatch = None

    def applied_to(self, old: dict[str, Any]) -> AgentDefinition:
        new = old | self.given("version") | {"metadata": patched(old["metadata"], self.metadata)}
        model = {"id": new["model"]} if isinstance(new["model"], str) else new["model"]
        new["model"] = model and {"effort": old["model"]["effort"]} | model
        new["multiagent"] = merged(old["multiagent"], new["multiagent"])
        return checked(AgentDefinition, new)


async def _settled(store: Store, settings: Settings, agent: AgentDefinition, own_id: str | None) -> dict[str, Any]:
    """The definition to store, with a version for each agent of its roster."""
    require_free_names(agent)
    served_as(agent, settings)
    members = []
    for member in agent.members:
        if not isinstance(member, AgentReference) or member.id == own_id:
            members.append({"type": "self"})
        elif (found := await usable_agent(store, member)).members:
            raise BadInput(f"multiagent: {found.id} has a roster of its own, and rosters are one level deep.")
        else:
            members.append(found.reference.model_dump())
    try:
        require_distinct((member.get("id", "self") for member in members), "multiagent")
    except ValueError as error:
        raise BadInput(str(error)) from None
    return agent.model_dump(mode="json") | {"multiagent": agent.multiagent_with(members)}


def _add_version(session: AsyncSession, head: Resource, definition: dict[str, Any]) -> AgentRow:
    """The number is part of the definition, because going back to an earlier one makes a new version here."""
    definition = definition | head.body
    digest = hashlib.sha256(json.dumps(definition, sort_keys=True).encode()).hexdigest()
    row = AgentRow(name=head.id, **head.body, digest=digest, definition=definition, created_at=head.updated_at)
    session.add_all([head, row])
    return row


@router.post("")
async def create_agent(new: AgentDefinition, store: Stored, client: Client) -> Agent:
    definition, head = await _settled(store, client.settings, new, None), Resource.new("agent", {"version": 1})
    async with store.managed.transaction() as session:
        return agent_at(head, _add_version(session, head, definition))


@router.get("")
async def list_agents(store: Stored, listing: Listing) -> Page[Agent]:
    cut = await listing.rows(store, "agent")
    return page_of(cut, await agents_at(store, [(head, None) for head in cut.data]))


@router.get("/{agent_id}")
async def get_agent(agent_id: str, store: Stored, version: Annotated[spec.Version | None, Query()] = None) -> Agent:
    return (await agents_at(store, [(await store.managed.get("agent", agent_id), version)]))[0]


@router.post("/{agent_id}")
async def update_agent(agent_id: str, change: AgentChange, store: Stored, client: Client) -> Agent:
    """Makes the next version, unless nothing changes. With `version`, it is refused if that is not the newest."""
    while True:
        head = await store.managed.live("agent", agent_id)
        if change.version not in (None, newest := head.body["version"]):
            raise Conflict(f"version: the agent is at version {newest}, not {change.version}.")
        [row] = (await store.managed.agent_versions([(agent_id, newest)])).values()
        old = {key: value for key, value in row.definition.items() if key != "version"}
        if (definition := await _settled(store, client.settings, change.applied_to(old), agent_id)) == old:
            return agent_at(head, row)
        async with store.managed.transaction() as session:
            if (head := (await row_in(session, "agent", agent_id, lock=True)).require_live()).body["version"] == newest:
                head.rewrite({"version": newest + 1})
                return agent_at(head, _add_version(session, head, definition))


@router.post("/{agent_id}/archive")
async def archive_agent(agent_id: str, store: Stored) -> Agent:
    """Its sessions go on, and no new one can use it."""
    return (await agents_at(store, [(await store.managed.archive("agent", agent_id), None)]))[0]


@router.get("/{agent_id}/versions")
async def list_agent_versions(agent_id: str, store: Stored, paging: Paging) -> Page[Agent]:
    head = await store.managed.get("agent", agent_id)
    below = min(head.body["version"] + 1, paging.cursor or 2**31)
    cut = paging.cut(range(below - 1, 0, -1), lambda version: version)
    return page_of(cut, await agents_at(store, [(head, version) for version in cut.data]))
