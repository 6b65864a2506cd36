"""A unit's folder in the home. It has orders in it for as long as anything of the unit may be running.

Keepers import this, and start faster without pydantic.
"""

import fcntl
import hashlib
import json
import re
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass(frozen=True)
class Orders:
    """As they were at the start, so that a unit can be stopped after it has left the settings."""

    name: str
    command: str | None
    start: str | None
    stop: str | None
    health: str | None
    address: str
    start_seconds: int
    stop_seconds: int
    unattended_seconds: int
    log: str


def is_locked(path: Path) -> bool:
    """Whether any process holds it. The system lets go of the lock of one that dies."""
    with suppress(FileNotFoundError), path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def attendance(home: Path) -> Path:
    """Each worker of the host holds a shared lock on it."""
    return home / "units" / "attended"


class Berth:
    def __init__(self, folder: Path) -> None:
        self.folder, self.home = folder, folder.parents[1]
        self.keeper = folder / "keeper"  # Its process id, locked while it lives.
        self.session = folder / "session"  # Of the process that the keeper started last.
        self.ready = folder / "ready"
        self.failure = folder / "failure"
        self._orders = folder / "orders.json"

    @classmethod
    def of(cls, home: Path, name: str) -> "Berth":
        plain = re.sub(r"[^\w.-]", "-", name, flags=re.ASCII)[:80]
        mark = "" if plain == name.lower() else f"-{hashlib.sha256(name.encode()).hexdigest()[:6]}"
        return cls(home / "units" / f"{plain}{mark}.unit")

    @classmethod
    def occupied(cls, home: Path) -> dict[str, "Berth"]:
        berths = map(cls, home.glob("units/*.unit"))
        return {orders.name: berth for berth in berths if (orders := berth.orders)}

    @property
    def orders(self) -> Orders | None:
        with suppress(FileNotFoundError):
            return Orders(**json.loads(self._orders.read_text()))
        return None

    @property
    def is_kept(self) -> bool:
        with suppress(FileNotFoundError), self.keeper.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    @property
    def is_up(self) -> bool:
        return self.ready.exists() and self.is_kept

    @property
    def why_failed(self) -> str | None:
        with suppress(FileNotFoundError):
            return self.failure.read_text()
        return None

    def write(self, path: Path, text: str) -> None:
        (draft := path.with_suffix(".draft")).write_text(text)
        draft.replace(path)

    def occupy(self, orders: Orders) -> None:
        self.write(self._orders, json.dumps(asdict(orders)))

    def vacate(self) -> None:
        for path in (self.ready, self.session, self._orders):
            path.unlink(missing_ok=True)
