"""What operators send to a run, and what it asks of them."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, ConfigDict, Field, model_validator

from .base import Frozen, Public

QuestionKind = Literal["question", "tool_request", "approval", "budget", "finishing"]
YES_OR_NO: tuple[QuestionKind, ...] = ("tool_request", "approval", "budget")
APPROVE, DENY = "approve", "deny"
_MEANINGS = {"approved": APPROVE, "yes": APPROVE, APPROVE: APPROVE, "denied": DENY, "no": DENY, DENY: DENY}

Words = Annotated[str, Field(pattern=r"\S", max_length=100_000)]
Label = Annotated[str, Field(pattern=r"^[^\x00-\x1f]{1,200}$")]


def meaning(kind: QuestionKind, text: str) -> str | None:
    """An answer as it is recorded, or None if it does not answer that kind of question."""
    return _MEANINGS.get(text.strip().rstrip(".!").lower()) if kind in YES_OR_NO else text.strip()


class _Typed(Public):
    """What a person types into a signal box: a bare string stands for its text."""

    model_config = ConfigDict(extra="forbid")

    signal_id: Label | None = None  # Sending the same id again changes nothing.

    @model_validator(mode="before")
    @classmethod
    def _text_alone(cls, value: Any) -> Any:
        return {} if value is None else {"text": value} if isinstance(value, str | int | float) else value


class Steer(_Typed):
    text: Words
    agent_id: Label | None = Field(default=None, validation_alias=AliasChoices("agent_id", "agentId", "agent"))


class Interrupt(Steer):
    text: Words | None = None  # pyright: ignore[reportIncompatibleVariableOverride]


class Answer(_Typed):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    text: Words
    id: Label | None = None
    by: Label = "temporal"


class FollowUp(_Typed):
    text: Words


class Question(Public):
    id: str
    run_id: str
    kind: QuestionKind
    text: str
    agent_id: str | None
    workflow_id: str  # Where its answer is signalled.
    asked_at: datetime
    deadline: datetime | None
    default_answer: str | None
    answer: str | None
    closed_at: datetime | None


class FinishingStatus(StrEnum):
    PHASE_1 = "Phase1"
    AWAITING_ANSWER = "AwaitingAnswer"
    PHASE_2 = "Phase2"
    DONE = "Done"
    FAILED = "Failed"


class Finishing(Public):
    """A project's finishing pass."""

    id: int
    project_id: int
    source_run_guid: str | None
    status: FinishingStatus
    phase1_run_guid: str | None
    phase1_started_at: datetime
    brief_written_at: datetime | None
    answered_at: datetime | None
    phase2_run_guid: str | None
    phase2_done_at: datetime | None
    note: str | None


class FinishingStep(Frozen):
    project: str
    execution: str
    note: str | None = None


def finishing_workflow_id(project: str) -> str:
    return f"finish-{project}"
