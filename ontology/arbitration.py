"""The arbiter's rule: whose turn it is, and which units start and stop.

There are two budgets on each GPU. The units of the admitted claims must fit, so that each of those can be served. And
a unit starts only if it fits beside all that is there, which includes what is still stopping.
"""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime, timedelta

from pydantic import BaseModel, Field

from .leases import (
    Ask,
    Catalog,
    Fall,
    Footprint,
    GpuView,
    HostView,
    LeaseView,
    News,
    Phase,
    Report,
    UnitView,
    gigabytes,
)

MOST_PASSES = 4  # How many later claims may go ahead of one that does not fit yet.
MOST_DEATHS, _DEATHS_COUNT_FOR = 3, timedelta(minutes=10)


class Claim(BaseModel):
    ticket: str
    execution: str
    units: list[str]
    since: datetime
    is_admitted: bool = False
    passes: int = 0
    refusal: str | None = None
    told: News | None = None


class Resident(BaseModel):
    footprint: Footprint
    life: int
    phase: Phase = "starting"
    kept_until: datetime | None = None  # Set while nobody needs it.
    trouble: str | None = None


class Board(BaseModel):
    host: str
    catalog: Catalog = Field(default_factory=Catalog)
    claims: dict[str, Claim] = Field(default_factory=dict)  # By holder, oldest first.
    residents: dict[str, Resident] = Field(default_factory=dict)
    deaths: dict[str, list[datetime]] = Field(default_factory=dict)
    lives: int = 0

    def ask(self, ask: Ask, now: datetime) -> None:
        if (known := self.claims.get(ask.holder)) and known.ticket == ask.ticket:
            return
        self.claims.pop(ask.holder, None)
        if ask.ticket:
            self.claims[ask.holder] = Claim(ticket=ask.ticket, execution=ask.execution, units=ask.units, since=now)
            self._vet(self.claims[ask.holder])

    def drop(self, tickets: Iterable[str]) -> None:
        gone = set(tickets)
        self.claims = {holder: claim for holder, claim in self.claims.items() if claim.ticket not in gone}

    def hear(self, report: Report, now: datetime) -> None:
        if report.catalog and report.catalog != self.catalog:
            self._register(report.catalog)
        self.drop(report.gone)
        for name in [name for name in self.residents if report.catalog and name not in report.present]:
            self._fell(Fall(unit=name, life=self.residents[name].life, why=None), now)
        for name in report.present:
            if name not in self.residents:
                self._move_in(name, self.catalog.units.get(name) or Footprint(gpu="", mb=0)).phase = "stopping"
        for fall in report.falls:
            self._fell(fall, now)

    def started(self, name: str) -> None:
        if (resident := self.residents[name]).phase == "starting":
            resident.phase = "ready"

    def failed_to_start(self, name: str, why: str) -> None:
        if self.residents[name].phase == "starting":
            self._evict(name)
            self._refuse_holders(name, f"{name} did not start: {why}")

    def stopped(self, name: str) -> None:
        del self.residents[name]

    def settle(self, now: datetime) -> None:
        """Call it after any change, and at `next_due`. What it leaves starting or stopping is for the host to do."""
        needed = self._admit()
        for name, resident in self.residents.items():
            keep = timedelta(seconds=resident.footprint.keep_seconds * (resident.phase == "ready"))
            resident.kept_until = None if name in needed else resident.kept_until or now + keep
        lacking = {name: self.catalog.units[name] for name in needed if name not in self.residents}
        for gpu in self.catalog.gpus:
            self._make_room(gpu, sum(footprint.mb for footprint in lacking.values() if footprint.gpu == gpu))
        for name, resident in self.residents.items():
            if resident.kept_until and resident.kept_until <= now and not self._hosts_a_model(name):
                resident.phase = "stopping"
        for name, footprint in lacking.items():
            fits = self._used(footprint.gpu) + footprint.mb <= self.catalog.gpus[footprint.gpu]
            if fits and (footprint.within is None or self._is_ready(footprint.within)):
                self._move_in(name, footprint)

    def next_due(self, now: datetime) -> datetime | None:
        kept = (one.kept_until for one in self.residents.values() if one.phase == "ready")
        return min((until for until in kept if until and until > now), default=None)

    def may_stop(self, name: str) -> bool:
        """A server goes after its models, whose stop commands need it."""
        return self.residents[name].phase == "stopping" and not self._hosts_a_model(name)

    def news_for(self, claim: Claim) -> News:
        """The reasons name no other run, so that a queue which moves up has nothing to tell."""
        if claim.refusal:
            return News(ticket=claim.ticket, state="refused", why=claim.refusal)
        if claim.is_admitted and all(map(self._is_ready, claim.units)):
            return News(ticket=claim.ticket, state="granted")
        gpus = self._gpus_of(claim.units)
        troubles = [one.trouble for one in self.residents.values() if one.trouble and one.footprint.gpu in gpus]
        if claim.is_admitted:
            why = " ".join([f"Waiting for {', '.join(claim.units)} to start.", *troubles])
        else:
            size = gigabytes(sum(self.catalog.units[name].mb for name in claim.units))
            why = f"Queued for GPU {', '.join(sorted(gpus))}, behind other runs: {', '.join(claim.units)} ({size})."
        return News(ticket=claim.ticket, state="waiting", why=why)

    def view(self) -> HostView:
        units = []
        for name, footprint in (self.catalog.units | {n: r.footprint for n, r in self.residents.items()}).items():
            state, trouble = (one.phase, one.trouble) if (one := self.residents.get(name)) else ("stopped", None)
            units.append(
                UnitView(name=name, gpu=footprint.gpu, vram_gb=footprint.mb / 1000, state=state, trouble=trouble)
            )
        return HostView(
            host=self.host,
            gpus=[
                GpuView(name=gpu, vram_gb=size / 1000, used_gb=self._used(gpu) / 1000)
                for gpu, size in self.catalog.gpus.items()
            ],
            units=units,
            leases=[
                LeaseView(
                    holder=holder, units=claim.units, since=claim.since, waiting_for=self.news_for(claim).why or None
                )
                for holder, claim in self.claims.items()
            ],
        )

    def _admit(self) -> dict[str, None]:
        """The units of the admitted claims, oldest first."""
        claims = [claim for claim in self.claims.values() if not claim.refusal]
        needed = dict.fromkeys(name for claim in claims if claim.is_admitted for name in claim.units)
        blocked: list[Claim] = []
        for claim in claims:
            if claim.is_admitted:
                continue
            if self._fit({*needed, *claim.units}):
                passed = [earlier for earlier in blocked if self._delays(claim, earlier)]
                if all(earlier.passes < MOST_PASSES for earlier in passed):
                    claim.is_admitted = True
                    needed |= dict.fromkeys(claim.units)
                    for earlier in passed:
                        earlier.passes += 1
                    continue
            blocked.append(claim)
        return needed

    def _delays(self, claim: Claim, earlier: Claim) -> bool:
        """Sharing a resident unit counts too, since it keeps that unit from stopping."""
        return not self._gpus_of({*claim.units} - {*earlier.units}).isdisjoint(self._gpus_of(earlier.units))

    def _fit(self, units: Iterable[str]) -> bool:
        used = Counter[str]()
        for name in units:
            used[self.catalog.units[name].gpu] += self.catalog.units[name].mb
        return all(mb <= self.catalog.gpus[gpu] for gpu, mb in used.items())

    def _make_room(self, gpu: str, mb: int) -> None:
        """Of the units that are only being kept, those that would go soonest go now."""
        kept = [(one.kept_until, name) for name, one in self.residents.items() if one.kept_until]
        for _, name in sorted(kept):
            staying = (one.footprint for one in self.residents.values() if one.phase != "stopping")
            if sum(one.mb for one in staying if one.gpu == gpu) + mb <= self.catalog.gpus[gpu]:
                return
            if (footprint := self.residents[name].footprint).gpu == gpu and footprint.mb:
                self._evict(name)

    def _vet(self, claim: Claim) -> None:
        """A holder goes by the settings that it began under, in which a model's server may have been no unit."""
        known = [self.catalog.units[name] for name in claim.units if name in self.catalog.units]
        claim.units = sorted({*claim.units, *(one.within for one in known if one.within)})
        claim.refusal = claim.refusal or self.catalog.why_never(claim.units)

    def _register(self, catalog: Catalog) -> None:
        """Whoever was admitted stays so, as far as the new sizes allow."""
        self.catalog, needed = catalog, set[str]()
        for claim in self.claims.values():
            self._vet(claim)
            claim.is_admitted = claim.is_admitted and not claim.refusal and self._fit({*needed, *claim.units})
            needed |= {*claim.units} if claim.is_admitted else set()
        for name, resident in self.residents.items():
            if resident.footprint != catalog.units.get(name):
                self._evict(name)

    def _fell(self, fall: Fall, now: datetime) -> None:
        resident = self.residents.get(fall.unit)
        if not (resident and resident.life == fall.life and resident.phase == "ready"):
            return
        self._evict(fall.unit)
        if fall.why:
            resident.trouble = f"{fall.unit} died: {fall.why}"
            deaths = [*(at for at in self.deaths.pop(fall.unit, ()) if now - at < _DEATHS_COUNT_FOR), now]
            if len(deaths) < MOST_DEATHS:
                self.deaths[fall.unit] = deaths
            else:
                self._refuse_holders(fall.unit, f"{fall.unit} died {MOST_DEATHS} times in a row: {fall.why}")

    def _refuse_holders(self, name: str, why: str) -> None:
        """Those still queued get a try of their own."""
        for claim in self.claims.values():
            if claim.is_admitted and name in claim.units:
                claim.is_admitted, claim.refusal = False, why

    def _move_in(self, name: str, footprint: Footprint) -> Resident:
        self.lives += 1
        self.residents[name] = Resident(footprint=footprint, life=self.lives)
        return self.residents[name]

    def _evict(self, name: str) -> None:
        for other, resident in self.residents.items():
            if name in (other, resident.footprint.within):
                resident.phase = "stopping"

    def _hosts_a_model(self, name: str) -> bool:
        return any(resident.footprint.within == name for resident in self.residents.values())

    def _is_ready(self, name: str) -> bool:
        return name in self.residents and self.residents[name].phase == "ready"

    def _used(self, gpu: str) -> int:
        return sum(resident.footprint.mb for resident in self.residents.values() if resident.footprint.gpu == gpu)

    def _gpus_of(self, units: Iterable[str]) -> set[str]:
        return {footprint.gpu for name in units if (footprint := self.catalog.units[name]).mb}
