"""A run's files, served under a name. And previews, which show them while the run makes them."""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from .base import Frozen, Public
from .saved import Sent
from .schedules import Name

DeploymentStatus = Literal["starting", "live", "restarting", "failed", "stopped", "offline"]
LogSource = Literal["longshift", "app", "request"]
Port = Annotated[int, Field(ge=1, le=65535)]
Number = Annotated[int, Field(ge=1, lt=2**31)]


def local_url(label: str, port: int) -> str:
    """Cookies ignore ports, so each gets a name of its own too. Browsers take all of `.localhost` to be loopback."""
    return f"http://{label}.localhost:{port}"


class Publication(Sent):
    name: Name
    run: Annotated[str, Field(max_length=1000)]
    path: Annotated[str, Field(pattern=r"^[^\x00-\x1f]{1,1000}$")] = "."
    """The folder of the workspace to publish."""
    after_step: Number | None = None
    """Take the files as they were after this step, not as last recorded."""
    command: Annotated[str, Field(pattern=r"^[^\x00]*[^\x00\s][^\x00]*$", max_length=10_000)] | None = None
    """Starts a server. Without one, the files are served as they are."""
    port: Port | None = None
    start_seconds: Annotated[int, Field(ge=1, le=3600)] = 60
    """How long the server may take to answer."""

    @model_validator(mode="after")
    def _names_both_or_neither(self) -> Self:
        if (self.command is None) != (self.port is None):
            raise ValueError("a served app needs both its command and the port that it listens on")
        return self


class Recipe(Frozen):
    """How an app is run. Its sandbox is like its run's, but for vaults, mounts and variables, and outlasts that run."""

    command: str
    port: int
    start_seconds: int
    backend: str | None  # None if the run had no sandbox.
    image: str
    limits: tuple[float, int, int, int, int]
    init_commands: list[str]
    allowlists: tuple[tuple[str, ...], ...]
    init_allowlists: tuple[tuple[str, ...], ...]


class Version(Public):
    number: int
    run: str
    project: str
    path: str
    files: int
    size: int
    left_out: list[str]  # A site's files that have the names of secrets.
    command: str | None
    port: int | None
    was_live: bool
    error: str | None
    created_at: datetime


class Deployment(Public):
    id: str
    name: str
    host: str
    url: str | None  # None until its host has chosen a port.
    status: DeploymentStatus
    detail: str | None
    version: int | None  # The last that took over.
    pending: bool  # The last change is still being made.
    error: str | None  # Why the last change was not made.
    restarts: int
    versions: list[Version]  # Newest first.


class LogLine(Public):
    number: int
    at: datetime
    version: int | None
    source: LogSource
    text: str


class LivePreview(Public):
    agent_id: str
    url: str
