"""What a template must get right beyond its types. Each check yields `path: problem. Fix.` lines."""

import re
from collections.abc import Iterator

from ..ontology.errors import choices
from ..ontology.obligations import Obligation
from ..ontology.plans import MAX_PLAN_STEPS, WRITERS
from .container_checks import container_flaws
from .library import Library
from .quick_create.needs import NEEDS
from .resolver import lead_of, usable_tools, within_reach
from .schema import ProjectTemplate, SubagentDefaults, TeamConfig

_EFFORTS = ("", "none", "off", "low", "medium", "high", "xhigh")
_PLANNING = {"create_plan", "update_plan"}


def broken_references(team: TeamConfig, library: Library) -> Iterator[str]:
    """Names that point at nothing. The resolver needs these to be clean."""
    if not team.nodes:
        yield 'team.nodes: is empty. Add an agent, such as {"id": "writer", "role_id": "writer"}.'
    if team.recipe and team.topology not in (team.recipe, TeamConfig().topology):
        yield f"team.topology: {team.topology!r} contradicts the recipe {team.recipe!r}. Remove one."
    ids: set[str] = set()
    for index, node in enumerate(team.nodes):
        at = f"team.nodes[{index}]"
        if not re.fullmatch(r"\w[\w .-]{0,99}", node.id):
            yield f"{at}.id: must be 1 to 100 letters, digits, spaces, dots, dashes or underscores."
        elif node.id in ids:
            yield f"{at}.id: {node.id!r} is taken by an earlier node. Give each its own id."
        ids.add(node.id)
        if node.role_id and node.role_id not in library.roles:
            yield f"{at}.role_id: no role {node.role_id!r}. {choices(node.role_id, library.roles)}"
        for position, name in enumerate(node.profiles or ()):
            if name not in library.profiles:
                yield f"{at}.profiles[{position}]: no profile {name!r}. {choices(name, library.profiles)}"
        for key in ("tools", "exclude_tools", "restricted_tools", "unrestricted_tools"):
            for position, name in enumerate(getattr(node, key) or ()):
                if not library.has_tool(name):
                    yield f"{at}.{key}[{position}]: {library.no_tool(name)}"
    if (children := team.subagent_defaults) and children.tools != SubagentDefaults().tools:
        for index, name in enumerate(children.tools):
            if not library.has_tool(name) or name in _PLANNING:
                usable = library.tool_groups.keys() - _PLANNING
                yield f"team.subagent_defaults.tools[{index}]: subagents have no tool {name!r}. {choices(name, usable)}"
    for index, name in enumerate(team.restricted_tools or ()):
        if not library.has_tool(name):
            yield f"team.restricted_tools[{index}]: {library.no_tool(name)}"
    for index, name in enumerate(team.knowledge_packs or ()):
        if name not in library.packs:
            yield f"team.knowledge_packs[{index}]: no pack {name!r}. {choices(name, library.packs)}"
    for index, name in enumerate(team.hooks or ()):
        if name not in library.hooks:
            yield f"team.hooks[{index}]: config.toml has no hook {name!r}. {choices(name, library.hooks)}"
    for index, name in enumerate(team.project_needs or ()):
        if name not in NEEDS:
            yield f"team.project_needs[{index}]: no need {name!r}. {choices(name, NEEDS)}"
    for index, step in enumerate(team.plan_steps or ()):
        if step.agent_id not in ids:
            yield f"team.plan_steps[{index}].agent_id: no node {step.agent_id!r}. {choices(step.agent_id, ids)}"
        if (latest := max(step.depends_on or [0])) > index:
            yield f"team.plan_steps[{index}].depends_on: step {latest} does not come before this one, step {index + 1}."
    for index, edge in enumerate(team.edges):
        for key, name in (("from", edge.source), ("to", edge.to)):
            if name not in ids:
                yield f"team.edges[{index}].{key}: no node {name!r}. {choices(name, ids)}"


def reasons_not_to_run(template: ProjectTemplate, library: Library) -> Iterator[str]:
    """Why the engine cannot do all that a resolved template asks."""
    team = template.team
    yield from _flaws_of_leadership(team)
    if team.topology == "single" and len(team.nodes) > 1:
        yield f"team.topology: 'single' runs one agent, but there are {len(team.nodes)}. Use 'sequential'."
    yield from container_flaws(team)


