"""Choosing a backend, opening a sandbox on it, and clearing one away. Docker's slow SDK is imported late."""

import asyncio
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from ...settings import Settings
from ..workspace.folder import remove_tree
from . import processes
from .bubblewrap import Bubblewrap
from .protocol import Sandbox, SandboxSpec

BUBBLEWRAP_VERSION = "0.11.1"


def bubblewrap_program(settings: Settings) -> Path:
    """The fetched build. A machine that never ran `longshift up` may have its own."""
    fetched = settings.program_folder("bubblewrap", BUBBLEWRAP_VERSION) / "bin" / "bwrap"
    return fetched if fetched.exists() else Path(shutil.which("bwrap") or fetched)


async def best_backend() -> str:
    from . import docker_engine

    return "bubblewrap" if sys.platform == "linux" and await docker_engine.why_unusable() else "docker"


async def why_unusable(backend: str, settings: Settings) -> str | None:
    if backend == "docker":
        from . import docker_engine

        return await docker_engine.why_unusable()
    return None if bubblewrap_program(settings).exists() else "Bubblewrap is not installed."


def open_sandbox(backend: str, spec: SandboxSpec, settings: Settings) -> Sandbox:
    if backend == "docker":
        from .docker_container import DockerContainer

        return DockerContainer(spec)
    return Bubblewrap(spec, bubblewrap_program(settings))


async def suspend(folder: Path) -> None:
    """Leave no process of a sandbox. The next command wakes it, with all that init made."""
    await processes.end([*processes.all_inits(folder), *processes.warden_of(folder)])
    if (folder / "docker").exists():
        from . import docker_engine

        await docker_engine.stop(folder)


async def remove_sandbox(folder: Path) -> None:
    """Needs only the folder, so it works for a run that is gone. While Docker is down, the folder stays."""
    await processes.end([*processes.all_inits(folder), *processes.warden_of(folder)])
    if (folder / "docker").exists():
        from . import docker_engine

        if await docker_engine.why_unusable():
            return
        await docker_engine.remove(folder)
    with suppress(OSError):  # What is left must not keep a run from closing. The reaper tries again.
        await asyncio.to_thread(remove_tree, folder)


async def remove_snapshot(folder: Path) -> None:
    if (folder / "docker").exists():
        from . import docker_engine

        await docker_engine.remove_image(folder)
    await asyncio.to_thread(remove_tree, folder)


async def reap_containers(settings: Settings) -> None:
    """Those whose folder someone has deleted."""
    from . import docker_engine

    with suppress(ConnectionError):
        for folder in await docker_engine.folders_with_containers():
            if folder.parent == settings.folder("sandboxes") and not folder.exists():
                await docker_engine.remove(folder)
