"""Longshift as a bare Temporal client sees it."""

import asyncio
import json
import subprocess

import pytest
from temporalio.client import Client
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.worker import Replayer

from longshift.activities.programs import TEMPORAL
from longshift.settings import Settings
from longshift.worker import WORKFLOWS
from support.homes import Home, eventually, node, team
from support.model_server import call, shell, together, write


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, model_server):
    """A worker with a default slot of its own, and one allowed root."""
    script, root = model_server.script(), tmp_path_factory.mktemp("allowed")
    home = Home(tmp_path_factory.mktemp("bare")).using(script, LONGSHIFT_ALLOWED_ROOTS=json.dumps([str(root)]))
    yield home, script, root, home.json("up")["temporalAddress"]
    home.cli("down")


async def start(address, run_id, *arguments):
    return await (await Client.connect(address)).start_workflow(
        "BuildRun", args=arguments, id=run_id, task_queue="longshift"
    )


async def test_the_temporal_command_starts_a_run_whose_history_reads_like_a_log(cluster):
    home, script, _, address = cluster
    script.on("builder", write("a.md"), shell("ls"), "Done.")
    request = json.dumps({"template": team(node("builder", owes=["a.md"])), "message": "Go."})
    command = [TEMPORAL.binary(Settings(), "temporal"), "workflow", "execute", "--address", address, "-o", "json"]
    command += ["--type", "BuildRun", "--task-queue", "longshift", "--workflow-id", "bare/../1", "--input", request]

    printed = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)

    result = {"id": "bare/../1", "status": "Completed", "result": "Done.", "error": None, "reviewNotes": None}
    assert printed["result"] == result and home.json("show", "bare/../1").items() >= result.items()
    history = await (await Client.connect(address)).get_workflow_handle("bare/../1").fetch_history()
    labels = [json.loads(e.user_metadata.summary.data) for e in history.events if e.user_metadata.summary.data]
    assert [label for label in labels if label.startswith("builder")][1:-1] == [
        "builder: model turn 1",
        "builder: write_file a.md",
        "builder: model turn 2",
        "builder: run_command ls",
        "builder: model turn 3",
        "builder: look for steers",
    ]
    assert "earlier run" in (await (await start(address, "bare/../1", json.loads(request))).result())["error"]
    assert home.json("show", "bare/../1")["status"] == "Completed"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((), "It looks like"),
        (("solo",), "It looks like"),
        (({"template": "solo"},), "message: Field required"),
        (({"template": "/etc/passwd", "message": "Go."},), "No template"),
        (({"template": "solo", "message": "Go.", "overrides": {"model": "x"}},), "overrides.model: unknown key"),
        (({"template": "solo", "message": "Go.", "workspace": "/usr/share"},), "allowed_roots"),
        (({"template": "solo", "message": "Go.", "host": "nope"},), "no worker has ever run"),
    ],
)
async def test_bad_input_ends_in_a_result_that_names_the_cause(cluster, arguments, cause, request):
    result = await (await start(cluster[3], request.node.name, *arguments)).result()
    assert result["status"] == "Failed" and cause in result["error"]


async def test_signals_and_the_query_take_what_the_ui_sends(cluster):
    _, script, root, address = cluster
    script.on("slow", shell("touch started; until [ -e go ]; do sleep 0.05; done"), "Done.")
    handle = await start(
        address, "ui", {"template": team(node("slow")), "message": "Go.", "workspace": str(root / "w")}
    )
    await eventually((root / "w" / "started").exists)

    await handle.signal("pause", {"why": "lunch"})
    while (status := await handle.query("status"))["status"] != "Paused":
        pass
    assert status == {"id": "ui", "status": "Paused", "currentStep": 1, "totalSteps": 1}

    (root / "w" / "go").touch()
    await handle.signal("resume")
    assert (await handle.result())["status"] == "Completed"


async def test_histories_replay_and_hold_neither_keys_nor_content(run, model, client, home):
    model.on(
        "first", write("a.md", "planted-content"), together(call("read_file", path="a.md"), shell("cat a.md")), "Done."
    )
    model.on("second", "Claimed.")
    model.on("second again", write("b.md"), "Done.")
    ended = await run(team(node("first"), node("second", owes=["b.md"]), container_init_commands=["true"]))

    await (workflow := (await client.temporal()).get_workflow_handle(ended.id)).result()
    history = await workflow.fetch_history()
    await Replayer(workflows=WORKFLOWS, data_converter=pydantic_data_converter).replay_workflow(history)
    stored = b"".join(event.SerializeToString() for event in history.events)
    assert b"planted-content" not in stored and b"test-key-1" not in stored
    assert subprocess.run(["grep", "-rqa", "test-key-1", home.path]).returncode == 1


async def test_a_terminated_run_is_noticed_at_once_among_many(client, model):
    model.always("worker", call("ask_operator", question="?"))
    handles = [await client.start(team(node(tools=["ask_operator"])), "Go.") for _ in range(30)]
    await eventually(lambda: len(model.requests) == len(handles))

    for handle in handles:
        await (await client.temporal()).get_workflow_handle(handle.id).terminate()

    async with asyncio.timeout(20):
        assert {(await handle.wait()).status for handle in handles} == {"Cancelled"}
