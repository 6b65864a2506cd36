"""Run overrides: changes to a resolved team that last for one run."""

from ..ontology.runs import Overrides
from .schema import SubagentDefaults, TeamConfig


def apply_overrides(resolved: TeamConfig, overrides: Overrides) -> TeamConfig:
    team = resolved.model_copy(deep=True)
    config = team.config
    config.model = overrides.model_id or config.model
    config.max_tokens = overrides.max_tokens or config.max_tokens
    config.context_window = overrides.context_window or config.context_window
    config.reasoning_effort = overrides.reasoning_effort or config.reasoning_effort
    team.verifier_instance = overrides.verifier_instance or team.verifier_instance

    if overrides.subagent_instance:
        team.subagent_defaults = team.subagent_defaults or SubagentDefaults()
    for agent in filter(None, [*team.nodes, team.subagent_defaults]):
        agent.model_id = overrides.model_id or agent.model_id
        agent.preferred_instance = overrides.preferred_instance or agent.preferred_instance
        agent.max_tokens = overrides.max_tokens or agent.max_tokens
    if team.subagent_defaults and overrides.subagent_instance:
        team.subagent_defaults.preferred_instance = overrides.subagent_instance
    return team
