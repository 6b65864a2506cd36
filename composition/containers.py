"""The parts of a template that describe containers."""

import re
from pathlib import PurePosixPath
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, Field

from ..ontology.files import MOUNT
from ..ontology.hosts import checked_entry
from .fields import Block, CamelBlock, Cores, Positive, Size, any_case

DEFAULT_IMAGE = "python:3.11-slim"
ENGINE_SOURCE, SKILLS = "/opt/longshift", "/skills"

_RESERVED = ("/proc", "/dev", "/sys", "/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc", "/outputs")


def _absolute(path: str) -> str:
    if not path.startswith("/") or ".." in path.split("/") or not path.isprintable():
        raise ValueError(f"{path!r} must be an absolute path, such as '/data'.")
    return str(PurePosixPath("/", path.lstrip("/")))


def _mount_point(written: str) -> str:
    path = PurePosixPath(_absolute(written))
    taken = (*_RESERVED, ENGINE_SOURCE, SKILLS)
    if str(path) in (MOUNT, "/tmp") or any(
        path.is_relative_to(p) or PurePosixPath(p).is_relative_to(path) for p in taken
    ):
        raise ValueError(f"{written!r} is the sandbox's own. Choose another place, such as '/data'.")
    return str(path)


def port_number(written: str) -> int | None:
    match = re.fullmatch(r"([0-9]{1,5})(/tcp)?", written.strip().lower())
    return int(match[1]) if match and 0 < int(match[1]) < 2**16 else None


def _port(written: str) -> str:
    if not port_number(written):
        raise ValueError(f"{written!r} is not a TCP port. Write it like '8000'.")
    return written


def _host_port_or_label(written: str) -> str:
    if re.match(r"\s*[0-9]", written) and written.strip() != "0" and (port_number(written) or 0) < 1024:
        raise ValueError(f"{written!r} must be a port from 1024 to 65535, or a label to get any free port.")
    return written


NetworkPolicy = Annotated[
    Literal["Unrestricted", "SetupOnly", "Isolated", "AllowlistOnly"],
    any_case("Unrestricted", "SetupOnly", "Isolated", "AllowlistOnly"),
]
Host = Annotated[str, AfterValidator(checked_entry)]
HostPath = Annotated[str, Field(pattern=r"^[/~][^\x00-\x1f]*$")]
MountPoint = Annotated[str, AfterValidator(_mount_point)]
Port = Annotated[str, Field(coerce_numbers_to_str=True), AfterValidator(_port)]
HostPortOrLabel = Annotated[str, Field(coerce_numbers_to_str=True), AfterValidator(_host_port_or_label)]
VariableName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
VariableValue = Annotated[str, Field(coerce_numbers_to_str=True, pattern=r"^[^\x00]*$", max_length=30_000)]


class ResourceLimits(Block):
    other_spellings: ClassVar[dict[str, str]] = {"pids_limit": "process_limit"}

    cpu_limit: Cores = "2.0"
    """Cores that the container may use."""
    memory_limit: Size = "4g"
    disk_quota: Size = "10g"
    """How much the sandbox and the workspace may grow in one run."""
    cpu_shares: Positive = 1024
    """The container's weight when cores are scarce."""
    process_limit: Annotated[int, Field(ge=32, le=10**6)] = 2048
    """Processes and threads."""


class VolumeMount(CamelBlock):
    host_path: HostPath
    container_path: MountPoint
    read_only: bool = False


class NetworkConfig(CamelBlock):
    """Narrows the team's policy, and never widens it."""

    isolate_network: bool = False
    allowed_hosts: list[Host] = Field(default_factory=list, max_length=1000)
    network_mode: Annotated[Literal["bridge", "none"], any_case("bridge", "none")] | None = None


class SharedWorkspaceConfig(CamelBlock):
    enabled: bool = True
    mount_path: MountPoint = f"{MOUNT}/shared"
    read_only_agents: list[str] = Field(default_factory=list)
    host_path: HostPath | None = None


class PoolSettings(CamelBlock):
    size: Annotated[int, Field(ge=1, le=16)] = 2


class AgentContainerSettings(CamelBlock):
    isolation_mode: Annotated[Literal["shared", "dedicated", "pooled"], any_case("shared", "dedicated", "pooled")] = (
        "shared"
    )
    requires_isolation: bool = False
    """No other agent uses its sandboxes."""
    base_image: str | None = None
    resources: ResourceLimits | None = None
    network: NetworkConfig = Field(default_factory=NetworkConfig)
    private_mounts: list[VolumeMount] = Field(default_factory=list, max_length=100)
    share_workspace: bool = True
    pool_settings: PoolSettings | None = None
    environment_variables: dict[VariableName, VariableValue] = Field(default_factory=dict)
    working_directory: Annotated[str, AfterValidator(_absolute)] = MOUNT
