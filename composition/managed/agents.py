"""Agents, and the rosters of those that coordinate others."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from .tools import AgentToolset, CustomTool, McpServerUrl, McpToolset, Tool
from .wire import Description, Metadata, Name, Stamped, Unsupported, Wire, null_as, require_distinct, variant

Version = Annotated[int, Field(ge=1, lt=2**31)]
_EFFORTS = ("low", "medium", "high", "xhigh")


def _short_for(key: str, **rest: str) -> BeforeValidator:
    return BeforeValidator(lambda value: {key: value, **rest} if isinstance(value, str) else value)


class Effort(Wire):
    type: Annotated[Literal["low", "medium", "high", "xhigh"], variant(*_EFFORTS)]


class ModelConfig(Wire):
    id: Name
    effort: Annotated[Effort | None, _short_for("type")] = None
    speed: Annotated[Literal["standard"], variant("standard"), null_as("standard")] = "standard"
    inference_geo: Unsupported = None


class AgentReference(Wire):
    type: Literal["agent"]
    id: str
    version: Version | None = None


class Itself(Wire):
    type: Literal["self"]


class Disabled(Wire):
    type: Literal["disabled"] = "disabled"


def _switched_off(value: object) -> object:
    if value is None:
        raise ValueError('is enabled by default, which is not supported by Longshift. Send {"type": "disabled"}.')
    return value


OnByDefault = Annotated[
    Disabled, variant("disabled"), BeforeValidator(_switched_off), Field(default=None, validate_default=True)
]
Off = Annotated[Disabled, variant("disabled"), null_as({}), Field(default_factory=Disabled)]
Model = Annotated[ModelConfig, _short_for("id")]
Reference = Annotated[AgentReference, _short_for("id", type="agent")]
_Member = Annotated[
    AgentReference | Itself, Field(discriminator="type"), variant("agent", "self"), _short_for("id", type="agent")
]
Roster = Annotated[list[_Member], Field(min_length=1, max_length=20)]


class Coordinator(Wire):
    type: Literal["coordinator"]
    agents: Roster


class Subagents(Wire):
    type: Literal["enabled"]
    inline_agents: OnByDefault
    predefined_agents: Roster


class Multiagent20261001(Wire):
    type: Literal["multiagent_20261001"]
    advisor: Off
    subagents: Annotated[Subagents | Disabled, Field(discriminator="type")]
    workflows: OnByDefault


class ServiceAccount(Wire):
    type: Literal["service_account"] = "service_account"


Multiagent = Annotated[Coordinator | Multiagent20261001, Field(discriminator="type")]
Tools = Annotated[list[Tool], Field(max_length=256), null_as([])]
McpServers = Annotated[list[McpServerUrl], Field(max_length=20), null_as([])]
System = Annotated[Annotated[str, Field(max_length=100_000)] | None, BeforeValidator(lambda text: text or None)]
NoSkills = Annotated[list[Unsupported], BeforeValidator(lambda value: value or []), Field(max_length=20)]


class AgentDefinition(Wire):
    name: Name
    model: Model
    description: Annotated[Description | None, BeforeValidator(lambda text: text or None)] = None
    system: System = None
    tools: Tools = Field(default_factory=list)
    mcp_servers: McpServers = Field(default_factory=list)
    skills: NoSkills = Field(default_factory=list)
    multiagent: Multiagent | None = None
    execution_identity: Annotated[ServiceAccount, null_as({}), variant("service_account")] = ServiceAccount()
    metadata: Metadata = Field(default_factory=dict)

    @model_validator(mode="after")
    def _has_a_toolset_for_each_server(self) -> Self:
        servers = [server.name for server in self.mcp_servers]
        served = [tool.mcp_server_name for tool in self.tools if isinstance(tool, McpToolset)]
        require_distinct(servers, "mcp_servers")
        require_distinct(served, "tools")
        require_distinct((tool.type for tool in self.tools if isinstance(tool, AgentToolset)), "tools")
        require_distinct((tool.name for tool in self.tools if isinstance(tool, CustomTool)), "tools")
        for name in sorted(set(servers) ^ set(served)):
            raise ValueError(f"{name!r} must be both in mcp_servers and, as an mcp_toolset, in tools.")
        return self

    @property
    def members(self) -> list[AgentReference | Itself]:
        match self.multiagent:
            case Coordinator(agents=members) | Multiagent20261001(subagents=Subagents(predefined_agents=members)):
                return members
        return []

    def multiagent_with(self, members: list[dict[str, Any]]) -> dict[str, Any] | None:
        shown = self.multiagent and self.multiagent.model_dump(mode="json")
        if not (shown and members):
            return shown
        if "agents" in shown:
            return shown | {"agents": members}
        return shown | {"subagents": shown["subagents"] | {"predefined_agents": members}}


class Agent(AgentDefinition, Stamped):
    """One version. Its roster names versions too, and itself by its id."""

    type: Literal["agent"] = "agent"
    version: int

    @property
    def reference(self) -> AgentReference:
        return AgentReference(type="agent", id=self.id, version=self.version)

    def in_thread(self) -> dict[str, Any]:
        hidden = {"multiagent", "metadata", "created_at", "updated_at", "archived_at"}
        return self.model_dump(mode="json", exclude=hidden)


class AgentWithOverrides(Wire):
    type: Literal["agent_with_overrides"]
    id: str
    version: Version | None = None
    model: Model | None = None
    system: System = None
    tools: Tools = Field(default_factory=list)
    mcp_servers: McpServers = Field(default_factory=list)
    skills: NoSkills = Field(default_factory=list)


AgentChoice = Annotated[
    AgentReference | AgentWithOverrides, Field(discriminator="type"), _short_for("id", type="agent")
]


class Cast(Wire):
    """An agent, and the agents of its roster."""

    lead: Agent
    roster: list[Agent]

    @property
    def nodes(self) -> dict[str, Agent]:
        """By the ids of their nodes, which the lead calls them by. The lead is first."""
        nodes: dict[str, Agent] = {}
        for agent in (self.lead, *self.roster):
            name = re.sub(r"\W+", "-", agent.name.lower()).strip("-")[:60] or "agent"
            while name in nodes:
                name = f"{name}-{len(nodes) + 1}"
            nodes[name] = agent
        return nodes

    def shown(self) -> dict[str, Any]:
        """As a session's `agent`."""
        members = [agent.in_thread() for agent in self.roster]
        return self.lead.in_thread() | {"multiagent": self.lead.multiagent_with(members)}
