"""Agent versions, and the roles that bind them to tools and vaults."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Annotated, Any

from pydantic import Field

from .base import Frozen, Public
from .extensions import matches

Name = Annotated[str, Field(pattern=r"^[\w.-]{1,100}$")]


class AgentVersion(Public):
    name: str
    version: int
    definition: dict[str, Any]
    created_at: datetime


class Role(Public):
    name: Name
    agents: Annotated[list[Annotated[str, Field(pattern=r"^[^\x00]+$")]], Field(min_length=1)]
    project: Annotated[str, Field(pattern=r"^[^\x00]{1,100}$")] | None = None
    allowed_tools: list[str] | None = None
    denied_tools: list[str] = Field(default_factory=list)
    vaults: list[Name] = Field(default_factory=list)

    def binds(self, version: str, project: str) -> bool:
        """`version` is like `website/builder@3`. A pattern without `@` stands for every version."""
        patterns = [pattern.casefold() if "@" in pattern else f"{pattern.casefold()}@*" for pattern in self.agents]
        return self.project in (None, project) and matches(version.casefold(), patterns)


class Binding(Frozen):
    """What an agent's roles came to when its run began."""

    roles: list[str] = Field(default_factory=list)
    allowlists: list[list[str]] = Field(default_factory=list)
    denied: list[str] = Field(default_factory=list)
    vaults: list[str] = Field(default_factory=list)

    @classmethod
    def of(cls, roles: Iterable[Role]) -> "Binding":
        roles = list(roles)
        return cls(
            roles=[role.name for role in roles],
            allowlists=[role.allowed_tools for role in roles if role.allowed_tools is not None],
            denied=[tool for role in roles for tool in role.denied_tools],
            vaults=sorted({vault for role in roles for vault in role.vaults}),
        )

    def acting_for(self, principals: Sequence["Binding"]) -> "Binding":
        """One that works in others' stead gets all of their limits, and only the vaults that all of them have."""
        everyone = [self, *principals]
        shared = set.intersection(*(set(binding.vaults) for binding in principals)) if principals else set()
        return Binding(
            roles=list(dict.fromkeys(role for binding in everyone for role in binding.roles)),
            allowlists=[allowlist for binding in everyone for allowlist in binding.allowlists],
            denied=list(dict.fromkeys(tool for binding in everyone for tool in binding.denied)),
            vaults=sorted(shared.union(self.vaults)),
        )

    def permitted(self, tools: Iterable[str]) -> list[str]:
        def permits(tool: str) -> bool:
            return not matches(tool, self.denied) and all(matches(tool, allowed) for allowed in self.allowlists)

        return [tool for tool in tools if tool == "reply" or permits(tool)]


class CredentialEntry(Public):
    """A credential without its secret."""

    vault: Name
    name: Name
    hosts: list[str]
    header: Annotated[str, Field(pattern=r"^([A-Za-z0-9_-]{1,100}|\*)$")]
    template: Annotated[str, Field(pattern=r"^[!-~][ -~]{0,200}$")]
    variable: Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,99}$")] | None = None
    mcp_url: str | None = None
