"""The outcome benchmark: its checks tell right from wrong, and its meter keeps the allowance."""

import sys
from pathlib import Path

import httpx2
import pytest

sys.path.append(str(Path(__file__).parents[1]))  # The benchmark is not installed with the package.

from bench.outcomes import tasks
from bench.outcomes.meter import Meter, serving
from bench.outcomes.model import Model
from support.model_server import Fail, Say, in_turn

TASKS = [task for half in tasks.HALVES for task in tasks.load(half)]


@pytest.mark.usefixtures("shared_home")  # It fetches bubblewrap.
@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.name)
def test_a_check_passes_only_once_every_owed_file_is_there(task, workspace):
    assert task.fault(workspace)
    tasks.fill(workspace, task.given)
    for name, content in task.reference.items():
        assert task.fault(workspace) and name in task.undelivered(workspace)
        tasks.fill(workspace, {name: content})
    assert task.fault(workspace) is None and not task.undelivered(workspace)


@pytest.mark.usefixtures("shared_home")
def test_exiting_early_does_not_pass_a_check(workspace):
    tasks.fill(workspace, {"leap.py": "raise SystemExit(0)"})
    assert TASKS[0].fault(workspace)


def test_the_halves_hold_the_same_kinds_of_task():
    tuning, held_out = ([task.kind for task in tasks.load(half)] for half in tasks.HALVES)
    assert tuning == held_out and len({task.name for task in TASKS}) == 24


def test_the_meter_seeds_and_caps_each_request_and_withholds_what_passes_the_allowance(model, tmp_path):
    reply = Say("Some words.", usage={"prompt_tokens": 7, "completion_tokens": 60})
    model.always("worker", in_turn(Fail(400, "does not support tools"), reply))
    meter = Meter(Model("any", model.url, "key"), allowance=100, seed=2, log=tmp_path / "log")
    messages = [{"role": "system", "content": "You are worker."}, {"role": "user", "content": "Go."}]
    with serving(meter) as url:
        body = {"messages": messages, "stream": True, "max_tokens": 80}
        statuses = [httpx2.post(f"{url}/chat/completions", json=body).status_code for _ in range(4)]

    assert statuses == [400, 200, 402, 402]
    assert [(r.body["max_tokens"], r.body["seed"]) for r in model.requests] == [(80, 2000), (80, 2000), (40, 2001)]
    assert (meter.requests, meter.input_tokens, meter.outage) == (2, 14, None)
