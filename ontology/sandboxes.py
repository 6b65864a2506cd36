"""What operators read about sandboxes."""

from datetime import datetime

from .base import Frozen, Public


class SandboxOrigin(Frozen):
    """The restored snapshot that a run's sandboxes start from."""

    id: str
    backend: str
    base_image: str
    restored_at: datetime


class ContainerSnapshot(Public):
    id: str
    project: str
    name: str
    backend: str
    base_image: str
    size: int
    created_at: datetime
    restored_at: datetime | None  # Set while the project's sandboxes start from it.
    deleted_at: datetime | None


class CommandLog(Public):
    container_name: str
    command: str
    std_out: str  # With standard error, in the order written.
    exit_code: int | None
    agent_name: str | None  # None for an operator.
    execution_time_ms: float
    working_directory: str
    timestamp: datetime
