"""Environments: a sandbox's network, and the packages that are installed in it."""

import shlex
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ..containers import Host
from .wire import Description, Metadata, Name, Stamped, Wire, null_as, variant

# One that starts with a dash would be an option of the package manager.
_Packages = Annotated[
    list[Annotated[str, Field(pattern=r"^[\w@][ -~]{0,254}$")]],
    Field(default_factory=list, max_length=200),
    null_as([]),
]
_APT = "apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends"
# Each manager's command, and the Debian packages that provide it.
_MANAGERS = {
    "cargo": ("cargo install --root /usr/local", "cargo"),
    "gem": ("gem install", "ruby"),
    "go": ("GOBIN=/usr/local/bin go install", "golang-go"),
    "npm": ("npm install --global", "npm"),
    "pip": ("pip install --quiet", "python3-pip"),
}


class Unrestricted(Wire):
    type: Literal["unrestricted"]


class Limited(Wire):
    type: Literal["limited"]
    allowed_hosts: Annotated[list[Host], Field(max_length=500), null_as([])] = Field(default_factory=list)
    allow_mcp_servers: Annotated[bool, null_as(False)] = False
    allow_package_managers: Annotated[bool, null_as(False)] = False


class Packages(Wire):
    type: Literal["packages"] = "packages"
    apt: _Packages
    cargo: _Packages
    gem: _Packages
    go: _Packages
    npm: _Packages
    pip: _Packages

    def commands(self) -> list[str]:
        commands = [f"{_APT} {shlex.join(self.apt)}"] if self.apt else []
        for manager, (install, provider) in _MANAGERS.items():
            if packages := getattr(self, manager):
                commands.append(f"command -v {manager} >/dev/null || ({_APT} {provider})")
                if manager == "go":  # It takes one module at a time, and only with a version.
                    commands += [f"{install} {shlex.quote(p if '@' in p else f'{p}@latest')}" for p in packages]
                else:
                    commands.append(f"{install} {shlex.join(packages)}")
        return commands


class CloudConfig(Wire):
    type: Literal["cloud"]
    networking: Annotated[Unrestricted | Limited, Field(discriminator="type"), null_as({"type": "unrestricted"})] = (
        Unrestricted(type="unrestricted")
    )
    packages: Annotated[Packages, null_as({})] = Field(default_factory=lambda: Packages.model_validate({}))

    @model_validator(mode="after")
    def _can_reach_its_packages(self) -> Self:
        is_cut_off = isinstance(self.networking, Limited) and not self.networking.allow_package_managers
        if is_cut_off and self.packages.commands():
            raise ValueError("under limited networking, packages need allow_package_managers.")
        return self


class EnvironmentDefinition(Wire):
    name: Name
    description: Description | None = None
    config: Annotated[CloudConfig, variant("cloud"), null_as({"type": "cloud"})] = Field(
        default_factory=lambda: CloudConfig(type="cloud")
    )
    scope: Annotated[Literal["organization"], variant("organization"), null_as("organization")] = "organization"
    metadata: Metadata = Field(default_factory=dict)


class Environment(EnvironmentDefinition, Stamped):
    type: Literal["environment"] = "environment"
