"""Steers, interrupts and follow-ups, and signals that make no sense."""

import asyncio
import itertools
import threading

import pytest
from temporalio.api.common.v1 import Payload, WorkflowExecution
from temporalio.api.enums.v1 import EventType
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.common import RawValue

from longshift.ontology.errors import BadInput
from support.homes import Ended, eventually, node, team
from support.model_server import after, call, in_turn, shell, together, write

WAIT_FOR_GO = shell("touch started; until [ -e go ]; do sleep 0.05; done")


@pytest.fixture
def held(client, workspace):
    """Starts a run and returns once its first command is waiting for the file `go`."""

    async def held(template):
        handle = await client.start(template, "Go.", workspace=workspace)
        await eventually((workspace / "started").exists)
        return handle, (await client.temporal()).get_workflow_handle(handle.id)

    return held


async def test_a_steer_reaches_the_running_agent_and_later_ones_unless_it_names_one(held, model, workspace, home):
    model.on("first", WAIT_FOR_GO, "Done.")
    model.on("second", "Done.")
    handle, workflow = await held(team(node("first"), node("second")))

    await workflow.signal("steer", "Use French.")
    await workflow.signal("steer", {"text": "Be brief.", "agent_id": " Second"})
    assert "Accepted" in home.cli("steer", handle.id, "Check twice.", "--agent", "first").stdout
    (workspace / "go").touch()

    ended = await Ended.of(handle)
    first, second = model.requests[1].messages[-1]["content"], model.requests[2].task
    assert first == "The operator says: Use French.\n\nThe operator says: Check twice."
    assert second.endswith("Use French.\n\nThe operator says: Be brief.") and "twice" not in second
    assert ended.is_clean and [len(ended.events(f"user.steer_{s}")) for s in ("queued", "delivered")] == [3, 4]
    assert "already finished" in home.cli("steer", handle.id, "Late.", status=2).stderr


@pytest.mark.parametrize("last_word", ["Done.", call("reply", message="Done.")])
async def test_a_steer_during_the_last_reply_gets_one_more_turn(client, model, workspace, last_word):
    steered = threading.Event()

    async def slow(request):
        await eventually(steered.is_set)
        return last_word

    model.on("worker", slow, "Done in French.")
    handle = await client.start(team(), "Go.", workspace=workspace)
    await eventually(lambda: model.requests)
    assert await handle.steer("Use French.")
    steered.set()
    assert (await handle.wait()).result == "Done in French."


async def test_a_steer_that_nobody_was_left_to_hear_is_noted(held, model, workspace):
    model.on("worker", "Done.")
    handle, _ = await held(team(node(check=WAIT_FOR_GO.calls[0][1].split('"')[3])))
    await handle.steer("Use French.")
    (workspace / "go").touch()
    assert "already finished: Use French." in (await handle.wait()).review_notes


async def test_steers_survive_compaction_and_continue_as_new(client, model, workspace):
    turns = itertools.count()
    model.always("worker", lambda _: write(f"{n}.md", "word " * 300) if (n := next(turns)) < 220 else "Done.")
    model.always("summariser", "Wrote files.")
    handle = await client.start(team(node(max_turns=300)), "Go.", workspace=workspace)

    for number in range(8):
        await eventually(lambda number=number: len(model.requests) > number * 20)
        await handle.steer(f"rule-{number}")

    assert (await Ended.of(handle)).is_clean
    assert [model.requests[-1].raw.count(f"rule-{number}".encode()) for number in range(8)] == [1] * 8


