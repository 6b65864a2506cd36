"""Runs each system on each task, and prints the tables. From the repository root: python -m bench.outcomes"""

import argparse
import itertools
import os
import re
import shutil
import sys
import time
from pathlib import Path

import platformdirs

from longshift.ontology.errors import LongshiftError

from . import model, results, systems, tasks
from .meter import Meter

_RESULTS = platformdirs.user_data_path("longshift-outcomes")  # No workspace may lie in Longshift's home.


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.outcomes", description=__doc__)
    add = parser.add_argument
    add("--model", default=os.environ.get("LONGSHIFT_MODEL") or "local", help="as for `longshift run`")
    add("--templates", nargs="*", default=["solo"], help="Longshift's teams, as ids or files (solo)")
    add("--peers", nargs="*", default=systems.PEERS, choices=systems.PEERS, help="(crewai smolagents)")
    add("--half", default="held-out", choices=tasks.HALVES, help="(held-out)")
    add("--tasks", nargs="+", metavar="NAME", help="only these tasks of that half")
    add("--seeds", nargs="+", type=int, default=[1, 2, 3], help="(1 2 3)")
    add("--allowance", type=int, default=400, help="tokens that the model may generate in one run (400)")
    add("--out", type=Path, default=_RESULTS, help="the folder of results, from which the command resumes")
    arguments = parser.parse_args()
    known = [task.name for task in tasks.load(arguments.half)]
    if set(arguments.tasks or ()) - set(known):
        parser.error(f"the {arguments.half} tasks are {', '.join(known)}")
    if arguments.allowance < 1 or not (arguments.templates or arguments.peers):
        parser.error("give a positive allowance, and at least one template or peer")
    return arguments


def _measure(
    system: str, task: tasks.Task, seed: int, served: model.Model, allowance: int, out: Path
) -> results.Result:
    folder = out / re.sub(r"[^\w.-]+", "-", f"{served.name} {allowance} {system}") / f"{task.name}-{seed}"
    shutil.rmtree(folder, ignore_errors=True)
    workspace, meter = folder / "workspace", Meter(served, allowance, seed, folder / "requests.jsonl")
    tasks.fill(workspace, task.given)
    run = systems.run_peer if system in systems.PEERS else systems.run_longshift
    started, cpu_before = time.monotonic(), served.cpu_seconds()
    with (folder / "output.txt").open("wb") as output:
        claimed = run(system.removeprefix("longshift "), task.request, workspace, meter, output)
    seconds, cpu_seconds = time.monotonic() - started, served.cpu_seconds() - cpu_before
    if meter.outage or not meter.requests:  # A broken set-up must not count against a system.
        sys.exit(f"{system} got no answer from the model: {meter.outage or 'it asked nothing'}. See {output.name}")
    return results.Result(
        system=system,
        task=task.name,
        seed=seed,
        model=served.name,
        allowance=allowance,
        fault=task.fault(workspace),
        claimed=claimed,
        undelivered=task.undelivered(workspace),
        requests=meter.requests,
        input_tokens=meter.input_tokens,
        output_tokens=meter.output_tokens,
        seconds=round(seconds, 1),
        model_cpu_seconds=round(cpu_seconds, 1),
    )


def main() -> None:
    arguments = _arguments()
    out = arguments.out.resolve()
    chosen = [task for task in tasks.load(arguments.half) if task.name in (arguments.tasks or [task.name])]
    served, allowance, file = model.start(arguments.model), arguments.allowance, out / "results.jsonl"
    if arguments.peers:
        systems.peer_environment()
    earlier = {
        (r.system, r.task, r.seed): r for r in results.read(file) if (r.model, r.allowance) == (served.name, allowance)
    }
    names, measured = [*(f"longshift {template}" for template in arguments.templates), *arguments.peers], []
    # A system's runs follow one another, so that the server keeps its system prompt cached.
    for seed, system, task in itertools.product(arguments.seeds, names, chosen):
        if not (result := earlier.get((system, task.name, seed))):
            results.append(file, result := _measure(system, task, seed, served, allowance, out))
            verdict = "pass" if result.passed else "FAIL"
            print(f"{verdict}  {result.seconds:4.0f} s  seed {seed}  {system}  {task.name}", file=sys.stderr)
        measured.append(result)
    print(f"{results.tables(measured)}\n\nEach run's files and requests are in {out}")


if __name__ == "__main__":
    try:
        main()
    except LongshiftError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
