"""Whether a home's worker can work. It keeps a record of its own checks, so a probe needs no port and no secret."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..settings import Settings
from .stack.daemons import Daemon

EVERY_SECONDS = 3
_STALE_SECONDS = 30


def _record_of(settings: Settings, pid: int) -> Path:
    return settings.folder("stack") / f"worker-{pid}.health"


class HealthRecord:
    def __init__(self, file: Path) -> None:
        self._file = file
        self._is_draining = False

    @classmethod
    @contextmanager
    def kept(cls, settings: Settings) -> Iterator["HealthRecord"]:
        record = cls(file := _record_of(settings, os.getpid()))
        record.write([])  # It has just connected to both servers.
        try:
            yield record
        finally:
            file.unlink(missing_ok=True)

    def note_draining(self) -> None:
        self._is_draining = True
        self.write([])

    def write(self, problems: list[str]) -> None:
        draft = self._file.with_suffix(".health-draft")
        with suppress(OSError):  # A record that grows old says so too.
            draft.write_text(json.dumps(["The worker is draining."] if self._is_draining else problems))
            draft.replace(self._file)


async def problems_of(settings: Settings, *, only_alive: bool) -> list[str]:
    """Empty if any of the home's workers is well."""
    listings = (Daemon(record, Path(os.devnull)) for record in settings.folder("stack").glob("worker-*.pid"))
    pids = filter(None, (listing.pid for listing in listings))
    found = [_told_by(_record_of(settings, pid), only_alive) for pid in pids]
    problems = min(found, key=len, default=["No worker is running."])
    return problems if problems or only_alive else list(filter(None, [await _sandbox_trouble(settings)]))


def _told_by(record: Path, only_alive: bool) -> list[str]:
    try:
        age, problems = time.time() - record.stat().st_mtime, json.loads(record.read_bytes())
    except FileNotFoundError:
        return ["The worker is stopping, or cannot write to its home."]
    if age > _STALE_SECONDS:
        return [f"The worker has not reported for {age:.0f} s. It is stuck, or cannot write to its home."]
    return [] if only_alive else problems


async def _sandbox_trouble(settings: Settings) -> str | None:
    from ..activities.sandbox import backends, bubblewrap

    if (settings.sandbox or await backends.best_backend()) == "bubblewrap":
        trouble = await bubblewrap.why_unusable(backends.bubblewrap_program(settings))
    else:
        from ..activities.sandbox import docker_engine

        trouble = await docker_engine.why_unusable()
    return trouble and f"No sandbox can start: {trouble}"
