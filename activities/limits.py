"""A team's circuit breaker as it applies to one model."""

from ..composition.library import Library
from ..composition.schema import CircuitBreakerConfig, TeamConfig, ThinkingModelOverrides
from .models.capabilities import model_facts


def breaker_for(team: TeamConfig, library: Library, default_model: str) -> CircuitBreakerConfig:
    # A team that says nothing of time gets its topology's allowance, which suits a slow local model.
    usual = library.recipes[team.topology].circuit_breaker
    breaker = team.circuit_breaker or CircuitBreakerConfig(
        step_timeout_seconds=usual.step_timeout_seconds, session_timeout_seconds=usual.session_timeout_seconds
    )
    if not ((wider := breaker.thinking_model_overrides) and model_facts(default_model).reasoning):
        return breaker

    def replaced(name: str) -> int:
        """An override that the author left alone never narrows the team's ceiling, and 0 is no ceiling."""
        own, override = getattr(breaker, name), getattr(wider, name)
        return override if override != ThinkingModelOverrides.model_fields[name].default else own and max(own, override)

    return breaker.model_copy(update={name: replaced(name) for name in ThinkingModelOverrides.model_fields})
