"""Choosing a backend, and opening it."""

import shutil
import sys
from pathlib import Path

from ...settings import Settings
from . import docker_engine
from .bubblewrap import Bubblewrap
from .protocol import Sandbox, SandboxSpec

BUBBLEWRAP_VERSION = "0.11.1"


def bubblewrap_program(settings: Settings) -> Path:
    """The fetched build. A machine that never ran `longshift up` may have its own."""
    fetched = settings.program_folder("bubblewrap", BUBBLEWRAP_VERSION) / "bin" / "bwrap"
    return fetched if fetched.exists() else Path(shutil.which("bwrap") or fetched)


async def best_backend() -> str:
    return "bubblewrap" if sys.platform == "linux" and await docker_engine.why_unusable() else "docker"


def open_sandbox(backend: str, spec: SandboxSpec, settings: Settings) -> Sandbox:
    if backend == "docker":
        return docker_engine.DockerContainer(spec)
    return Bubblewrap(spec, bubblewrap_program(settings))
