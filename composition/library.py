"""The library that templates draw on: roles, recipes, the model policy and tool profiles."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from ..ontology.base import Frozen
from ..ontology.errors import BadInput, choices, problems_in
from ..ontology.extensions import server_of
from . import jsonc
from .fields import AgentType
from .packs import Pack, read_packs
from .schema import CircuitBreakerConfig, Topology

SHIPPED = Path(__file__).with_name("library")

RoleKind = Literal["content", "code", "test", "review", "research", "lead"]
ToolGroups = Mapping[str, str | None]  # Each tool that can be routed, with its server group if it has one.


class _Entry(Frozen):
    model_config = ConfigDict(extra="forbid")


class Role(_Entry):
    name: str
    role: str
    kind: RoleKind
    description: str
    system_prompt: str
    tools: list[str]
    profiles: list[str] = Field(default_factory=list)
    mcp_servers: list[str] | None = None
    requires_evidence: bool | None = None
    agent_type: AgentType | None = None
    model_slot: str


class Recipe(_Entry):
    topology: Topology
    edges: Literal["none", "chain", "star", "ring"]
    circuit_breaker: CircuitBreakerConfig


class ModelChoice(_Entry):
    model_id: str | None = None
    instance: str | None = None
    max_tokens: int | None = None


class Profile(_Entry):
    tools: list[str]
    requestable: list[str] = Field(default_factory=list)  # What `tool_requests` may add at run time.


@dataclass(frozen=True)
class Library:
    tool_groups: ToolGroups
    roles: Mapping[str, Role]
    recipes: Mapping[str, Recipe]
    model_policy: Mapping[str, ModelChoice]
    profiles: Mapping[str, Profile]
    mcp_servers: Collection[str]
    hooks: Collection[str]
    packs: Mapping[str, Pack]

    def has_tool(self, name: str) -> bool:
        """What an MCP server offers is known only once a run asks it, so any name or pattern of its counts."""
        return name in self.tool_groups or server_of(name) in self.mcp_servers

    def group_of(self, tool: str) -> str | None:
        return self.tool_groups.get(tool, server_of(tool))

    def groups_of(self, tools: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(filter(None, map(self.group_of, tools))))

    def with_roles(self, roles: Mapping[str, Role]) -> "Library":
        return replace(self, roles={**roles, **self.roles}) if roles else self

    def no_tool(self, name: str) -> str:
        if server := server_of(name):
            return f"config.toml has no MCP server {server!r}. {choices(server, self.mcp_servers)}"
        return f"no tool {name!r}. {choices(name, self.tool_groups)}"

    @classmethod
    def load(
        cls,
        tool_groups: ToolGroups,
        own_folder: Path | None = None,
        mcp_servers: Collection[str] = (),
        hooks: Collection[str] = (),
    ) -> "Library":
        """The shipped library, with the entries in `own_folder` on top. Refuses an inconsistent one."""
        folders = [SHIPPED, *filter(None, [own_folder])]
        library = cls(
            tool_groups,
            roles=_read(folders, "roles.json", dict[str, Role]),
            recipes=_read(folders, "recipes.json", dict[str, Recipe]),
            model_policy=_read(folders, "model-policy.json", dict[str, ModelChoice]),
            profiles=_read(folders, "tool-profiles.json", dict[str, Profile]),
            mcp_servers=mcp_servers,
            hooks=hooks,
            packs=read_packs(folders),
        )
        if problems := list(library.inconsistencies()):
            raise BadInput("\n  ".join([f"The library in {folders[-1]} is inconsistent:", *problems]))
        return library

    def inconsistencies(self) -> Iterator[str]:
        for file, entries in (("tool-profiles.json", self.profiles), ("roles.json", self.roles)):
            for name, entry in entries.items():
                for tool in [*entry.tools, *getattr(entry, "requestable", ())]:
                    if not self.has_tool(tool):
                        yield f"{file}: {name}.tools: {self.no_tool(tool)}"
        for name, role in self.roles.items():
            if role.model_slot not in self.model_policy:
                yield f"roles.json: {name}.model_slot: model-policy.json has no {role.model_slot!r}. Add it."
            for profile in role.profiles:
                if profile not in self.profiles:
                    yield f"roles.json: {name}.profiles: no {profile!r}. {choices(profile, self.profiles)}"
                elif lacking := [tool for tool in self.profiles[profile].tools if tool not in role.tools]:
                    yield f"roles.json: {name}.tools: add {', '.join(lacking)} to cover profile {profile!r}."


E = TypeVar("E", bound=_Entry)


def _read(folders: list[Path], name: str, shape: type[dict[str, E]]) -> dict[str, E]:
    entries: dict[str, E] = {}
    for folder in (folder for folder in folders if (folder / name).exists()):
        entries |= (_shipped_entries if folder == SHIPPED else _entries)(folder / name, shape)
    return entries


def _entries(file: Path, shape: type[dict[str, E]]) -> dict[str, E]:
    try:
        return TypeAdapter(shape).validate_python(jsonc.read(file))
    except ValidationError as error:
        raise BadInput(f"{file}: {'; '.join(problems_in(error))}") from None


_shipped_entries = cache(_entries)
