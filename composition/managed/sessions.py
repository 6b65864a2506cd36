"""What a session is made from, and what is kept of it beside its run."""

from typing import Annotated, Any, Literal

from pydantic import Field

from .agents import AgentChoice, Cast, Disabled
from .inputs import InitialEvent
from .resources import Resources, VaultIds
from .wire import Metadata, Stamped, Wire, variant

Title = Annotated[str, Field(max_length=500)]


class Money(Wire):
    amount: Annotated[str, Field(pattern=r"^[1-9][0-9]{0,11}$")]  # In cents.
    currency: Literal["USD"]


class Budget(Wire):
    type: Literal["limit"]
    max_list_cost: Money

    @property
    def usd(self) -> float:
        return int(self.max_list_cost.amount) / 100


class NewSession(Wire):
    agent: AgentChoice
    environment_id: str
    title: Title | None = None
    metadata: Metadata = Field(default_factory=dict)
    budget: Budget | None = None
    initial_events: list[InitialEvent] = Field(default_factory=list, max_length=50)
    vault_ids: VaultIds = Field(default_factory=list)
    resources: Resources = Field(default_factory=list)
    async_tools: Annotated[Disabled, variant("disabled")] = Disabled()


class SessionBody(Wire):
    cast: Cast
    environment_id: str
    title: str | None
    metadata: Metadata
    budget: Budget | None
    vault_ids: list[str]
    resources: list[dict[str, Any]]
    deployment_id: str | None


class Session(SessionBody, Stamped):
    """Its id is also that of its run and the name of its project."""
