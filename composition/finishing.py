"""The teams of a finishing pass. Each is one agent in the setting of the team that made the build."""

from .resolver import lead_of
from .schema import ProjectTemplate, TeamNode

BRIEF = "finishing/brief.md"
ANSWER = "finishing/answer.md"

_REVIEWER = (
    "You are the finishing reviewer. The build in this workspace is complete, and its owner will read your brief, "
    "perhaps days from now and with no other context. Read the work. Say in a few lines what is there, list what "
    "stands between it and something that they would be glad to hand on, and end with up to five numbered questions "
    "that only they can answer, each with the choice that you recommend. Change nothing else."
)
_FINISHER = (
    "You are the finisher. Read the brief and the owner's answer, then make the changes that the answer asks for and "
    "no others. Where it leaves a question open, leave that part as it is. If it asks for no change, add a line to the "
    "brief that says so."
)
_KEPT = {"config", "base_image", "default_resources", "container_init_commands", "network_policy", "circuit_breaker"}
_KEPT |= {"step_rounds", "verification", "verifier_instance", "budget", "restricted_tools", "questions"}
_KEPT |= {"allowed_domains", "mounted_paths", "mount_aetherium_source", "shared_workspace", "hooks", "memory"}


def finishing_template(source: ProjectTemplate, phase: int, owed: list[str]) -> dict[str, object]:
    team, lead = source.team, lead_of(source.team)
    runs_commands = next((node for node in team.nodes if "run_command" in node.tools), None)
    checks = [f"( {node.check}\n)" for node in team.nodes if node.check]
    node = TeamNode(
        id="finishing-reviewer" if phase == 1 else "finisher",
        system_prompt=_REVIEWER if phase == 1 else _FINISHER,
        profiles=["reporter" if phase == 1 else "coder" if runs_commands else "writer"],
        model_id=lead.model_id,
        preferred_instance=lead.preferred_instance,
        container_settings=(runs_commands or lead).container_settings,
        max_turns=40,
        required_output=owed,
        check=(" && ".join(checks) or None) if phase == 2 else None,
    )
    settings = team.model_dump(mode="json", include=_KEPT)
    if shared := team.shared_workspace:
        only_reads = {member.id for member in team.nodes} <= set(shared.read_only_agents)
        settings["shared_workspace"]["readOnlyAgents"] = [node.id] * only_reads
    return {
        "id": f"finishing-{phase}",
        "team": settings | {"recipe": "single", "nodes": [node.model_dump(mode="json")]},
    }
