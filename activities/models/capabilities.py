"""The capability table: what is known of servers and models without asking them."""

import re
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal

from pydantic import ConfigDict

from ...composition import jsonc
from ...ontology.base import Frozen
from ...settings import ServerKind

OutputCap = Literal["max_tokens", "max_completion_tokens"]
EFFORTS = ("low", "medium", "high", "xhigh")


class ServerFacts(Frozen):
    model_config = ConfigDict(extra="forbid")

    output_cap: OutputCap = "max_tokens"
    effort_field: Literal["reasoning_effort", "reasoning"] = "reasoning_effort"
    can_switch_reasoning_off: bool = True
    has_responses: bool = False
    truncates_silently: bool = False
    empty_means_overflow: bool = False


class ModelFacts(Frozen):
    model_config = ConfigDict(extra="forbid")

    pattern: str = ""
    reasoning: bool | None = None
    effort_off: str | None = None  # The least effort that the model accepts.
    highest_effort: str = "xhigh"
    reasons_in_responses_only: bool = False
    output_cap: OutputCap | None = None
    temperature: Literal["always", "without_reasoning", "never"] = "always"
    native_tools: bool = True
    small: bool = False  # Without native tools, it is led from file to file instead of being asked.
    context_window: int | None = None

    def effort(self, asked: str | None) -> str | None:
        """The effort that turns reasoning on, or None if it stays off."""
        asked = (asked or "").lower()
        if asked not in EFFORTS or self.reasoning is False:
            return None
        return min(asked, self.highest_effort, key=EFFORTS.index)


class _Table(Frozen):
    servers: dict[ServerKind, ServerFacts]
    models: list[ModelFacts]


@cache
def _table() -> _Table:
    return _Table.model_validate(jsonc.read(Path(__file__).with_name("capabilities.json")))


def server_facts(kind: ServerKind) -> ServerFacts:
    return _table().servers[kind]


@lru_cache(maxsize=256)
def model_facts(model: str) -> ModelFacts:
    """The first entry that matches the model's name, less its vendor prefix."""
    name = model.lower().rpartition("/")[2]
    return next((facts for facts in _table().models if re.search(facts.pattern, name)), ModelFacts())
