"""Runs go on after any part of the stack is killed, and repeat nothing that was recorded."""

import itertools
import os
import signal
import socket
import threading

import pytest

from support.chaos import FAULTS, TEAMS, Chaos
from support.homes import Home, eventually, node, team, until
from support.model_server import call, in_turn, shell, write


def test_a_killed_worker_repeats_no_recorded_model_call(own_home, model, template_file, workspace):
    never = threading.Event()

    async def hanging(request):
        await eventually(never.is_set, 120)

    grow = call("edit_file", path="a.txt", old_text="end", new_text="more end")
    model.on("worker", write("a.txt", "end"), grow, in_turn(hanging, write("b.txt")), "Done.")
    run = own_home.json("run", template_file(team(node(owes=["b.txt"]))), "Go.", "--workspace", workspace, "--detach")
    until(lambda: len(model.requests) == 3)

    own_home.kill("worker")
    Home(own_home.path).cli("up")  # From a shell that knows nothing of the run's endpoint or key.

    ended = own_home.json("wait", run["id"])
    never.set()
    assert [request.turn for request in model.requests] == [0, 1, 2, 2, 3] and ended["usage"]["requests"] == 4
    assert ended["usage"]["lostRequests"] == 1
    assert (workspace / "a.txt").read_text() == "more end"
    assert model.requests[-1].headers["Authorization"] == "Bearer test-key-1"


def test_a_command_outlives_its_worker_and_runs_once(own_home, model, template_file, workspace):
    model.on("worker", shell("echo s >> n.txt; sleep 3; echo finished; exit 9"), "Done.")
    run = own_home.json("run", template_file(team()), "Go.", "--workspace", workspace, "--detach")
    until((workspace / "n.txt").exists)

    own_home.kill("worker")
    own_home.cli("up")

    own_home.cli("wait", run["id"])
    assert (workspace / "n.txt").read_text() == "s\n" and model.requests[-1].results == ["finished\nExit status 9."]


@pytest.mark.parametrize("part", ["postgres", "down"])
def test_a_busy_run_and_its_watcher_survive(own_home, model, template_file, workspace, part):
    def step(request):
        if request.turn % 2:
            return call("edit_file", path="log", old_text="end", new_text=f"{request.turn} end")
        return "Done." if request.turn == 80 else shell(f"echo {request.turn} >> n")

    (workspace / "log").write_text("end")
    model.always("worker", step)
    template = template_file(team(node(max_turns=100), config={"context_window": 100_000}))
    watcher = own_home.spawn("run", template, "Go.", "--workspace", workspace)
    until(lambda: len(model.requests) > 20)

    own_home.cli("down") if part == "down" else own_home.kill(part)
    until(lambda: not own_home.json("status")["running"])
    own_home.cli("up")

    assert watcher.wait(120) == 0, watcher.stderr.read()
    assert (workspace / "n").read_text().split() == [str(n) for n in range(0, 80, 2)]
    assert (workspace / "log").read_text().split() == [*map(str, range(1, 80, 2)), "end"]
    assert sorted(path.name for path in workspace.iterdir()) == ["log", "n"]
    assert [turn for turn, _ in itertools.groupby(request.turn for request in model.requests)] == list(range(81))


def test_a_port_that_was_taken_meanwhile_is_replaced(own_home, model, template_file):
    starting, port_file = own_home.spawn("up"), own_home.path / "stack" / "postgres.port"
    until((own_home.path / "stack" / "postgres.new").exists)  # Its port has been checked, but not yet bound.
    with socket.create_server(("127.0.0.1", taken := int(port_file.read_text()))):
        said = starting.communicate(timeout=120)
    assert starting.returncode == 0 and int(port_file.read_text()) != taken, said

    before = own_home.json("up")
    os.kill(before["serverPids"]["temporal"], signal.SIGKILL)
    until(lambda: not own_home.json("status")["running"])
    model.on("worker", "Done.")

    with socket.create_server(("127.0.0.1", int(before["temporalAddress"].split(":")[1]))):
        own_home.cli("run", template_file(team()), "Go.")

    assert own_home.json("status")["temporalAddress"] != before["temporalAddress"]


async def test_a_short_chaos_run(own_home, model):
    report = await Chaos(own_home, model, seed=7).run(faults=10)
    assert not report.problems and set(report.faults) == set(FAULTS) and set(report.runs) == set(TEAMS)
