"""Artifacts, diffs, forks, recordings and the login service."""

import asyncio
import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.homes import Ended, Home, eventually, led_team, node, team
from support.model_server import after, by_turn, call, findings, plan, shell, write

TWO_VERSIONS = team(node("first", owes=["a.txt"]), node("second", owes=["a.txt"]))


@pytest.fixture
async def two_versions(run, model, workspace):
    (workspace / "old.txt").write_text("mine")
    model.on("first", write("a.txt", "v1\n"), "Wrote v1.")
    model.on(
        "second",
        shell("cat a.txt; echo v2 > a.txt; rm old.txt; touch empty; chmod +x a.txt; ln -s a.txt link"),
        "Wrote v2.",
    )
    return await run(TWO_VERSIONS, "Write it.")


async def test_each_version_has_its_author_and_diff(two_versions, home, tmp_path):
    first, second = home.json("artifacts", two_versions.id, "a.txt")
    assert [(v["version"], v["agentId"]) for v in (first, second)] == [(1, "first"), (2, "second")]
    assert "-v1\n+v2\n" in second["diff"] and "v2, by second" in home.cli("artifacts", two_versions.id, "a.txt").stdout
    assert home.cli("diff", two_versions.id, "--step", 1).stdout.endswith(first["diff"])

    (copy := tmp_path / "copy").mkdir()
    (copy / "old.txt").write_text("mine")
    subprocess.run(["git", "apply"], input=home.cli("diff", two_versions.id).stdout, text=True, cwd=copy, check=True)
    assert {file.name: file.read_text() for file in copy.iterdir()} == {"a.txt": "v2\n", "empty": "", "link": "v2\n"}
    assert (copy / "link").is_symlink() and os.access(copy / "a.txt", os.X_OK)


async def test_a_fork_sees_its_step_and_the_original_keeps_its_own(two_versions, home, model, workspace):
    model.on("second", shell("cat a.txt old.txt; echo v3 > a.txt"), "Wrote v3.")

    fork = home.json("fork", two_versions.id, "--after-step", 1, "--model", "other", "--message", "Write it better.")

    last = model.requests[-1]
    assert (
        last.results == ["v1\nmine\nExit status 0."] and last.body["model"] == "other" and len(model.of("first")) == 2
    )
    assert "Write it better." in last.task and "Wrote v1." in last.task
    assert ((workspace / "a.txt").read_text(), Path(fork["workspace"], "a.txt").read_text()) == ("v2\n", "v3\n")
    assert fork["lineage"] == {"run": two_versions.id, "relation": "fork", "afterStep": 1, "inFlight": []}
    assert [step["agentId"] for step in fork["steps"]] == ["first", "second"] and fork["usage"]["requests"] == 2
    assert "Its finished steps: 1, 2." in home.cli("fork", two_versions.id, "--after-step", 3, status=2).stderr

    home.cli("delete", two_versions.id)
    assert "+v1" in home.cli("diff", fork["id"], "--step", 1).stdout


async def test_a_fork_of_a_plan_names_the_steps_in_flight_and_does_them_again(run, model):
    model.always(
        "lead",
        lambda r: (
            plan(("a", "A"), ("b", "B"), ("c", "C", {"depends_on": [1, 2]})) if "create_plan" in r.tools else "Done."
        ),
    )
    model.on("a", after(0.5, write("a.md")), "Did A.")
    model.on("b", after(2, write("b.md")), "Did B.")
    model.on("c", "Did C.")
    source = await run(led_team(node("a"), node("b"), node("c")))
    model.requests.clear()

    fork = await Ended.of(await source.handle.fork(1))

    assert fork.is_clean and fork.lineage.in_flight == ["p2.1"] and [f.path for f in fork.files] == ["a.md", "b.md"]
    assert [request.agent for request in model.requests] == ["b", "b", "c", "lead"] and "Did A." in model.of("c")[
        0
    ].task
    assert [step.status for step in fork.plan.steps] == ["completed"] * 3


