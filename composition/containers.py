"""The parts of a template that describe containers."""

from typing import Annotated, Any, Literal

from pydantic import Field

from .fields import UNSUPPORTED, Block, CamelBlock, Cores, Positive, Size, any_case

DEFAULT_IMAGE = "python:3.11-slim"

NetworkPolicy = Annotated[
    Literal["Unrestricted", "SetupOnly", "Isolated", "AllowlistOnly"],
    any_case("Unrestricted", "SetupOnly", "Isolated", "AllowlistOnly"),
]


class ResourceLimits(Block):
    cpu_limit: Cores = "2.0"
    """Cores that the container may use."""
    memory_limit: Size = "4g"
    """Memory that the container may use."""
    disk_quota: Annotated[Size, UNSUPPORTED] = "10g"
    cpu_shares: Positive = 1024
    """The container's weight when cores are scarce."""


class VolumeMount(CamelBlock):
    host_path: str = ""
    container_path: str = ""
    read_only: bool = False


class NetworkConfig(CamelBlock):
    isolate_network: bool = False
    allowed_hosts: list[str] = Field(default_factory=list)
    network_mode: str | None = None


class SharedWorkspaceConfig(CamelBlock):
    enabled: bool = True
    mount_path: str = "/workspace/shared"
    read_only_agents: list[str] = Field(default_factory=list)
    host_path: str | None = None


class AgentContainerSettings(CamelBlock):
    isolation_mode: str = "shared"
    requires_isolation: bool = False
    base_image: str | None = None
    resources: ResourceLimits = Field(default_factory=ResourceLimits)
    network: NetworkConfig = Field(default_factory=NetworkConfig)
    private_mounts: list[VolumeMount] = Field(default_factory=list)
    share_workspace: bool = True
    pool_settings: dict[str, Any] | None = None
    environment_variables: dict[str, str] = Field(default_factory=dict)
    working_directory: str = "/workspace"
