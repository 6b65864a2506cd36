"""The results as Markdown tables."""

import statistics
from collections.abc import Callable, Iterator, Sequence

from .contenders import FLOOR, LONGSHIFT, TITLES
from .results import Figure, Lap, Results
from .rows.races import WORKLOADS

_ON_TEMPORAL = ("openai_temporal", "pydantic_temporal")
_ON_POSTGRES = ("langgraph_postgres", "pydantic_dbos")
# How many times as fast as the best of a group Longshift is to be.
_LEADS = (
    ("20", _ON_TEMPORAL, 2),
    ("throughput", _ON_TEMPORAL, 2),
    ("100", _ON_TEMPORAL, 4),
    ("100", _ON_POSTGRES, 2),
    ("400", tuple(name for name in TITLES if name not in (LONGSHIFT, FLOOR)), 4),
)
_CPU_PARTS = ("worker", "client", "temporal", "postgres")


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}" if abs(value) >= 1 else f"{value:.2g}"


def _with_spread(samples: Sequence[float]) -> str:
    spread = f" ({_number(min(samples))} to {_number(max(samples))})" if len(samples) > 1 else ""
    return _number(statistics.median(samples)) + spread


def _table(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (heads, *rows)]
    return "\n".join([lines[0], "|---" * len(heads) + "|", *lines[1:]]) if rows else ""


def _in_words(workload: str) -> str:
    runs, turns = WORKLOADS[workload]
    return f"{turns} turns" if runs == 1 else f"{runs} runs at once"


def _contenders(results: Results) -> list[str]:
    return [name for name in TITLES if any(lap.contender == name for lap in results.laps)]


def _races(results: Results) -> str:
    def cell(name: str, workload: str, value: Callable[[Lap], float]) -> str:
        laps = results.laps_of(name, *WORKLOADS[workload])
        if alive := [value(lap) for lap in laps if not lap.error]:
            return _with_spread(alive)
        return f"dies at turn {laps[0].turns_done}" if laps else ""

    columns: dict[str, tuple[str, Callable[[Lap], float]]] = {
        **{f"ms a turn, {turns} turns": (turns, lambda lap: lap.ms_per_turn) for turns in ("20", "100", "400")},
        "Turns a second, 50 runs": ("throughput", lambda lap: 1000 / lap.ms_per_turn),
        "MB stored, 100 turns": ("100", lambda lap: lap.stored_megabytes),
    }
    rows = [[TITLES[name], *(cell(name, *column) for column in columns.values())] for name in _contenders(results)]
    return _table(["", *columns], rows)


def _cpu(results: Results) -> str:
    rows = [
        [f"{TITLES[name]}, {_in_words(workload)}"]
        + [
            _number(statistics.median(1000 * lap.cpu_seconds[part] / (lap.runs * lap.turns) for lap in laps))
            for part in _CPU_PARTS
        ]
        for workload in ("100", "throughput")
        for name in _contenders(results)
        if (laps := [lap for lap in results.laps_of(name, *WORKLOADS[workload]) if not lap.error])
    ]
    return _table(["CPU ms a turn", *map(str.title, _CPU_PARTS)], rows)


def _race_figures(results: Results) -> Iterator[Figure]:
    for workload, group, lead in _LEADS:
        own = results.median_ms(LONGSHIFT, *WORKLOADS[workload])
        theirs = {name: ms for name in group if (ms := results.median_ms(name, *WORKLOADS[workload]))}
        if own and theirs:
            best = min(theirs, key=theirs.__getitem__)
            measure = f"Speed at {_in_words(workload)} against the best of its group, {TITLES[best]}"
            yield Figure(measure=measure, unit="x", samples=[theirs[best] / own], at_least=lead)
    short, long = ([lap.stored_megabytes for lap in results.laps_of(LONGSHIFT, 1, turns)] for turns in (100, 400))
    if short:
        yield Figure(measure="Stored at 100 turns, history and database", unit="MB", samples=short, at_most=1)
    if short and long:
        growth = statistics.median(long) / 4 / statistics.median(short)
        yield Figure(measure="Stored per turn at 400 turns against 100", unit="x", samples=[growth], at_most=1.1)


def _targets(results: Results) -> str:
    def row(figure: Figure) -> list[str]:
        limits = {"at most": figure.at_most, "at least": figure.at_least}
        target = "".join(f"{words} {limit:g}" for words, limit in limits.items() if limit is not None)
        verdict = target and ("met" if figure.is_met else "**missed**")
        return [figure.measure, f"{_with_spread(figure.samples)} {figure.unit}".strip(), target, verdict]

    return _table(["Measure", "Result", "Target", ""], [*map(row, [*_race_figures(results), *results.figures])])


def markdown(results: Results) -> str:
    deaths = "\n".join(f"- {TITLES[lap.contender]} died of: {lap.error}" for lap in results.laps if lap.error)
    parts = [f"{results.machine}. Medians, with the range.", _races(results), deaths, _targets(results), _cpu(results)]
    return "\n\n".join(filter(None, parts)) + "\n"
