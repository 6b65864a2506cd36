"""What a template must get right beyond its types. Each check yields `path: problem. Fix.` lines."""

import re
from collections.abc import Iterator

from ..ontology.errors import choices, json_path
from .fields import Block, Unsupported
from .library import Library
from .resolver import usable_tools
from .schema import ProjectTemplate, TeamConfig
from .spelling import Location

_TOPOLOGIES = ("single", "sequential")
_NETWORK_POLICIES = ("Unrestricted", "Isolated")
_WRITERS = {"write_file", "edit_file", "run_command"}


def broken_references(team: TeamConfig, library: Library) -> Iterator[str]:
    """Names that point at nothing. The resolver needs these to be clean."""
    if not team.nodes:
        yield 'team.nodes: is empty. Add an agent, such as {"id": "writer", "role_id": "writer"}.'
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
        for key, noun, names, known in (
            ("profiles", "profile", node.profiles, library.profiles),
            ("tools", "tool", node.tools, library.tool_groups),
            ("exclude_tools", "tool", node.exclude_tools, library.tool_groups),
        ):
            for position, name in enumerate(names or ()):
                if name not in known:
                    yield f"{at}.{key}[{position}]: this version has no {noun} {name!r}. {choices(name, known)}"
    for index, edge in enumerate(team.edges):
        for key, name in (("from", edge.source), ("to", edge.to)):
            if name not in ids:
                yield f"team.edges[{index}].{key}: no node {name!r}. {choices(name, ids)}"


def reasons_not_to_run(template: ProjectTemplate, library: Library) -> Iterator[str]:
    """Why the engine cannot do all that a resolved template asks."""
    team = template.team
    if team.topology not in _TOPOLOGIES:
        key = "recipe" if team.recipe else "topology"
        yield f"team.{key}: {team.topology!r} is not supported in this version. Set it to single or sequential."
    if team.topology == "single" and len(team.nodes) > 1:
        yield f"team.topology: 'single' runs one agent, but there are {len(team.nodes)}. Use 'sequential'."
    if team.network_policy not in _NETWORK_POLICIES:
        yield f"team.network_policy: {team.network_policy!r} is not supported in this version. Use 'Isolated'."
    for location in _unsupported_fields(template):
        yield f"{json_path(location)}: is not supported in this version. Remove it."


def doubts(team: TeamConfig, library: Library) -> Iterator[str]:
    """What runs, but probably not as its author meant."""
    order = {node.id: index for index, node in enumerate(team.nodes)}
    for index, edge in enumerate(team.edges):
        if team.topology == "sequential" and order[edge.source] >= order[edge.to]:
            yield f"team.edges[{index}]: a sequential team runs its nodes as listed, whatever its edges say."
    for index, node in enumerate(team.nodes):
        usable = usable_tools(node, library)
        for tool in (tool for tool in node.tools if tool not in usable):
            yield f"team.nodes[{index}].mcp_servers: hides {tool}. Add {library.tool_groups[tool]!r} to allow it."
        if (node.required_output or node.owes_requested_files) and not _WRITERS & set(usable):
            yield f"team.nodes[{index}]: owes files but has no tool that writes. Add 'write_file' to its tools."


def _unsupported_fields(block: Block, at: Location = ()) -> Iterator[Location]:
    for name, info in type(block).model_fields.items():
        value, here = getattr(block, name), (*at, info.alias or name)
        if mark := next((item for item in info.metadata if isinstance(item, Unsupported)), None):
            inert = (info.get_default(call_default_factory=True), *mark.inert)
            if not any(type(value) is type(other) and value == other for other in inert):
                yield here
        elif isinstance(value, Block):
            yield from _unsupported_fields(value, here)
        elif isinstance(value, list):
            for index, item in enumerate(value):
                if isinstance(item, Block):
                    yield from _unsupported_fields(item, (*here, index))
