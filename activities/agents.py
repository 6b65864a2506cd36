"""Settling, once per run, what each node of a resolved team runs as."""

from ..composition.library import Library
from ..composition.resolver import usable_tools
from ..composition.schema import CircuitBreakerConfig, TeamConfig, TeamNode, ThinkingModelOverrides
from ..ontology import events as ev
from .models.capabilities import model_facts
from .models.slots import Slots

_HOUSE_RULES = (
    "You work on files in a workspace, where paths are relative. "
    "Only what you save with your tools counts, not what you say."
)


def _system_prompt(node: TeamNode) -> str:
    introduction = f"You are {', '.join(filter(None, [node.name or node.id, node.role]))}. {node.description}"
    return f"{node.system_prompt.strip() or introduction.strip()}\n\n{_HOUSE_RULES}"


def settle_agents(team: TeamConfig, library: Library, slots: Slots) -> dict[str, ev.Agent]:
    agents = {}
    for node in team.nodes:
        slot, model = slots.place(node.preferred_instance, node.model_id or team.config.model)
        slots.get(slot)
        agents[node.id] = ev.Agent(
            id=node.id,
            name=node.name or node.id,
            system_prompt=_system_prompt(node),
            tools=usable_tools(node, library),
            slot=slot,
            model=model,
            temperature=team.config.temperature if node.temperature is None else node.temperature,
            max_tokens=node.max_tokens or team.config.max_tokens,
            context_window=team.config.context_window,
            reasoning_effort=team.config.reasoning_effort,
        )
    return agents


def breaker_for(team: TeamConfig, agents: dict[str, ev.Agent]) -> CircuitBreakerConfig:
    """The team's ceilings, widened if its default model reasons."""
    breaker = (team.circuit_breaker or CircuitBreakerConfig()).model_copy()
    default_model = team.config.model or next(iter(agents.values())).model
    if (wider := breaker.thinking_model_overrides) and model_facts(default_model).reasoning:
        # An override that the author left alone must not narrow a ceiling that they raised.
        left_alone = wider.max_turns_per_agent == ThinkingModelOverrides().max_turns_per_agent
        floor = breaker.max_turns_per_agent if left_alone else 0
        breaker.max_turns_per_agent = max(wider.max_turns_per_agent, floor)
    return breaker
