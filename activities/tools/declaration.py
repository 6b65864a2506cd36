"""How a tool is declared. Its schema, validation, parallelism and placement all follow from this."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import BaseModel, ConfigDict

from ...ontology.content import one_line

if TYPE_CHECKING:
    from ...ontology.content import ImageBlock
    from ...ontology.events import Agent, Event, SecurityLevel
    from ...ontology.messages import Dispatch
    from ...store.transcript import Transcript
    from ..services import PinnedRun, Services
    from ..workspace.view import View


class Effect(Enum):
    READ_ONLY = auto()  # Runs beside the other read-only calls of its reply.
    FILE_CHANGE = auto()  # Only returns the change; the dispatcher logs and applies it, exactly once.
    REPEATABLE = auto()  # Changes something, but twice is as good as once.
    UNREPEATABLE = auto()  # Acts only through the log, or finds by `Context.identity` what an earlier try began.


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True, defer_build=True)


def identity_of(thread: str, tool_use_id: str) -> str:
    """The same on every try of a call, and unique within the run."""
    return f"{thread}-{tool_use_id}"


@dataclass(frozen=True)
class Context:
    services: Services
    run: PinnedRun
    transcript: Transcript
    tool_use_id: str
    max_bytes: int  # The call's share of the model's context window.
    seconds_left: float | None  # Of the step's working time.
    children: list[str] | None  # The threads that did what this call dispatched, once they have.

    @property
    def identity(self) -> str:
        return identity_of(self.transcript.thread, self.tool_use_id)

    @property
    def agent(self) -> Agent:
        return self.transcript.agent

    @property
    def view(self) -> View:
        return self.services.view(self.run, self.agent)


@dataclass(frozen=True)
class FileChange:
    path: str
    content: bytes
    previous: bytes | None


@dataclass(frozen=True)
class Result:
    text: str
    is_error: bool = False
    seen: dict[str, str] = field(default_factory=dict)
    sources: list[str] | None = None
    change: FileChange | None = None
    images: Sequence[ImageBlock] = ()
    events: Sequence[Event] = ()  # Logged together with the result.
    dispatch: Dispatch | None = None
    seconds: float = 0  # How long the work took, if it began before this try of the call.


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    arguments: type[Arguments]
    handler: Callable[[Context, Any], Awaitable[Result]]
    group: str | None  # A tool without a group is never hidden by `mcp_servers`.
    effect: Effect
    security: SecurityLevel  # An operator or a team can raise it to Restricted.
    quick: bool = False  # Done within moments, so it can be a local activity.
    ends_thread: bool = False
    given_schema: dict[str, Any] | None = None

    @cached_property
    def size(self) -> int:
        """About how many bytes of a prompt it takes."""
        return len(self.description) + len(str(self.schema)) + 60

    @cached_property
    def schema(self) -> dict[str, Any]:
        """The arguments' JSON Schema, in the plain form that every server accepts."""
        if self.given_schema:
            return self.given_schema
        schema = self.arguments.model_json_schema()
        return _plain(schema, schema.pop("$defs", {}))


def _plain(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    schema = {key: value for key, value in schema.items() if key not in ("title", "default")}
    if "$ref" in schema:
        return _plain(definitions[schema.pop("$ref").rpartition("/")[2]] | schema, definitions)
    if len(options := [option for option in schema.get("anyOf", ()) if option != {"type": "null"}]) == 1:
        del schema["anyOf"]
        return _plain(options[0] | schema, definitions)
    if "items" in schema:
        schema["items"] = _plain(schema["items"], definitions)
    for key in schema.keys() & {"anyOf", "oneOf", "prefixItems"}:
        schema[key] = [_plain(option, definitions) for option in schema[key]]
    if isinstance(schema.get("additionalProperties"), dict):
        schema["additionalProperties"] = _plain(schema["additionalProperties"], definitions)
    if "properties" in schema:
        schema["properties"] = {name: _plain(part, definitions) for name, part in schema["properties"].items()}
    return schema


def description_of(function: Callable[..., Any]) -> str:
    return " ".join((inspect.getdoc(function) or "").split())


A = TypeVar("A", bound=Arguments)


def tool(
    arguments: type[A],
    *,
    group: str | None,
    effect: Effect = Effect.UNREPEATABLE,
    security: SecurityLevel = "Standard",
    quick: bool = False,
    ends_thread: bool = False,
) -> Callable[[Callable[[Context, A], Awaitable[Result]]], Tool]:
    """Declare a tool. The function's name and docstring are what the model sees."""

    def declare(handler: Callable[[Context, A], Awaitable[Result]]) -> Tool:
        description = description_of(handler)
        return Tool(handler.__name__, description, arguments, handler, group, effect, security, quick, ends_thread)

    return declare


def label(name: str, arguments: dict[str, Any]) -> str:
    """A call in a few words, for the terminal and the Temporal UI."""
    subject = next(
        (
            arguments[key]
            for key in ("command", "pattern", "query", "url", "path", "agent_id", "goal", "question")
            if key in arguments
        ),
        "",
    )
    tasks = arguments.get("tasks")
    return one_line(f"{name} {f'({len(tasks)})' if isinstance(tasks, list) else subject}", 60)
