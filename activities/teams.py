"""What the workflows are told of a pinned team."""

from ..composition.resolver import lead_of
from ..composition.schema import TeamConfig
from ..ontology.content import one_line
from ..ontology.errors import BadInput
from ..ontology.messages import Rules, Team
from .agents import SUMMARISER
from .limits import breaker_for
from .media.comfyui.choosing import is_finished_at_2k
from .sandbox.lifecycle import has_sandbox
from .services import PinnedRun, Services


def total_steps(team: TeamConfig) -> int:
    """As far as it is known before any plan is made."""
    if team.topology == "roundtable":
        return team.config.discussion_rounds * sum(not node.is_supervisor for node in team.nodes) + 1
    return len(team.nodes) if team.topology == "sequential" else len(team.plan_steps or ()) or 1


def require_fit_to_converse(team: TeamConfig) -> None:
    """Its lead's step never ends, so nothing can follow that step or gate it."""
    lead = lead_of(team)
    if len(team.nodes) > 1 and not (team.topology == "hierarchical" and lead.is_supervisor):
        raise BadInput("A conversation needs one agent, or a hierarchical team with a supervisor.")
    if team.plan_steps or "create_plan" in lead.tools or lead.required_output or lead.check:
        raise BadInput("A conversation's lead cannot plan, and takes no required_output or check.")


def team_of(run: PinnedRun, services: Services) -> Team:
    team = run.team
    breaker = breaker_for(team, services.library, team.config.model or run.agents[lead_of(team).id].model)
    planner = next((agent for agent in run.agents.values() if "create_plan" in agent.tools), None)
    return Team(
        rules=Rules(
            run=run.id,
            host=run.project.host,
            step_rounds=team.step_rounds or services.settings.step_rounds,
            step_seconds=breaker.step_timeout_seconds,
            loop_threshold=breaker.infinite_loop_threshold,
            converses=run.options.conversation,
        ),
        topology=team.topology,
        members=[run.member(node.id) for node in team.nodes],
        supervisor=next((node.id for node in team.nodes if node.is_supervisor), None),
        planner=planner and planner.id,
        has_declared_plan=bool(team.plan_steps),
        can_amend_plan=bool(planner and "update_plan" in planner.tools and not team.plan_steps),
        max_replans=breaker.max_replans_per_session,
        discussion_rounds=team.config.discussion_rounds,
        session_seconds=breaker.session_timeout_seconds,
        total_steps=total_steps(team),
        init_commands=[one_line(command, 60) for command in team.container_init_commands or ()],
        may_have_checks=bool(planner or team.plan_steps or any(node.check for node in team.nodes)),
        graded_iterations=run.options.outcome.max_iterations if run.options.outcome else 0,
        has_summariser=SUMMARISER in run.agents and run.replies is None,
        opens_finishing_pass=run.options.finish,
        seeds_knowledge=bool(run.template.knowledge_folders and run.template.seed_knowledge_base),
        finishes_images=is_finished_at_2k(services.settings, run),
        has_sandbox=has_sandbox(run, services.settings),
    )