async def test_a_malformed_signal_is_logged_and_the_run_goes_on(held, model, workspace, home):
    model.on("worker", WAIT_FOR_GO, "Done.")
    handle, workflow = await held(team())
    not_json = RawValue(Payload(metadata={"encoding": b"json/plain"}, data=b"{oops"))
    sent = [("steer", []), ("steer", [{"txt": "x"}]), ("steer", [not_json]), ("steer", ["a", "b"]), ("steer", [[1]])]
    sent += [("stear", ["x"]), ("answer", ["yes"]), ("answer", [{"id": "q-0", "text": "x"}]), ("thread_waiting", [7])]
    for name, arguments in sent:
        await workflow.signal(name, args=arguments)
    for _ in range(2):
        await workflow.signal("Steer", {"text": "Once.", "signalId": "mine"})
    with pytest.raises(BadInput, match="no agent 'ghost'"):
        await handle.steer("x", agent="ghost")
    (workspace / "go").touch()

    ended = await Ended.of(handle)
    rejected = ended.events("user.signal_rejected")
    assert ended.is_clean and [event.signal for event in rejected] == [*(name for name, _ in sent), "steer"]
    assert rejected[2].payload == "{oops" and "Did you mean 'steer'?" in rejected[5].reason
    assert len(ended.events("user.steer_queued")) == 1 and "was rejected" in home.cli("watch", handle.id).stderr


async def test_an_interrupt_kills_the_command_and_steers(held, model, workspace):
    ticking = shell("touch started; while :; do echo x >> tick; sleep 0.02; done")
    model.on(
        "worker",
        together(ticking, write("never.md")),
        shell("a=$(wc -l < tick); sleep 0.3; [ $a = $(wc -l < tick) ]"),
        "Done.",
    )
    handle, _ = await held(team())

    await handle.interrupt("Stop that.")

    ended = await Ended.of(handle)
    assert ended.is_clean and ended.errors == [True, True, False] and not (workspace / "never.md").exists()
    assert "Stop that." in model.requests[1].messages[-1]["content"]


async def test_a_bare_interrupt_drops_the_request_and_pauses(client, model, workspace, home):
    model.on("worker", in_turn(after(60, "Never."), "Done."))
    handle = await client.start(team(), "Go.", workspace=workspace)
    await eventually(lambda: model.requests)

    home.cli("interrupt", handle.id)
    await asyncio.sleep(1)

    assert (await handle.get()).status == "Paused" and len(model.requests) == 1
    await handle.resume()
    assert (await handle.wait()).result == "Done."


async def test_a_follow_up_goes_on_with_the_projects_conversation(held, model, workspace, home, client):
    model.always("worker", lambda r: WAIT_FOR_GO if r.task.startswith("Go.") and not r.turn else f"Did {r.task[:5]}")
    handle, workflow = await held(team())
    await workflow.signal("follow_up", "Again please.")
    (workspace / "go").touch()
    second = await (await client.run((await Ended.of(handle)).events("user.follow_up")[0].new_run_id)).wait()

    third = home.json("follow-up", second.id, "Third time.")

    assert (second.result, third["workspace"], third["lineage"]["run"]) == ("Did Again", str(workspace), second.id)
    assert (
        "Asked: Go.\nCompleted: Did Go." in model.requests[-1].task
        and "Completed: Did Again" in model.requests[-1].task
    )


async def test_a_queued_follow_up_does_not_start_once_its_run_is_cancelled(held, model, client):
    model.on("worker", WAIT_FOR_GO)
    handle, _ = await held(team())
    queued = await handle.follow_up("More.")
    await handle.cancel()
    assert "was cancelled while" in (await queued.wait()).error and len(model.requests) == 1


@pytest.mark.parametrize("finished", [False, True])
async def test_a_reset_is_refused_and_repeats_nothing(held, model, workspace, client, finished):
    model.on("worker", together(shell("echo x >> n"), WAIT_FOR_GO), *["Done."] * finished)
    handle, workflow = await held(team())
    if finished:
        (workspace / "go").touch()
        await workflow.result()
    events, temporal = (await workflow.fetch_history()).events, await client.temporal()
    point = [e.event_id for e in events if e.event_type == EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED][2]
    request = ResetWorkflowExecutionRequest(
        namespace="default",
        workflow_execution=WorkflowExecution(workflow_id=handle.id),
        workflow_task_finish_event_id=point,
        request_id=handle.id,
    )

    await temporal.workflow_service.reset_workflow_execution(request)

    told = (await workflow.result())["error"] if finished else (await handle.wait()).error
    assert "longshift fork" in told and (workspace / "n").read_text() == "x\n"
    assert (await handle.get()).status == ("Completed" if finished else "Failed")
