"""Checking a machine for all that a run needs."""

import os
import platform
import shutil
import sys
from collections.abc import Awaitable, Callable
from difflib import get_close_matches
from typing import Literal

import httpx2

from ..activities.media.speech import piper
from ..activities.media.speech.server import DESIGNING, SPEAKING
from ..activities.models.slots import NO_MODEL, Slots, local_repo
from ..activities.programs import BUBBLEWRAP, install
from ..activities.sandbox import bubblewrap, docker_engine
from ..activities.sandbox.backends import bubblewrap_program
from ..activities.tools.catalog import load_library
from ..composition.gpu_services import MEDIA_SERVICES
from ..ontology.base import Public
from ..ontology.errors import LongshiftError
from ..settings import DEFAULT_SLOT
from ..store.database import open_store
from .connection import connect_temporal
from .stack.postgres import NO_SETPRIV
from .stack.stack import OLD_CONFIG, Stack

Level = Literal["ok", "note", "problem"]
Finding = tuple[Level, str]

_ROOM_FOR_A_MODEL_GB = 12


class Check(Public):
    name: str
    level: Level
    finding: str


async def _platform(stack: Stack) -> Finding:
    if sys.platform == "linux" and platform.libc_ver()[0] != "glibc":
        return "problem", "The stack's programs need glibc. Use Debian, Ubuntu, Fedora or the like."
    if os.geteuid() == 0 and not stack.settings.database_url and not shutil.which("setpriv"):
        return "problem", NO_SETPRIV
    return "ok", f"{platform.system()} {platform.machine()}, Python {platform.python_version()}"


async def _folders(stack: Stack) -> Finding:
    home, cache = stack.settings.home, stack.settings.cache
    cache.mkdir(parents=True, exist_ok=True)
    for variable, folder in (("LONGSHIFT_HOME", home), ("LONGSHIFT_CACHE", cache)):
        if not os.access(folder, os.W_OK):
            return "problem", f"{folder} is not writable. Fix that, or set {variable}."
    if (free := shutil.disk_usage(cache).free // 2**30) < _ROOM_FOR_A_MODEL_GB:
        return "note", f"{cache} has {free} GB free, and fetching a local model needs {_ROOM_FOR_A_MODEL_GB}."
    return "ok", f"home {home}, cache {cache}"


async def _library(stack: Stack) -> Finding:
    library = load_library(stack.settings)
    return "ok", f"{len(library.roles)} roles, {len(library.profiles)} profiles, {len(library.tool_groups)} tools"


async def _sandbox(stack: Stack) -> Finding:
    settings = stack.settings
    no_docker = "" if settings.sandbox == "bubblewrap" else await docker_engine.why_unusable()
    if no_docker is None:
        return "ok", "Docker"
    if settings.sandbox == "docker" or sys.platform != "linux":
        return "problem", no_docker
    await install([BUBBLEWRAP], settings, lambda _: None)
    if problem := await bubblewrap.why_unusable(bubblewrap_program(settings)):
        return "problem", problem
    if not bubblewrap.can_share_a_network():
        return "note", "bubblewrap, with no network. For one, install util-linux's `unshare` and `nsenter`."
    return "ok", "bubblewrap. Docker is used instead when it runs."


async def _model(stack: Stack) -> Finding:
    settings = stack.settings
    if repo := local_repo(settings.model) or (not settings.default_slot and stack.ollama.served):
        return "ok", f"{repo}, {'fetched' if stack.ollama.has(repo) else 'to be fetched by the first run'}"
    if not settings.default_slot:
        return "note", NO_MODEL
    slot = Slots(settings).get(DEFAULT_SLOT)
    place = slot.base_url.rpartition("@")[2]
    try:
        async with httpx2.AsyncClient(timeout=10) as http:
            answer = await http.get(f"{slot.base_url}/models", headers={"Authorization": f"Bearer {slot.api_key}"})
    except httpx2.HTTPError as error:
        return "problem", f"{place} cannot be reached ({error}). Start the server, or correct OPENAI_BASE_URL."
    if answer.status_code in (401, 403):
        return "problem", f"{place} wants {'another' if slot.api_key else 'a'} key. Put it in OPENAI_API_KEY."
    if not answer.is_success:
        return "problem", f"{place}/models answers {answer.status_code}. The base URL usually ends in /v1."
    if not slot.model:
        return "note", f"{place} answers. Name a model with --model or LONGSHIFT_MODEL."
    return "ok", f"{slot.model} at {place}"


async def _media(stack: Stack) -> Finding:
    """Services are not called, since those that the arbiter manages are down between runs."""
    services = stack.settings.services
    for name in services:
        meant = get_close_matches(name.lower(), MEDIA_SERVICES, n=1, cutoff=0.8)
        if meant and meant[0] not in services:
            return "note", f"No built-in tool calls the service {name!r}. Did you mean {meant[0]!r}?"
    if DESIGNING in services and SPEAKING not in services:
        return "note", f"The service {DESIGNING} is not used without {SPEAKING}."
    own = "speech by Piper" if piper.is_installed() else f"no speech without {piper.INSTALL}"
    renderers = ", ".join(name for name in MEDIA_SERVICES if name.startswith("comfyui") and name in services)
    speech = f"speech by {SPEAKING}" if SPEAKING in services else own
    return "ok", f"{speech}; {f'renders by {renderers}' if renderers else 'no ComfyUI is set up'}"


async def _servers(stack: Stack) -> Finding:
    status = stack.status()
    if status.temporal_address:
        await connect_temporal(stack)
    if stack.settings.database_url or status.server_pids["postgres"]:
        async with open_store(stack.settings, stack.database_url):
            pass
    if stack.runs_on_old_config:
        return "note", OLD_CONFIG
    if status.running:
        return "ok", f"running, with Temporal at {status.temporal_address}"
    return "note", "not all running. `longshift up` starts it, and so does the first run."


_CHECKS: dict[str, Callable[[Stack], Awaitable[Finding]]] = {
    "platform": _platform,
    "folders": _folders,
    "library": _library,
    "sandbox": _sandbox,
    "model": _model,
    "media": _media,
    "stack": _servers,
}


async def examine(stack: Stack) -> list[Check]:
    checks = []
    for name, check in _CHECKS.items():
        try:
            level, finding = await check(stack)
        except (LongshiftError, OSError) as error:
            level, finding = "problem", str(error)
        checks.append(Check(name=name, level=level, finding=finding))
    return checks
