"""The connection to the Docker engine, and removing what Longshift put there."""

import asyncio
import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

import docker
from docker.errors import APIError, DockerException, NotFound

FOLDER_LABEL = "longshift.sandbox"
T = TypeVar("T")


@cache
def engine() -> docker.DockerClient:
    return docker.from_env(max_pool_size=64)


async def why_unusable() -> str | None:
    try:
        await asyncio.to_thread(lambda: docker.from_env(timeout=5).close())
    except (DockerException, OSError) as error:
        cause = "this user may not use its socket" if "Permission denied" in str(error) else "no engine answers"
        return f"Docker cannot be used: {cause}. Start it, check DOCKER_HOST, and check that `docker ps` works."
    return None


async def asking(work: Callable[[], T]) -> T:
    """An engine that does not answer is an outage, which passes."""
    try:
        return await asyncio.to_thread(work)
    except APIError:
        raise
    except (DockerException, OSError) as error:
        raise ConnectionError(f"The Docker engine does not answer: {error}") from error


def name_of(folder: Path) -> str:
    """Of a sandbox's container, or a snapshot's image. Homes share an engine, so the whole path counts."""
    return f"longshift-{folder.name}-{hashlib.sha256(os.fsencode(folder)).hexdigest()[:6]}"


def remove_container(name: str) -> None:
    with suppress(NotFound):
        engine().api.remove_container(name, v=True, force=True)


async def stop(folder: Path) -> None:
    with suppress(APIError, ConnectionError):
        await asking(lambda: engine().api.stop(name_of(folder), timeout=0))


async def folders_with_containers() -> set[Path]:
    listed = await asking(lambda: engine().api.containers(all=True, filters={"label": FOLDER_LABEL}))
    return {Path(container["Labels"][FOLDER_LABEL]) for container in listed}


async def remove(folder: Path) -> None:
    for name in (f"{name_of(folder)}-relay", name_of(folder)):
        await asking(lambda name=name: remove_container(name))


async def remove_image(snapshot: Path) -> None:
    with suppress(NotFound):
        await asking(lambda: engine().api.remove_image(name_of(snapshot), force=True))
