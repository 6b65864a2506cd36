"""Reading an agent's versions, and those that its roster names."""

from collections.abc import Sequence

from ...composition.managed.agents import Agent, AgentDefinition, AgentReference, AgentWithOverrides, Cast
from ...composition.managed.tools import CustomTool
from ...composition.managed.wire import checked
from ...ontology.errors import BadInput
from ...store.database import Store
from ...store.managed import Missing, Resource
from ...store.tables import AgentRow
from ..tools.catalog import local_tools


def agent_at(head: Resource, version: AgentRow) -> Agent:
    """`self` is stored as it is, so that each version's roster has that very version."""
    agent = Agent.of(head, **version.definition, updated_at=version.created_at)
    members = [(one if isinstance(one, AgentReference) else agent.reference).model_dump() for one in agent.members]
    return Agent.model_validate(dict(agent, multiagent=agent.multiagent_with(members))) if members else agent


async def agents_at(store: Store, wanted: Sequence[tuple[Resource, int | None]]) -> list[Agent]:
    keys = [(head.id, version or head.body["version"]) for head, version in wanted]
    found = await store.managed.agent_versions(keys)
    for name, version in (key for key in keys if key not in found):
        raise Missing("agent", f"{name}@{version}")
    return [agent_at(head, found[key]) for (head, _), key in zip(wanted, keys, strict=True)]


async def usable_agent(store: Store, choice: AgentReference | AgentWithOverrides) -> Agent:
    return (await agents_at(store, [(await store.managed.live("agent", choice.id), choice.version)]))[0]


async def cast_of(store: Store, choice: AgentReference | AgentWithOverrides) -> Cast:
    lead = await usable_agent(store, choice)
    if overrides := choice.given("type", "id", "version"):
        lead = checked(Agent, dict(lead) | overrides)
        require_free_names(lead)
    members = [member for member in lead.members if isinstance(member, AgentReference)]
    return Cast(lead=lead, roster=[lead if one.id == lead.id else await usable_agent(store, one) for one in members])


def require_free_names(agent: AgentDefinition) -> None:
    for name in (tool.name for tool in agent.tools if isinstance(tool, CustomTool)):
        if name in local_tools() or name.startswith("mcp__"):
            raise BadInput(f"tools: {name!r} is a name of Longshift's own tools. Rename the custom tool.")