async def test_a_step_stores_only_what_it_changed(run, model, workspace, home):
    for number in range(3000):
        (workspace / f"f{number}").write_text(str(number))
    await asyncio.sleep(2.1)  # Until their timestamps can be trusted.
    model.on("worker", write("f7", "changed"), "Done.")

    ended = await run(team())

    whole, *later = (
        next((home.path / "blobs" / e.snapshot[:2]).glob(e.snapshot[2:])) for e in ended.events("workspace.recorded")
    )
    assert later[-1].stat().st_size < 500 < whole.stat().st_size / 100
    await ended.handle.restore()
    assert (workspace / "f7").read_text() == "7" and len(list(workspace.iterdir())) == 3000


def test_a_recording_reruns_a_template_with_no_model(home, model, template_file, tmp_path):
    turns = itertools.count()
    model.always(
        "lead",
        lambda _: (
            write(f"{n}.md", "word " * 900)
            if (n := next(turns)) < 6
            else call("spawn_subagents", tasks=["x"])
            if n == 6
            else "Done."
        ),
    )
    model.always("subagent", by_turn(shell("echo really ran > proof"), "Ran."))
    model.always("summariser", "Wrote files.")
    model.always("inspector", findings(True, True, True))
    more = {"subagent_defaults": {"tools": ["run_command"]}, "verification": {}, "config": {"context_window": 4096}}
    file = template_file(team(node("lead"), topology="dynamic-parallel", **more))
    source = home.json("run", file, "Go.")
    (recording := tmp_path / "recording.json").write_text(home.cli("record", source["id"]).stdout, encoding="utf-16")
    assert model.of("summariser") and model.of("inspector")
    model.requests.clear()

    modelless = Home(home.path)
    again = modelless.json("run", file, "Go.", "--recording", recording)

    assert (again["result"], again["files"], again["usage"]["requests"]) == ("Done.", source["files"], 0)
    assert "recording of scripted" in modelless.cli("demo", recording).stderr and not model.requests
    assert "no reply here" in modelless.json("run", "solo", "Go.", "--recording", recording, status=1)["error"]
    assert "not a recording" in modelless.cli("demo", file, status=2).stderr


async def test_a_recording_follows_a_run_that_was_steered_and_says_what_it_left_unplayed(client, model, workspace):
    async def steered_meanwhile(request):
        await eventually((workspace / "steered").exists)
        return "Done."

    model.on("first", steered_meanwhile, write("late.md"), "Done again.")
    model.on("second", "Done.")
    handle = await client.start(team(node("first"), node("second")), "Go.", workspace=workspace)
    await eventually(lambda: model.requests)
    await handle.steer("Also write late.md")
    (workspace / "steered").touch()
    await handle.wait()

    played = await (await client.start(team(node("first")), "Go.", recording=await handle.record())).wait()

    assert [file.path for file in played.files] == ["late.md"] and "2.1/r1 was never asked for" in played.review_notes


def test_the_shipped_demo_plays(home):
    played = Home(home.path).cli("demo")
    assert "This is a recording" in played.stderr and "+ REVIEW.md" in played.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="systemd")
def test_the_login_service_is_a_unit_whose_commands_work(own_home, tmp_path):
    (fake := tmp_path / "systemctl").write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/calls\n')
    fake.chmod(0o755)
    home = Home(
        own_home.path,
        **own_home.environment | {"XDG_CONFIG_HOME": str(tmp_path), "PATH": f"{tmp_path}:{os.environ['PATH']}"},
    )

    unit = Path(home.json("service", "install")["file"])

    fields = dict(line.split("=", 1) for line in unit.read_text().splitlines() if "=" in line)
    started = subprocess.run(
        f"env {fields['Environment']} {fields['ExecStart']} --json", shell=True, capture_output=True
    )
    assert json.loads(started.stdout)["running"] and "test-key" not in unit.read_text()
    home.cli("service", "uninstall")
    assert (
        not unit.exists()
        and (tmp_path / "calls").read_text() == f"--user enable {unit.name}\n--user disable {unit.name}\n"
    )
