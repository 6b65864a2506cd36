"""Deployments: all that a session is made from, kept to make one on request or by the clock."""

import re
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from ...ontology.schedules import EITHER, TimeZone, checked_cron
from .agents import AgentReference, Disabled, Reference
from .inputs import InitialEvent
from .resources import Resources, VaultIds
from .sessions import Budget, NewSession
from .wire import Description, Metadata, Name, Stamped, Wire, variant

_NAMED = "JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC|SUN|MON|TUE|WED|THU|FRI|SAT"


def _posix(expression: str) -> str:
    fields = expression.upper().split()
    if len(fields) != 5 or not all(re.fullmatch(rf"([0-9*/,-]|{_NAMED})+", field) for field in fields):
        raise ValueError("must have five fields, as in '0 9 * * 1-5', without L, W, # or ?.")
    checked_cron(expression)
    return expression


class Cron(Wire):
    type: Literal["cron"]
    expression: Annotated[str, Field(max_length=200), AfterValidator(_posix)]
    timezone: TimeZone

    @property
    def for_temporal(self) -> str:
        """Where both day fields are given, POSIX takes a day that matches either. Temporal wants both."""
        minute, hour, day, month, weekday = fields = self.expression.split()
        if day.startswith("*") or weekday.startswith("*"):
            return " ".join(fields)
        return f"{minute} {hour} {day} {month} *{EITHER}{minute} {hour} * {month} {weekday}"


class DeploymentDefinition(Wire):
    name: Name
    agent: Reference
    environment_id: str
    initial_events: Annotated[list[InitialEvent], Field(min_length=1, max_length=50)]
    description: Description | None = None
    schedule: Cron | None = None
    vault_ids: VaultIds = Field(default_factory=list)
    resources: Resources = Field(default_factory=list)
    budget: Budget | None = None
    async_tools: Annotated[Disabled, variant("disabled")] = Disabled()
    metadata: Metadata = Field(default_factory=dict)

    @property
    def session(self) -> NewSession:
        passed_on = {"agent", "environment_id", "initial_events", "vault_ids", "resources", "budget"}
        return NewSession.model_validate(self.model_dump(include=passed_on) | {"title": self.name})


class Deployment(DeploymentDefinition, Stamped):
    """As it is stored."""

    paused_reason: dict[str, Any] | None = None
    schedule_name: str | None = Field(default=None, exclude=True)


class RunError(Wire):
    type: str
    message: str


class DeploymentRun(Wire):
    type: Literal["deployment_run"] = "deployment_run"
    id: str
    created_at: datetime
    deployment_id: str
    agent: AgentReference
    trigger_context: dict[str, str]
    session_id: str | None
    error: RunError | None
