"""What an operator plugs in: MCP servers and hooks. Templates can only refer to these by name."""

import hashlib
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, PositiveInt, model_validator

from .base import Frozen

HookPoint = Literal["before_tool", "after_tool", "subagent_start", "subagent_stop", "before_compaction"]
ServerName = Annotated[str, Field(pattern=r"^[A-Za-z0-9-]+(_[A-Za-z0-9-]+)*$", max_length=30)]

_LONGEST_TOOL_NAME = 64  # As model servers have it.


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def mcp_tool_name(server: str, tool: str) -> str:
    name = f"mcp__{server}__{tool}"
    if len(name) <= _LONGEST_TOOL_NAME and re.fullmatch(r"[\w-]+", name, re.ASCII):
        return name
    usable = re.sub(r"[^\w-]", "_", name, flags=re.ASCII)
    return f"{usable[: _LONGEST_TOOL_NAME - 5]}_{hashlib.sha256(name.encode()).hexdigest()[:4]}"


def server_of(tool: str) -> str | None:
    return match[1] if (match := re.match(r"mcp__(.+?)__.", tool)) else None


class McpServer(Frozen):
    model_config = ConfigDict(extra="forbid")

    command: str | None = None
    args: list[str] = Field(default_factory=list)
    env: dict[str, str] = Field(default_factory=dict, repr=False)
    env_from_vault: dict[str, str] = Field(default_factory=dict)  # Variable to VAULT/NAME.
    url: Annotated[str, Field(pattern=r"^https?://\S+$")] | None = None
    timeout_seconds: PositiveInt = 300

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if bool(self.command) == bool(self.url) or (self.url and (self.args or self.env or self.env_from_vault)):
            raise ValueError("give either a url, or a command with its args and env")
        return self


class McpTool(Frozen):
    """A server's tool, as it was listed when the run began."""

    server: str
    remote_name: str
    description: str
    input_schema: dict[str, Any]
    read_only: bool
    idempotent: bool


class Hook(Frozen):
    model_config = ConfigDict(extra="forbid")

    on: Annotated[HookPoint, BeforeValidator(lambda point: str(point).lower().replace("-", "_"))]
    command: Annotated[str, Field(pattern=r"\S")]
    tools: list[str] = Field(default_factory=lambda: ["*"])
    opt_in: bool = False  # It runs only for teams that name it.
    timeout_seconds: PositiveInt = 60

    @model_validator(mode="after")
    def _has_tools_only_where_they_count(self) -> Self:
        if self.tools != ["*"] and not self.on.endswith("_tool"):
            raise ValueError("tools means something only for before_tool and after_tool")
        return self
