"""The resolver: from a team as written to the team that runs. Resolving twice changes nothing."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import pairwise

from .gpu_services import services_of
from .library import Library, Recipe, Role
from .schema import SubagentDefaults, TeamConfig, TeamEdge, TeamNode

_FILLED_FROM_ROLE = ("name", "role", "description", "system_prompt")
_WIRING = {
    "reply",
    "delegate",
    "read_plan",
    "update_plan",
    "spawn_subagents",
}  # The topology needs these, so they cannot be excluded.
_KINDS_THAT_EDIT = ("content", "code", "test")


@dataclass(frozen=True)
class Grant:
    """A tool that the resolver added, and why."""

    node: str
    tool: str
    reason: str


@dataclass(frozen=True)
class Resolution:
    team: TeamConfig
    grants: list[Grant]


def resolve(team: TeamConfig, library: Library) -> Resolution:
    return _resolve(team, library, kept=())


def resolve_designer_save(team: TeamConfig, previous: TeamConfig, library: Library) -> Resolution:
    """Resolve an edited team without undoing the edit.

    An agent that was already on the team, or that arrives with tools, keeps its tools and model.
    """
    already_there = {node.id for node in previous.nodes}
    if team.gpu_services == derived_services(previous, library):  # They follow the tools, until someone sets them.
        team = team.model_copy(update={"gpu_services": None})
    return _resolve(team, library, kept={n.id for n in team.nodes if n.tools or n.id in already_there})


def _resolve(written: TeamConfig, library: Library, kept: Collection[str]) -> Resolution:
    team = written.model_copy(deep=True)
    if team.recipe:
        _apply_recipe(team, library.recipes[team.recipe])
    grants: list[Grant] = []
    for node in team.nodes:
        agent = _Agent(node, library, grants)
        agent.take_role_flags()
        if node.id in kept:
            agent.wire(team.topology)
        else:
            agent.fill_from_role()
            agent.expand_profiles()
            agent.wire(team.topology)
            agent.allow_edits()
        if team.topology == "dynamic-parallel" and node is lead_of(team):
            agent.grant(["spawn_subagents", "reply"], "lead of a dynamic-parallel team")
        agent.derive_servers()
    if team.gpu_services is None:
        team.gpu_services = derived_services(team, library)
    return Resolution(team, grants)


def derived_services(team: TeamConfig, library: Library) -> list[str] | None:
    holders = filter(None, [*team.nodes, team.subagent_defaults])
    return services_of((tool for holder in holders for tool in usable_tools(holder, library)), team.image_model) or None


def lead_of(team: TeamConfig) -> TeamNode:
    return next((node for node in team.nodes if node.is_supervisor), team.nodes[0])


def within_reach(team: TeamConfig, agent_id: str) -> list[str]:
    """Whom an agent may give work to. Only a hierarchical team reads its edges."""
    if team.topology == "hierarchical" and team.edges:
        return list(dict.fromkeys(edge.to for edge in team.edges if edge.source == agent_id and edge.to != agent_id))
    return [node.id for node in team.nodes if node.id != agent_id and not node.is_supervisor]


def _apply_recipe(team: TeamConfig, recipe: Recipe) -> None:
    team.topology = recipe.topology
    team.circuit_breaker = team.circuit_breaker or recipe.circuit_breaker.model_copy(deep=True)
    if team.edges or len(team.nodes) < 2:
        return
    ids = [node.id for node in team.nodes]
    lead = lead_of(team).id
    pairs = {
        "none": [],
        "chain": pairwise(ids),
        "ring": pairwise([*ids, ids[0]]),
        "star": [(lead, other) for other in ids if other != lead],
    }[recipe.edges]
    team.edges = [TeamEdge.model_validate({"from": source, "to": to}) for source, to in pairs]


class _Agent:
    """The rules that apply to one node."""

    def __init__(self, node: TeamNode, library: Library, grants: list[Grant]) -> None:
        self.node = node
        self.library = library
        self.grants = grants
        self.role: Role | None = library.roles[node.role_id] if node.role_id else None

    def grant(self, tools: Iterable[str], reason: str) -> None:
        for tool in tools:
            if tool not in self.node.tools:
                self.node.tools.append(tool)
                self.grants.append(Grant(self.node.id, tool, reason))

    def unless_excluded(self, tools: Iterable[str]) -> list[str]:
        return [tool for tool in tools if tool not in (self.node.exclude_tools or ())]

    def take_role_flags(self) -> None:
        for name in ("requires_evidence", "agent_type"):
            if self.role and getattr(self.node, name) is None:
                setattr(self.node, name, getattr(self.role, name))

    def fill_from_role(self) -> None:
        node, role = self.node, self.role
        if role is None:
            return
        for name in _FILLED_FROM_ROLE:
            setattr(node, name, getattr(node, name) or getattr(role, name))
        if not node.tools:
            self.grant(self.unless_excluded(role.tools), f"role {node.role_id}")
        if node.mcp_servers is None and role.mcp_servers is not None:
            node.mcp_servers = list(role.mcp_servers)

        choice = self.library.model_policy[role.model_slot]
        pinned_elsewhere = node.preferred_instance not in (None, choice.instance)
        if not (node.model_id or node.use_team_model or pinned_elsewhere):
            node.model_id = choice.model_id
            node.preferred_instance = choice.instance
            node.max_tokens = node.max_tokens or choice.max_tokens

    def expand_profiles(self) -> None:
        excluded = set(self.node.exclude_tools or ()) - _WIRING
        self.node.tools = [tool for tool in dict.fromkeys(self.node.tools) if tool not in excluded]
        for name in self.node.profiles or ():
            self.grant(self.unless_excluded(self.library.profiles[name].tools), f"profile {name}")

    def wire(self, topology: str) -> None:
        if not self.node.is_supervisor:
            self.grant(["reply"], "every worker ends its work with reply")
        elif topology in ("hierarchical", "sequential"):
            self.grant(["delegate", "reply"], f"supervisor of a {topology} team")
            if "create_plan" in self.node.tools:
                self.grant(["read_plan", "update_plan"], "a supervisor that plans keeps its plan current")

    def allow_edits(self) -> None:
        if self.role is None or self.role.kind not in _KINDS_THAT_EDIT or "write_file" not in self.node.tools:
            return
        if "reporter" not in (self.node.profiles or self.role.profiles):
            self.grant(self.unless_excluded(["edit_file"]), f"a {self.role.kind} role that writes also edits")

    def derive_servers(self) -> None:
        if self.node.mcp_servers is None:
            self.node.mcp_servers = self.library.groups_of(self.node.tools)


def usable_tools(node: TeamNode | SubagentDefaults, library: Library) -> list[str]:
    """A resolved node's tools, less those whose group its `mcp_servers` leaves out."""
    known = filter(library.has_tool, node.tools)
    return [tool for tool in known if node.mcp_servers is None or library.group_of(tool) in (None, *node.mcp_servers)]


def requestable_tools(node: TeamNode, library: Library) -> list[str]:
    """What the node's profiles, or else its role's, let it be granted while it runs."""
    profiles = node.profiles or (library.roles[node.role_id].profiles if node.role_id else [])
    wanted = dict.fromkeys(tool for name in profiles for tool in library.profiles[name].requestable)
    return [tool for tool in wanted if tool not in (*node.tools, *(node.exclude_tools or ()))]
