"""The events that a client sends to a session."""

import hashlib
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from ...ontology import dialogue as d
from ...ontology.errors import BadInput
from ...ontology.runs import Outcome
from .wire import Wire, checked, variant

LARGEST_SENDING = 1_800_000  # Temporal refuses a payload over 2 MiB, and this one holds each text twice.


def derived_id(prefix: str, *parts: object) -> str:
    """The same for the same parts, wherever it is worked out."""
    return f"{prefix}_{hashlib.blake2b('/'.join(map(str, parts)).encode(), digest_size=12).hexdigest()}"


class Text(Wire):
    type: Literal["text"]
    text: str


class _PlainSource(Wire):
    type: Literal["text"]
    media_type: Literal["text/plain"]
    data: str


class Document(Wire):
    type: Literal["document"]
    source: Annotated[_PlainSource, variant("text")]
    title: str | None = None
    context: str | None = None

    @property
    def text(self) -> str:
        return "\n\n".join(filter(None, [self.title and f"# {self.title}", self.context, self.source.data]))


Content = list[Annotated[Text | Document, Field(discriminator="type"), variant("text", "document")]]


def joined(content: Sequence[Text | Document]) -> str:
    return "\n\n".join(block.text for block in content)


class _Words(Wire):
    content: Content

    @model_validator(mode="after")
    def _says_something(self) -> "_Words":
        if not joined(self.content).strip():
            raise ValueError("content is empty.")
        return self


class UserMessage(_Words):
    type: Literal["user.message"]


class SystemMessage(_Words):
    type: Literal["system.message"]
    content: list[Annotated[Text, variant("text")]]  # pyright: ignore[reportIncompatibleVariableOverride]


class _Rubric(Wire):
    type: Literal["text"]
    content: str


class DefineOutcome(Wire):
    type: Literal["user.define_outcome"]
    description: Annotated[str, Field(pattern=r"\S")]
    rubric: Annotated[_Rubric, variant("text")]
    max_iterations: Annotated[int, Field(ge=1, le=20)] | None = None


class Interrupt(Wire):
    type: Literal["user.interrupt"]
    session_thread_id: str | None = None


class ToolConfirmation(Wire):
    type: Literal["user.tool_confirmation"]
    tool_use_id: str
    result: Literal["allow", "deny"]
    deny_message: str | None = None

    @model_validator(mode="after")
    def _explains_only_a_denial(self) -> "ToolConfirmation":
        if self.deny_message and self.result == "allow":
            raise ValueError("deny_message goes only with the result 'deny'.")
        return self


class CustomToolResult(Wire):
    type: Literal["user.custom_tool_result"]
    custom_tool_use_id: str
    content: Content = Field(default_factory=list)
    is_error: bool | None = None


_OPENERS = ("user.message", "user.define_outcome")
_OTHERS = ("user.interrupt", "user.tool_confirmation", "user.custom_tool_result", "system.message")

InitialEvent = Annotated[UserMessage | DefineOutcome, Field(discriminator="type"), variant(*_OPENERS)]
ClientEvent = Annotated[
    UserMessage | DefineOutcome | Interrupt | ToolConfirmation | CustomToolResult | SystemMessage,
    Field(discriminator="type"),
    variant(*_OPENERS, *_OTHERS),
]


def echo_of(event: Wire, event_id: str) -> dict[str, Any]:
    return {"id": event_id, **event.model_dump(mode="json")}


def words_of(event: UserMessage | SystemMessage | DefineOutcome, event_id: str) -> d.Say | d.Goal:
    echo = echo_of(event, event_id)
    if not isinstance(event, DefineOutcome):
        return d.Say(text=joined(event.content), is_system=isinstance(event, SystemMessage), echo=echo)
    outcome = checked(Outcome, {"rubric": event.rubric.content, "max_iterations": event.max_iterations or 3})
    more = {"outcome_id": derived_id("outc", event_id), "max_iterations": outcome.max_iterations}
    return d.Goal(id=more["outcome_id"], text=event.description, outcome=outcome, echo=echo | more)


def sending_of(signal_id: str, inputs: Sequence[d.Input], digest: str = "") -> d.Sending:
    if sum(isinstance(one, d.Goal) for one in inputs) > 1:
        raise BadInput("events: send one user.define_outcome at a time.")
    sending = d.Sending(signal_id=signal_id, inputs=list(inputs), digest=digest)
    if len(sending.model_dump_json().encode()) > LARGEST_SENDING:
        raise BadInput(f"events: together they are over {LARGEST_SENDING // 2:,} bytes.")
    return sending
