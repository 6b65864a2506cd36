"""For writing your own tools. Decorate a function, and list it under the entry point group `longshift.tools`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar, overload

Effect = Literal["read_only", "repeatable", "unrepeatable"]
F = TypeVar("F", bound=Callable[..., Any])


class ToolError(Exception):
    """Its message goes to the model as the call's result."""


@dataclass(frozen=True)
class Call:
    """A parameter of this type is filled in by Longshift, and the model does not see it."""

    id: str  # The same on every try and unique across runs, so it serves as an idempotency key.
    run_id: str
    agent_id: str
    workspace: Path


@dataclass(frozen=True)
class Declaration:
    effect: Effect
    timeout_seconds: int


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(*, effect: Effect = ..., timeout_seconds: int = ...) -> Callable[[F], F]: ...
def tool(function: Any = None, /, *, effect: Effect = "unrepeatable", timeout_seconds: int = 300) -> Any:
    """The model sees the function's name, docstring and typed parameters. The function itself is left as it is."""

    def declare(function: Any) -> Any:
        function.__longshift_tool__ = Declaration(effect, timeout_seconds)
        return function

    return declare(function) if function else declare
