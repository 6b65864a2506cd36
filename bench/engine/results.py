"""What the rows find. It is saved as JSON, and the tables and the chart are made from it alone."""

import statistics
from collections.abc import Sequence

from pydantic import BaseModel


class Lap(BaseModel):
    """One contender's pass at one workload."""

    contender: str
    runs: int
    turns: int
    seconds: float
    cpu_seconds: dict[str, float]
    history_bytes: int = 0
    database_bytes: int = 0
    error: str | None = None
    turns_done: int

    @property
    def ms_per_turn(self) -> float:
        return 1000 * self.seconds / (self.runs * self.turns)

    @property
    def stored_megabytes(self) -> float:
        return (self.history_bytes + self.database_bytes) / 1e6


class Figure(BaseModel):
    measure: str
    unit: str
    samples: list[float]
    at_most: float | None = None
    at_least: float | None = None

    @property
    def is_met(self) -> bool:
        value = statistics.median(self.samples)
        return (self.at_most is None or value <= self.at_most) and (self.at_least is None or value >= self.at_least)


class Results(BaseModel):
    machine: str
    laps: list[Lap] = []
    figures: list[Figure] = []

    def laps_of(self, contender: str, runs: int, turns: int) -> list[Lap]:
        return [lap for lap in self.laps if (lap.contender, lap.runs, lap.turns) == (contender, runs, turns)]

    def median_ms(self, contender: str, runs: int, turns: int) -> float | None:
        """None for a contender that died, or did not take part."""
        alive = [lap.ms_per_turn for lap in self.laps_of(contender, runs, turns) if not lap.error]
        return statistics.median(alive) if alive else None

    def note(self, measure: str, unit: str, samples: float | Sequence[float], **target: float) -> None:
        listed: list[float] = list(samples) if isinstance(samples, Sequence) else [samples]
        self.figures.append(Figure(measure=measure, unit=unit, samples=listed, **target))
