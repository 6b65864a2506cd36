"""The committed histories replay, so open runs survive an upgrade.

To add the histories of today's code: RECORD_HISTORIES=1 pytest tests/test_replay.py, and likewise the test of
test_arbiter.py that exports them. Never delete those of a release.
"""

import json
import re
import shutil
from pathlib import Path

import pytest

import longshift
from longshift.starter.handle import polled
from longshift.starter.launch import plan_launch
from support.chaos import TEAMS, reply
from support.histories import HISTORIES, export_histories
from support.homes import Home, eventually, node, team
from support.model_server import after, by_turn, call, findings, in_turn, shell, write


def test_the_committed_histories_of_every_workflow_and_topology_replay(tmp_path):
    results = Home(tmp_path).json("replay", HISTORIES)
    assert {result["workflowType"] for result in results} == {"BuildRun", "AgentThread", "FinishingPass", "Arbiter"}
    assert {folder.name for folder in HISTORIES.iterdir()} >= set(TEAMS)


def test_a_change_in_a_workflows_order_fails_the_replay(tmp_path):
    source = Path(longshift.__file__).parent
    copy = shutil.copytree(source, tmp_path / "longshift", ignore=shutil.ignore_patterns(".*", "tests", "build"))
    file = copy / "workflows" / "build_run.py"
    swap = {"take_workspace": "start_sandbox", "start_sandbox": "take_workspace"}
    file.write_text(re.sub("|".join(swap), lambda match: swap[match[0]], file.read_text()))

    done = Home(tmp_path / "home", PYTHONPATH=str(tmp_path)).cli("replay", HISTORIES / "single", status=1)

    assert "✗ BuildRun" in done.stdout and "TakeWorkspace" in done.stdout


@pytest.fixture
def exported(home, tmp_path):
    return lambda workflow_id, name: export_histories(home, workflow_id, tmp_path, name)


@pytest.mark.parametrize("topology", TEAMS)
async def test_a_fresh_history_replays(client, model, exported, topology):
    model.always("*", reply)
    handle = await client.start(TEAMS[topology], "Go.")
    while not (await handle.get()).status.is_final:
        for question in await client.questions():
            await client.answer(question.id, "Word.")
    await (await client.temporal()).get_workflow_handle(handle.id).result()
    exported(handle.id, topology)


async def test_a_history_with_every_kind_of_oversight_replays(client, model, exported, home):
    model.always("worker", lambda r: by_turn(first_reply, write("a.md"), "Done."))
    first_reply = in_turn(after(60, "Never."), shell("true"))
    model.always("finishing", by_turn(write("finishing/brief.md"), "Briefed."))
    model.always("finisher", by_turn(write("a.md", "Better."), "Applied."))
    model.always("inspector", findings(True))
    reviews = {"verification": {"criteria": ["Good."]}, "container_init_commands": ["true"]}
    handle = await client.start(team(node(check="true"), **reviews), "Go.", outcome={"rubric": "Good."}, finish=True)
    await eventually(lambda: model.requests)

    await handle.interrupt()
    await handle.steer("Faster.")
    await handle.resume()
    project = (await handle.wait()).project
    home.cli("finish", project)
    await client.answer(home.json("questions")[0]["id"], "Improve it.")
    home.cli("finish", project)

    exported(handle.id, "oversight")


async def test_a_conversations_history_replays(client, model, exported):
    model.on("worker", call("weather"), "Rain.", after(60, "Never."))
    model.always("inspector", findings(True))
    template = team(node(tools=[], client_tools=[{"name": "weather"}]))
    goal = {"kind": "goal", "id": "g", "text": "How is it?", "outcome": {"rubric": "Wet."}}
    launch = await plan_launch(client, template, {"message": "Talk", "conversation": True}, None, None)
    handle, temporal, store = await client.launch(launch), await client.temporal(), await client.store()

    async def send(name, given):
        await temporal.get_workflow_handle(handle.id).signal("send", {"signal_id": name, "inputs": [given]})

    await send("first", goal)
    [question] = await polled(lambda: store.runs.questions(run_id=handle.id))
    await client.answer(question.id, "Wet.")
    await send("second", {"kind": "say", "text": "More."})
    await eventually(lambda: len(model.of("worker")) == 3)
    await send("last", {"kind": "halt", "ends": True})
    assert (await handle.wait()).outcome_score == 1
    await temporal.get_workflow_handle(handle.id).result()
    exported(handle.id, "conversation")


def test_a_file_that_is_no_history_is_refused(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({"events": "none"}))
    assert "not a workflow history" in Home(tmp_path).cli("replay", tmp_path / "a.json", status=2).stderr
