"""Pinning each agent of a run to a version, and to what the operator's roles allow it."""

from collections.abc import Sequence

from ..composition.schema import ProjectTemplate, SubagentDefaults, TeamNode
from ..ontology import events as ev
from ..ontology.access import Binding, Role
from ..ontology.content import title_of
from ..ontology.extensions import server_of
from ..store.access import Access
from .agents import SUBAGENT


async def with_versions(access: Access, template: ProjectTemplate, agents: dict[str, ev.Agent]) -> dict[str, ev.Agent]:
    """An agent is its resolved node. Where it runs, and on which model by default, is no part of it."""
    team, prefix = template.team, title_of(template.id) or "team"
    parts: dict[str, TeamNode | SubagentDefaults] = {node.id: node for node in team.nodes}
    parts |= {key: team.subagent_defaults or SubagentDefaults() for key in agents if key.startswith(SUBAGENT)}
    names = {key: f"{prefix}/{'+subagent' if key.startswith(SUBAGENT) else key}" for key in parts}
    versions = await access.pin_agents({names[key]: part.model_dump(mode="json") for key, part in parts.items()})
    pinned = {key: {"version": f"{name}@{versions[name]}"} for key, name in names.items()}
    return {key: agent.model_copy(update=pinned.get(key)) for key, agent in agents.items()}


def bound(
    agents: dict[str, ev.Agent], roles: Sequence[Role], project: str, stands_in_for: Sequence[Binding]
) -> dict[str, ev.Agent]:
    def bind(agent: ev.Agent, principals: Sequence[Binding]) -> ev.Agent:
        binding = Binding.of(role for role in roles if role.binds(agent.version or "", project)).acting_for(principals)
        changes = {
            # An MCP pattern is narrowed later, once the tools that it stands for are known.
            key: [tool for tool in tools if server_of(tool) or binding.permitted([tool])]
            for key, tools in (("tools", agent.tools), ("requestable", agent.requestable))
        }
        return agent.model_copy(update=changes | {"binding": binding})

    nodes = {key: bind(agent, stands_in_for) for key, agent in agents.items() if not key.startswith("@")}
    spawners = [agent.binding for agent in nodes.values() if "spawn_subagents" in agent.tools]
    return agents | nodes | {key: bind(agent, spawners) for key, agent in agents.items() if key.startswith(SUBAGENT)}
