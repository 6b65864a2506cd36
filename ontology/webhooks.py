"""Webhook targets, and the log of what was sent to them."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from . import events as ev
from .base import Public
from .operators import Label
from .runs import RunStatus
from .saved import Sent

Topic = Literal[
    "question.asked",
    "question.reminded",
    "question.answered",
    "agent.notified",
    "plan.created",
    "step.finished",
    "run.completed",
    "run.failed",
    "run.cancelled",
]
PING = "ping"
DeliveryStatus = Literal["pending", "delivered", "failed"]

_USUAL: list[Topic] = [
    *("question.asked", "question.reminded", "agent.notified"),
    *("run.completed", "run.failed", "run.cancelled"),
]
_ENDINGS: dict[RunStatus, Topic] = {
    RunStatus.COMPLETED: "run.completed",
    RunStatus.FAILED: "run.failed",
    RunStatus.CANCELLED: "run.cancelled",
}


def topic_of(event: ev.Event) -> Topic | None:
    match event:
        case ev.QuestionAsked() | ev.QuestionAnswered() | ev.OperatorNotified() | ev.StepFinished():
            return event.type
        case ev.QuestionAnnounced() if event.reminder:
            return "question.reminded"
        case ev.PlanWritten(type="plan.created"):
            return "plan.created"
        case ev.RunEnded():
            return _ENDINGS.get(event.status)
    return None


class NewTarget(Sent):
    url: Annotated[str, Field(max_length=2000)]
    events: Annotated[list[Topic], Field(min_length=1, max_length=20)] = _USUAL
    project: Label | None = None
    description: Label | None = None


class Target(Public):
    id: str
    origin: str  # The rest of a chat's address is as good as a password, so it is never shown.
    events: list[Topic]
    project: str | None
    description: str | None
    created_at: datetime


class AddedTarget(Target):
    secret: str


class Attempt(Public):
    at: datetime
    duration_ms: int
    status_code: int | None = None
    error: str | None = None  # Why it failed, or the start of what the receiver said.


class Delivery(Public):
    id: str  # Its webhook-id.
    number: int
    target_id: str
    type: str
    run_id: str | None
    seq: int | None
    status: DeliveryStatus
    attempts: list[Attempt]
    next_attempt_at: datetime | None
    created_at: datetime