def _flaws_of_leadership(team: TeamConfig) -> Iterator[str]:
    supervisors = [index for index, node in enumerate(team.nodes) if node.is_supervisor]
    needs_one = team.topology == "hierarchical" and len(team.nodes) > 1 and not team.plan_steps
    if needs_one and not supervisors:
        yield "team.nodes: a hierarchical team needs a node with is_supervisor. Add one, or set another topology."
    for index in supervisors[1:]:
        yield f"team.nodes[{index}].is_supervisor: a team has one supervisor. Give this node the tool `delegate`."
    for index, node in enumerate(team.nodes):
        may_plan = (node.is_supervisor or len(team.nodes) == 1) and team.topology != "roundtable"
        if _PLANNING & set(node.tools) and not may_plan:
            yield f"team.nodes[{index}].tools: only a supervisor makes or changes plans, and not at a roundtable."
    if team.plan_steps and team.topology != "hierarchical":
        yield "team.plan_steps: only a hierarchical team follows a declared plan. Set the topology to that."
    if len(team.plan_steps or ()) > MAX_PLAN_STEPS:
        yield f"team.plan_steps: has over {MAX_PLAN_STEPS} steps. Split the job."


def _idle_nodes(team: TeamConfig) -> set[str]:
    if team.topology not in ("hierarchical", "dynamic-parallel"):
        return set()
    working = {lead_of(team).id, *(step.agent_id for step in team.plan_steps or ())}
    for node in team.nodes:
        if {"delegate", "create_plan"} & set(node.tools):
            working.update(within_reach(team, node.id))
    return {node.id for node in team.nodes} - working


def doubts(team: TeamConfig, library: Library) -> Iterator[str]:
    """What runs, but probably not as its author meant."""
    if (team.config.reasoning_effort or "").lower() not in _EFFORTS:
        yield "team.config.reasoning_effort: is not low, medium, high or xhigh, so reasoning stays off."
    if team.project_needs and not team.project_brief:
        yield "team.project_needs: is looked at only in a team that has a project_brief."
    order = {node.id: index for index, node in enumerate(team.nodes)}
    for index, edge in enumerate(team.edges):
        if team.topology == "sequential" and order[edge.source] >= order[edge.to]:
            yield f"team.edges[{index}]: a sequential team runs its nodes as listed, whatever its edges say."
    idle = _idle_nodes(team)
    for index, node in enumerate(team.nodes):
        usable = usable_tools(node, library)
        if not node.role_id and node.role.lower() in library.roles and usable == ["reply"]:
            yield f"team.nodes[{index}].role: is only a title, and gives no tools. Did you mean 'role_id'?"
        for entry in (
            entry for entry in node.required_output or () if re.search(r"\.\w+,? ", Obligation.parse(entry).path)
        ):
            yield f"team.nodes[{index}].required_output: {entry!r} is taken as one file's name. List each on its own."
        if node.reflection and not node.reflection.enabled and "enabled" not in node.reflection.model_fields_set:
            yield f'team.nodes[{index}].reflection: does nothing without "enabled": true.'
        if node.requires_evidence and team.network_policy in ("Isolated", "SetupOnly"):
            yield f"team.nodes[{index}]: requires evidence, but cannot search under {team.network_policy}."
        for server in {*(node.mcp_servers or ())} - {*library.tool_groups.values(), *map(library.group_of, usable)}:
            known = server in library.mcp_servers
            fix = f"Add 'mcp__{server}__*' to its tools" if known else "Declare it in config.toml"
            yield f"team.nodes[{index}].mcp_servers: {server!r} gives it no tool. {fix}."
        if (node.knowledge_filter or node.knowledge_filters) and "search_knowledge" not in usable:
            yield f"team.nodes[{index}]: filters knowledge but cannot search it. Add the profile 'knowledge'."
        if node.id in idle:
            yield f"team.nodes[{index}]: nobody can give it work. Add an edge to it from a node that delegates."
        if node.requires_evidence and not {"web_search", "web_fetch"} & set(usable):
            yield f"team.nodes[{index}]: requires evidence but cannot search. Add the profile 'researcher'."
        for tool in (tool for tool in node.tools if tool not in usable):
            yield f"team.nodes[{index}].mcp_servers: hides {tool}. Add {library.group_of(tool)!r} to allow it."
        if (node.required_output or node.owes_requested_files) and not WRITERS & set(usable):
            yield f"team.nodes[{index}]: owes files but has no tool that writes. Add 'write_file' to its tools."
