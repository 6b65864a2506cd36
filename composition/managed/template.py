"""From an agent and an environment to a template."""

from typing import Any
from urllib.parse import urlsplit

from ...ontology.errors import BadInput
from ...ontology.extensions import mcp_tool_name
from ...ontology.hosts import covering
from ...settings import DEFAULT_SLOT, Settings
from .agents import AgentDefinition, Cast
from .environments import CloudConfig, Limited
from .tools import ASK, BUILT_IN, AgentToolset, CustomTool, McpToolset

# A session waits for its client for as long as that takes, and the protocol limits only what it spends.
_BREAKER = {
    "max_turns_per_agent": 200,
    "step_timeout_seconds": 0,
    "session_timeout_seconds": 0,
    "thinking_model_overrides": None,
}


def served_as(agent: AgentDefinition, settings: Settings) -> dict[str, str]:
    """The operator's name for each of an agent's MCP servers. A worker connects to no others."""
    by_url = {server.url.rstrip("/"): name for name, server in settings.mcp_servers.items() if server.url}
    for server in agent.mcp_servers:
        if server.url.rstrip("/") not in by_url:
            raise BadInput(
                f"mcp_servers: the URL of {server.name!r} is not one that the operator has listed. "
                'Add it to config.toml, as [mcp_servers.NAME] with url = "...".'
            )
    names = {server.name: by_url[server.url.rstrip("/")] for server in agent.mcp_servers}
    if len(set(names.values())) < len(names):
        raise BadInput("mcp_servers: two have the same URL.")
    return names


def _tools(agent: AgentDefinition, settings: Settings) -> dict[str, list[Any]]:
    servers = served_as(agent, settings)
    held, excluded, asked, unasked, custom = [], [], [], [], []
    for tool in agent.tools:
        match tool:
            case AgentToolset():
                enabled = {ours: one for name, ours in BUILT_IN.items() if (one := tool.setting_of(name)).enabled}
                held += enabled
                asked += [name for name, setting in enabled.items() if setting.asks]
            case CustomTool():
                declared = tool.model_dump(include={"name", "description", "input_schema"})
                custom.append(declared | {"restricted": tool.permission_policy == ASK})
            case McpToolset():
                server = servers[tool.mcp_server_name]
                if tool.default_config.enabled:
                    held.append(every := f"mcp__{server}__*")
                    asked += [every] * tool.default_config.asks
                for config in tool.configs:
                    (held if config.enabled else excluded).append(name := mcp_tool_name(server, config.name))
                    (asked if config.asks else unasked).extend([name] * bool(config.enabled))
    lists = {
        "exclude_tools": excluded,
        "restricted_tools": asked,
        "unrestricted_tools": unasked,
        "client_tools": custom,
    }
    return {"tools": held} | {key: some for key, some in lists.items() if some}


def _model(name: str, settings: Settings) -> dict[str, str]:
    """Clients that move in name Claude. Where no slot serves it, they get the default model."""
    for slot_name, slot in sorted(settings.slots.items(), key=lambda item: item[0] != name):
        if name in (slot_name, slot.model):
            return {"preferred_instance": slot_name, "model_id": slot.model or name}
    is_stand_in = name.startswith("claude-") and not (settings.model or "").startswith("claude-")
    return {} if is_stand_in or name == DEFAULT_SLOT else {"model_id": name}


def node_for(node_id: str, agent: AgentDefinition, settings: Settings) -> dict[str, Any]:
    return {
        "id": node_id,
        "name": agent.name,
        "description": agent.description or "",
        "system_prompt": agent.system or "",
        "reasoning_effort": agent.model.effort and agent.model.effort.type,
        **_model(agent.model.id, settings),
        **_tools(agent, settings),
    }


def sandbox_for(config: CloudConfig, settings: Settings) -> dict[str, Any]:
    sandbox: dict[str, Any] = {"container_init_commands": config.packages.commands() or None}
    if not isinstance(network := config.networking, Limited):
        return sandbox
    if network.allow_package_managers and not settings.package_hosts:
        raise BadInput(
            "config.networking.allow_package_managers: the operator has not said which hosts those use. "
            "List them as package_hosts in config.toml."
        )
    hosts = [*network.allowed_hosts, *settings.package_hosts * network.allow_package_managers]
    return sandbox | {"network_policy": "AllowlistOnly" if hosts else "Isolated", "allowed_domains": hosts or None}


def _require_reachable_servers(cast: Cast, config: CloudConfig) -> None:
    if isinstance(network := config.networking, Limited) and not network.allow_mcp_servers:
        for server in (server for agent in cast.nodes.values() for server in agent.mcp_servers):
            url = urlsplit(server.url)
            if not covering(network.allowed_hosts, url.hostname or "", url.port or {"http": 80}.get(url.scheme, 443)):
                raise BadInput(f"The environment blocks the MCP server {server.name!r}. Set its allow_mcp_servers.")


def template_for(cast: Cast, config: CloudConfig, settings: Settings) -> dict[str, Any]:
    nodes = [node_for(name, agent, settings) for name, agent in cast.nodes.items()]
    _require_reachable_servers(cast, config)
    nodes[0]["is_supervisor"] = bool(cast.roster)
    team = {
        "topology": "hierarchical" if cast.roster else "single",
        "config": {"max_tokens": 8192, "context_window": 65536},
        "circuit_breaker": dict(_BREAKER),
        "nodes": nodes,
        **sandbox_for(config, settings),
    }
    return {"id": cast.lead.id, "name": cast.lead.name, "team": team}
