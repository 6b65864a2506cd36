"""Saving an edited team so that neither the save nor any later run undoes the edit."""

from .library import Library
from .resolver import Resolution, resolve, resolve_designer_save
from .role_sync import mark_origins
from .schema import TeamConfig, TeamNode


def settle_edit(previous: TeamConfig, edited: TeamConfig, library: Library) -> Resolution:
    team, before = edited.model_copy(deep=True), {node.id: node for node in previous.nodes}
    if team.recipe == previous.recipe and team.topology != previous.topology:
        team.recipe = None  # It would set the topology back.
    for node in team.nodes:
        _drop_what_is_stale(node, before.get(node.id), library)
    saved = resolve_designer_save(team, previous, library)
    # Every run resolves its team in full, so what that would put back is ruled out by name.
    for node, as_run in zip(saved.team.nodes, resolve(saved.team, library).team.nodes, strict=True):
        if put_back := [tool for tool in as_run.tools if tool not in node.tools]:
            node.exclude_tools = [*(node.exclude_tools or ()), *put_back]
        if (as_run.model_id or None, as_run.preferred_instance) != (node.model_id or None, node.preferred_instance):
            node.use_team_model = True
    mark_origins(saved.team, library)
    return saved


def _drop_what_is_stale(node: TeamNode, before: TeamNode | None, library: Library) -> None:
    """An editor sends back what was derived from the old tools along with the new ones."""
    old_tools, old_excluded = (before.tools, before.exclude_tools or ()) if before else ((), ())
    taken_back = {tool for tool in node.tools if tool not in old_tools and tool in old_excluded}
    node.exclude_tools = [tool for tool in node.exclude_tools or () if tool not in taken_back] or None
    node.tools = [tool for tool in node.tools if tool not in (node.exclude_tools or ())]
    if (
        before
        and node.mcp_servers == before.mcp_servers
        and {*library.groups_of(old_tools)} <= {*(node.mcp_servers or ())}
    ):
        node.mcp_servers = None
