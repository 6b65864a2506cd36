"""What a worker tells a warden, and what it hears back. They speak over a socket that no command can see."""

import asyncio
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from ....ontology.credentials import Credential
from ...network.rules import Rules
from ..protocol import Limit

CONTROL, LINK, INCIDENTS = "control", "link", "incidents"
_MOST_REFUSALS_A_COMMAND = 100
_LONGEST_SOCKET_PATH = 100


@dataclass(frozen=True)
class Orders:
    """Sent before every command, so that credentials are never on disk and a changed one is used at once."""

    rules: Rules
    credentials: tuple[Credential, ...] = ()
    boot: str = ""
    void_once: str | None = None  # A file. A worker that stalled during init cannot reopen the network after it.
    doors: tuple[int, ...] = ()  # Ports of the sandbox to open a socket to, which stays for the warden's life.

    @classmethod
    def of(cls, sent: dict[str, Any]) -> Self:
        rules = Rules(tuple(map(tuple, sent["rules"]["allowlists"])), tuple(sent["rules"]["private_hosts"]))
        return cls(**sent | {"rules": rules, "credentials": tuple(Credential(**c) for c in sent["credentials"])})


@dataclass(frozen=True)
class CheckLimits:
    """Sent when a command has ended."""

    filled_a_file: bool = False


@dataclass(frozen=True)
class Status:
    largest_file: int = 0
    relay_pid: int | None = None
    ports: list[tuple[int, int]] = field(default_factory=list)
    no_network: str | None = None  # Why the relay could not be started.
    error: str | None = None


@dataclass(frozen=True)
class Incident:
    """A limit that was passed, or else a refused connection."""

    limit: Limit | None = None
    host: str = ""
    port: int | None = None
    reason: str = ""
    at: float = field(default_factory=time.time, compare=False)


class Journal:
    """Incidents wait in a file until a worker logs them."""

    def __init__(self, folder: Path) -> None:
        self._file = folder / INCIDENTS
        self._recent: set[Incident] = set()

    def new_command(self) -> None:
        self._recent.clear()

    def add(self, incident: Incident) -> None:
        """A refusal is noted once for each command, however often a program tries again."""
        if incident.limit or (incident not in self._recent and len(self._recent) < _MOST_REFUSALS_A_COMMAND):
            self._recent.add(incident)
            with suppress(OSError), self._file.open("a") as file:
                file.write(json.dumps(asdict(incident)) + "\n")

    def since(self, moment: float) -> list[Incident]:
        found = []
        with suppress(FileNotFoundError):
            for line in reversed(self._file.read_bytes().split(b"\n")[:-1]):
                with suppress(ValueError):  # A full disk may have cut a line short.
                    if (incident := Incident(**json.loads(line))).at <= moment:
                        break
                    found.append(incident)
        return found[::-1]


def door_of(port: int) -> str:
    return f"door-{port}"


@contextmanager
def socket_path(folder: Path, name: str) -> Iterator[str]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fits = len(os.fsencode(folder / name)) < _LONGEST_SOCKET_PATH
        yield str(folder / name) if fits else f"/proc/self/fd/{descriptor}/{name}"
    finally:
        os.close(descriptor)


async def tell(folder: Path, message: Orders | CheckLimits) -> Status | None:
    """None if there is no warden."""
    with suppress(OSError, ValueError):
        with socket_path(folder, CONTROL) as path:
            reader, writer = await asyncio.open_unix_connection(path)
        try:
            writer.write(json.dumps(asdict(message)).encode() + b"\n")
            return Status(**json.loads(await reader.readline()))
        finally:
            writer.close()
    return None
