"""One line of JSON for each run, and the tables made from them."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import mean


@dataclass(frozen=True)
class Result:
    system: str
    task: str
    seed: int
    model: str
    allowance: int
    fault: str | None
    claimed: bool
    undelivered: list[str]
    requests: int
    input_tokens: int
    output_tokens: int
    seconds: float
    model_cpu_seconds: float

    @property
    def passed(self) -> bool:
        return self.fault is None


def read(file: Path) -> list[Result]:
    return [Result(**json.loads(line)) for line in file.read_text().splitlines()] if file.exists() else []


def append(file: Path, result: Result) -> None:
    with file.open("a") as lines:
        print(json.dumps(asdict(result)), file=lines)


def _table(rows: Sequence[Sequence[str]]) -> str:
    head, *body = (f"| {' | '.join(row)} |" for row in rows)
    return "\n".join([head, "|---" * len(rows[0]) + "|", *body])


def _passed(runs: Sequence[Result]) -> str:
    return f"{sum(run.passed for run in runs)} of {len(runs)}"


def _figures(runs: Sequence[Result]) -> dict[str, str]:
    seeds = sorted({run.seed for run in runs})
    return {
        "Passed": f"{_passed(runs)} ({mean(run.passed for run in runs):.0%})",
        "Passed, by seed": ", ".join(str(sum(run.passed for run in runs if run.seed == seed)) for seed in seeds),
        "Claimed success with an owed file missing or untouched": str(
            sum(run.claimed and bool(run.undelivered) for run in runs)
        ),
        "Claimed success and failed the check": str(sum(run.claimed and not run.passed for run in runs)),
        "Spent the allowance": str(sum(run.output_tokens >= run.allowance for run in runs)),
        "Tokens in, a run": f"{mean(run.input_tokens for run in runs):,.0f}",
        "Tokens out, a run": f"{mean(run.output_tokens for run in runs):,.0f}",
        "Seconds, a run": f"{mean(run.seconds for run in runs):.0f}",
        "Local model server's CPU seconds, a run": f"{mean(run.model_cpu_seconds for run in runs):.0f}",
    }


def tables(results: Sequence[Result]) -> str:
    systems = {name: [r for r in results if r.system == name] for name in dict.fromkeys(r.system for r in results)}
    figures = [_figures(runs) for runs in systems.values()]
    summary = [[measure, *(column[measure] for column in figures)] for measure in figures[0]]
    by_task = [
        [task, *(_passed([run for run in runs if run.task == task]) for runs in systems.values())]
        for task in dict.fromkeys(result.task for result in results)
    ]
    return f"{_table([['', *systems], *summary])}\n\n{_table([['Task', *systems], *by_task])}"
