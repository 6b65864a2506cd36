"""Generation notes: what a generated team cannot deliver as it stands. Each kind is a function of the team."""

import re
from collections.abc import Iterator

from ...ontology.obligations import Obligation, parse_all
from ...ontology.plans import TEXT_WRITERS
from ..library import Library, RoleKind
from ..resolver import usable_tools
from ..schema import TeamConfig, TeamNode
from .needs import AUDIO_TOOLS, IMAGE_TOOLS, NEEDS, among

# The first that fits a path names the tools that can make it. Any other path is text.
_MAKERS = {
    r"(chart|plot|graph|diagram)[^/]*\.png$": ("run_command", *IMAGE_TOOLS),
    r"\.(png|jpe?g|gif|webp|avif|ico|psd)$|(^|/)(images|img|photos|pictures)/$": IMAGE_TOOLS,
    r"\.wav$|(^|/)(audio|narration)/$": AUDIO_TOOLS,
    r"\.(mp3|ogg|flac|m4a)$": ("*_tts*", "*speech*", "*audio*"),  # Not tts_render, which writes only WAV.
    r"\.mp4$": ("*video*", "cut_film"),
    r"\.(mov|webm|mkv)$|(^|/)videos?/$": ("*video*",),
    r"\.pdf$": ("run_command", "*pdf*"),
    r"\.(docx?|xlsx?|pptx?|epub|zip|gz|tar|sqlite3?|db|parquet|exe)$": ("run_command",),
}
_TEXT = ("write_file", *sorted(TEXT_WRITERS - {"write_file"}))


def generation_notes(team: TeamConfig, library: Library) -> list[str] | None:
    """For a resolved team. Only one that was made from a brief has any."""
    kinds = (files_that_no_tool_makes, folders_that_no_role_fills, tools_that_a_role_lacks, needs_that_no_role_covers)
    return (team.project_brief and [note for kind in kinds for note in kind(team, library)]) or None


def files_that_no_tool_makes(team: TeamConfig, library: Library) -> Iterator[str]:
    tools = _every_tool(team, library)
    for node, owed in _debts(team):
        if not among(tools, makers_of(owed)):
            yield f"{node.id} owes {owed}, which no tool here makes. Add an MCP server that does, or owe another file."


def folders_that_no_role_fills(team: TeamConfig, _library: Library) -> Iterator[str]:
    debts = list(_debts(team))
    for node, page in debts:
        for folder in (target for target in page.targets if target.is_directory):
            if not any(other != page and folder.covers(f"{other.path}/") for _, other in debts):
                yield f"{node.id} owes {page}, but no role fills {folder.path or '.'}/. Have an agent owe that folder."


def tools_that_a_role_lacks(team: TeamConfig, library: Library) -> Iterator[str]:
    tools = _every_tool(team, library)
    for node, owed in _debts(team):
        able = [tool for pattern in makers_of(owed) for tool in among(tools, [pattern])]
        if able and not among(usable_tools(node, library), makers_of(owed)):
            yield f"{node.id} owes {owed}, but lacks the tool for it. Give it {able[0]}."


def needs_that_no_role_covers(team: TeamConfig, library: Library) -> Iterator[str]:
    kinds: dict[str, RoleKind] = {name: role.kind for name, role in library.roles.items()}
    for name in dict.fromkeys(team.project_needs or ()):
        need = NEEDS[name]
        if any(need.is_met_by(kinds.get(node.role_id or ""), usable_tools(node, library)) for node in team.nodes):
            continue
        if need.is_granted:
            fix = f"Give an agent {need.tools[0]}"
        elif role := need.role_in(library):
            fix = f"Add the role {role}"
        else:
            fix = f"Save a role with a tool named like {' or '.join(need.tools)}"
        yield f"No role covers the need {name!r}. {fix}."


def makers_of(owed: Obligation) -> tuple[str, ...]:
    """Patterns of the tools that can make it, the likeliest first."""
    path = owed.path.lower() + "/" * owed.is_directory
    return next((tools for shape, tools in _MAKERS.items() if re.search(shape, path)), _TEXT)


def is_text(owed: Obligation) -> bool:
    return makers_of(owed) == _TEXT


def _debts(team: TeamConfig) -> Iterator[tuple[TeamNode, Obligation]]:
    for node in team.nodes:
        steps = (step for step in team.plan_steps or () if step.agent_id == node.id)
        entries = [*(node.required_output or ()), *(entry for step in steps for entry in step.required_outputs or ())]
        yield from ((node, owed) for owed in parse_all(entries or ["./"] * node.owes_requested_files))


def _every_tool(team: TeamConfig, library: Library) -> list[str]:
    """Of an MCP server, only its name and the tools that someone lists are known."""
    listed = (tool for holder in (*library.roles.values(), *team.nodes) for tool in holder.tools)
    return list(dict.fromkeys([*library.tool_groups, *listed, *(f"mcp__{name}__*" for name in library.mcp_servers)]))
