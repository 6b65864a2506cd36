"""Settings that operators change while the stack runs. A run takes them as they stand when it starts."""

from typing import Annotated

from pydantic import ConfigDict, Field

from ..ontology.base import Public
from ..ontology.operators import Label
from ..settings import Settings
from .fields import Positive
from .reviews import VerificationConfig
from .schema import Budget, QuestionPolicy, TeamConfig


class RunDefaults(Public):
    """Each applies to teams that do not say otherwise. Null leaves it to config.toml and the environment."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False)

    model: Label | None = None
    """The model of runs that bring none of their own."""
    step_rounds: Annotated[int, Field(ge=1, le=20)] | None = None
    """Attempts that an agent gets at the files it owes."""
    verification: bool | None = None
    """Whether a model verifies each step."""
    remind_after_seconds: Positive | None = None
    """How often an open question is announced again."""
    budget_tokens: Positive | None = None
    """Tokens at which a run stops and asks whether to go on."""
    budget_usd: Annotated[float, Field(gt=0)] | None = None
    """Cost at which a run stops and asks whether to go on."""

    def over(self, settings: Settings) -> Settings:
        return settings.model_copy(update={"model": self.model}) if self.model else settings

    def fill(self, team: TeamConfig) -> None:
        team.step_rounds = team.step_rounds or self.step_rounds
        if self.verification is not None:
            team.verification = team.verification or VerificationConfig(enabled=self.verification)
        if self.remind_after_seconds:
            team.questions = questions = team.questions or QuestionPolicy()
            questions.remind_after_seconds = questions.remind_after_seconds or self.remind_after_seconds
        if self.budget_tokens or self.budget_usd:
            team.budget = team.budget or Budget(tokens=self.budget_tokens, usd=self.budget_usd)
