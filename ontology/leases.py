"""What holders of leases, arbiters and their hosts say to each other. Memory is counted in MB."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from .base import Frozen, Public

ARBITER = "Arbiter"
ASK, NEWS = "lease_ask", "lease_news"  # Signals.
SLOT, MODEL = "slot:", "model:"  # Before the names of those units. A service goes by its own.

Need = dict[str, list[str]]  # The units to lease, by host.
Phase = Literal["starting", "ready", "stopping"]


def arbiter_id(host: str) -> str:
    return f"arbiter@{host}"


def gigabytes(megabytes: int) -> str:
    return f"{megabytes / 1000:g} GB"


class Footprint(Frozen):
    gpu: str
    mb: int
    keep_seconds: int = 0
    within: str | None = None  # The slot's server, for a model.


class Catalog(Frozen):
    """What one host has registered, without the commands."""

    gpus: dict[str, int] = Field(default_factory=dict)
    units: dict[str, Footprint] = Field(default_factory=dict)

    def why_never(self, units: list[str]) -> str | None:
        """Why these could not be resident together even with the GPUs empty."""
        for name in units:
            if name not in self.units:
                return f"{name} is not registered in the config.toml of the host that should run it."
        for gpu, size in self.gpus.items():
            here = {name: self.units[name].mb for name in units if self.units[name].gpu == gpu}
            if sum(here.values()) > size:
                parts = ", ".join(f"{name} {gigabytes(mb)}" for name, mb in here.items())
                needed = gigabytes(sum(here.values()))
                return f"This can never fit: it needs {needed} ({parts}), and GPU {gpu} has {gigabytes(size)}."
        return None


class Ask(Frozen):
    """Replaces all that its holder has asked for before. With no ticket, it gives the lease up."""

    holder: str  # A workflow id.
    execution: str
    ticket: str | None
    units: list[str]


class News(Frozen):
    ticket: str
    state: Literal["waiting", "granted", "refused"]
    why: str = ""


class Fall(Frozen):
    unit: str
    life: int  # Which of its lives, so that a late report ends no later one.
    why: str | None  # None if it was stopped on purpose, as by `longshift down`.


class Report(Frozen):
    """Where a host's facts differ from what its arbiter believes."""

    catalog: Catalog | None = None  # From a worker that has just started.
    present: list[str] = Field(default_factory=list)  # Every unit of which anything may be running.
    falls: list[Fall] = Field(default_factory=list)
    gone: list[str] = Field(default_factory=list)  # The tickets of holders that ended without a word.


class UnitOrder(Frozen):
    host: str
    unit: str


class Outcome(Frozen):
    """Neither done nor failed means that it is still under way."""

    is_done: bool = False
    failure: str | None = None


class LeaseStanding(Frozen):
    state: Literal["waiting", "held", "given_up"]
    why: str = ""


class LeaseState(BaseModel):
    """A holder's side, by lender. The outbox is in it, so a workflow can continue as new in the middle of a word."""

    need: dict[str, list[str]]
    asked: dict[str, News] = Field(default_factory=dict)  # The latest about each ticket that it has not given up.
    outbox: list[tuple[str, str | None]] = Field(default_factory=list)  # Tickets, or None to give up.
    noted: LeaseStanding = Field(default_factory=lambda: LeaseStanding(state="given_up"))
    notes: int = 0

    @classmethod
    def of(cls, need: Need) -> "LeaseState":
        return cls(need={arbiter_id(host): units for host, units in need.items()})

    @property
    def is_held(self) -> bool:
        return len(self.asked) == len(self.need) and not self.is_unanswered

    @property
    def is_unanswered(self) -> bool:
        return any(news.state != "granted" for news in self.asked.values())

    @property
    def next_lender(self) -> str | None:
        """One after another, in the same order for all, so that no two holders wait for each other."""
        return None if self.is_unanswered else min(self.need.keys() - self.asked.keys(), default=None)

    @property
    def standing(self) -> LeaseStanding | None:
        """None while an answer is on its way."""
        if self.is_held or not self.asked:
            return LeaseStanding(state="held" if self.asked else "given_up")
        why = " ".join(news.why for news in self.asked.values() if news.why)
        return LeaseStanding(state="waiting", why=why) if why else None


class LeaseNote(Frozen):
    run: str
    number: int
    standing: LeaseStanding
    need: dict[str, list[str]]


class GpuView(Public):
    name: str
    vram_gb: float
    used_gb: float


class UnitView(Public):
    name: str
    gpu: str
    vram_gb: float
    state: Phase | Literal["stopped"]
    trouble: str | None


class LeaseView(Public):
    holder: str
    units: list[str]
    since: datetime
    waiting_for: str | None


class HostView(Public):
    host: str
    gpus: list[GpuView]
    units: list[UnitView]
    leases: list[LeaseView]  # In the order that they were asked for.
