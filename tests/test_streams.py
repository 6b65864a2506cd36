"""A run as server-sent events: the log's own stream, and AG-UI as the official client takes it."""

import json
import os
import pty
import signal
import threading
from contextlib import suppress

import pytest

from support.api import api_of, as_holder_of, everything, finished, question_of, started
from support.homes import led_team, node, team, until
from support.model_server import Fail, Say, Stream, by_turn, call, delta, in_turn, plan, together, write
from support.streams import frames, frames_in, official_client, through

ASKER = team(node(tools=["ask_operator", "write_file"]), restricted_tools=["write_file"])
INPUT = {"threadId": "t", "runId": "r", "messages": []}
LONG = 'Zoë said "\u2028\x00😀". ' * 1500


def agui(run):
    return f"/api/runs/{run['id']}/stream"


def raw(run):
    return f"/api/runs/{run['id']}/events/stream"


def posting(api, run, *answers):
    token = api.headers["authorization"].removeprefix("Bearer ")
    return {"url": str(api.base_url.join(agui(run))), "token": token, "answers": list(answers)}


def of_type(result, kind):
    return [event for event in result["events"] if event["type"] == kind]


def said(result, role="assistant"):
    return [message["content"] for message in result["messages"] if message["role"] == role and message.get("content")]


def is_text(frame):
    return frame.type == "TEXT_MESSAGE_CONTENT" and frame.data["messageId"] != "request"


def test_the_raw_stream_is_the_log_from_any_event_on(api, model):
    model.on("worker", write("a.txt"), "Done.")
    run = started(api, team())

    *logged, end = frames(api, raw(run))

    assert [frame.data for frame in logged] == everything(api, f"/api/runs/{run['id']}/events") and end.event == "end"
    for at, frame in enumerate(logged, 1):
        assert list(frames(api, raw(run), frame.id, after=1)) == [*logged[at:], end]
    assert list(frames(api, raw(run), after=3)) == [*logged[3:], end]
    for path, last_id, status in [(raw(run), "x", 422), (raw(run), "999", 400), (agui(run), "3+x", 400)]:
        assert api.get(path, headers={"Last-Event-ID": last_id}).status_code == status
    assert api.get(agui({"id": "nobody"})).status_code == 404


def test_readers_who_come_late_get_a_reply_from_its_start_before_it_is_logged(api, model):
    go_on = threading.Event()
    model.on("worker", Stream([delta(reasoning="Hm."), delta(content=LONG), go_on, delta("stop", content="End.")]))
    run = started(api, team())
    through(frames(api, raw(run)), lambda frame: frame.event == "live" and frame.data["kind"] == "text")

    readers = [frames(api, raw(run)) for _ in range(3)]
    for reader in readers:
        drafts = {"thinking": "", "text": ""}
        while drafts != {"thinking": "Hm.", "text": LONG}:
            piece = through(reader, lambda frame: frame.event == "live")[-1].data
            assert piece["offset"] == len(drafts[piece["kind"]]) and piece["position"] == f"{piece['threadId']}/r1"
            drafts[piece["kind"]] += piece["text"]
    go_on.set()

    for reader in readers:
        [message] = [frame.data for frame in reader if frame.type == "agent.message"]
        assert message["content"][0]["text"] == f"{LONG}End."


def test_live_tokens_and_arguments_go_on_into_the_logged_reply(api, model):
    go_on, arguments = threading.Event(), json.dumps({"path": "é.txt", "content": "one\ntwo"}, indent=1)
    pieces = [{"name": "write_file", "arguments": arguments[:-6]}, {"arguments": arguments[-6:]}]
    begun, ended = (delta(tool_calls=[{"index": 0, "function": piece}]) for piece in pieces)
    model.on(
        "worker", Stream([delta(content="<think> Hm. </think> Writing."), begun, go_on, ended, delta("stop")]), "."
    )
    run = started(api, team())
    early = through(stream := frames(api, agui(run)), lambda frame: frame.type == "TOOL_CALL_ARGS")
    go_on.set()

    live, logged = official_client([*early, *stream], list(frames(api, agui(run))))

    assert [event["delta"] for event in of_type(live, "TOOL_CALL_ARGS")] == [
        '{"path":"é.txt","content":"one\\n',
        'two"}',
    ]
    assert live["messages"] == logged["messages"] and not of_type(live, "MESSAGES_SNAPSHOT")
    assert said(live, "reasoning") == ["Hm."] and said(live) == ["Writing.", "."]


def _single(model):
    model.on("worker", together(write("a.txt"), call("read_file", path="nowhere")), call("reply", message="Done."))
    return team()


def _sequential(model):
    model.on("first", "Begun.")
    model.on("second", "Done.")
    return team(node("first"), node("second"))


def _hierarchical(model):
    model.always("lead", lambda r: plan(("ann", "One."), ("bob", "Two.")) if "create_plan" in r.tools else "Done.")
    model.always("*", "Done.")
    return led_team(node("ann", tools=[]), node("bob", tools=[]))


def _roundtable(model):
    model.always("*", "Done.")
    return team(node("ann"), node("bob"), topology="roundtable", config={"discussion_rounds": 1})


def _dynamic_parallel(model):
    model.on("lead", call("spawn_subagents", tasks=["deeper", "flat"]), "Done.")
    deeper = by_turn(call("spawn_subagents", tasks=["flat"]), "Went deep.")
    model.always("subagent", lambda request: deeper if request.task.startswith("deeper") else "Flat.")
    return team(node("lead", tools=[]), topology="dynamic-parallel", subagent_defaults={"tools": ["spawn_subagents"]})


@pytest.mark.parametrize("topology", [_single, _sequential, _hierarchical, _roundtable, _dynamic_parallel])
def test_the_official_client_takes_each_topology(api, model, topology):
    run = started(api, topology(model))
    watched = list(frames(api, agui(run)))
    run = finished(api, run)

    got, posted = official_client(watched, posting(api, run))

    for result in got, posted:
        last, children = result["events"][-1], [step for step in run["steps"] if step["parentThreadId"]]
        assert last["outcome"] == {"type": "success"} and last["result"]["result"] == run["result"]
        assert len(of_type(result, "SUBAGENT_FINISHED")) == len(children) == 3 * (topology is _dynamic_parallel)
        assert len(of_type(result, "STEP_FINISHED")) == len(run["steps"]) - len(children)
        assert len(of_type(result, "TOOL_CALL_START")) == len(of_type(result, "TOOL_CALL_RESULT"))
        assert said(result, "user") == ["Go."] and "Done." in said(result)
        assert result["state"]["status"] == "Completed" and result["state"]["usage"] == run["usage"]
        assert result["state"]["progress"] == ({"1": "completed", "2": "completed"} if run["plan"] else {})


def test_a_failed_and_a_cancelled_run_say_so(api, model):
    model.on("worker", in_turn(Fail(401, "no such key"), call("ask_operator", question="?")))
    failed = list(frames(api, agui(started(api, team()))))
    question_of(api, run := started(api, ASKER))
    api.post(f"/api/runs/{run['id']}/cancel").raise_for_status()

    failed, cancelled = official_client(failed, list(frames(api, agui(run))))

    assert failed["events"][-1]["type"] == "RUN_ERROR" and "no such key" in failed["events"][-1]["message"]
    assert [event["outcome"]["type"] for event in of_type(cancelled, "RUN_FINISHED")] == ["interrupt", "cancelled"]


def test_questions_are_interrupts_and_a_reconnect_at_any_frame_changes_nothing(api, model):
    model.on("lead", call("spawn_subagents", tasks=["ask"]), "Done.")
    asking = Say("Let me ask.", call("ask_operator", question="Which colour?").calls)
    model.on("subagent", asking, write("a.txt"), write("b.txt"), "Asked.")
    tools = {"subagent_defaults": {"tools": ["ask_operator", "write_file"]}, "restricted_tools": ["write_file"]}
    run = started(api, team(node("lead", tools=[]), topology="dynamic-parallel", **tools))
    answers = [{"status": "resolved", "payload": "Green"}, {"status": "resolved", "payload": True}]

    [posted] = official_client(posting(api, run, *answers, {"status": "cancelled"}))
    [got] = official_client(whole := list(frames(api, agui(run))))

    assert model.of("subagent")[1].results == ["Green"] and [f["path"] for f in finished(api, run)["files"]] == [
        "a.txt"
    ]
    assert posted["messages"] == got["messages"] and posted["state"] == got["state"]
    for result in posted, got:
        *waits, end = (event["outcome"] for event in of_type(result, "RUN_FINISHED"))
        question, *approvals = (outcome["interrupts"][0] for outcome in waits)
        assert question["message"] == "Which colour?" and question["subagentRunId"] and end == {"type": "success"}
        assert question["toolCallId"] == of_type(result, "TOOL_CALL_START")[1]["toolCallId"]
        assert [approval["reason"] for approval in approvals] == ["confirmation"] * 2
    for at, frame in enumerate(whole, 1):
        assert list(frames(api, agui(run), frame.id)) == whole[at:]
    assert api.get(agui(run), headers={"Last-Event-ID": whole[-1].id}).status_code == 204


def test_agents_that_wait_side_by_side_make_one_interrupt(api, model):
    model.on("lead", call("spawn_subagents", tasks=["a", "b"]), "Done.")
    model.on("subagent", call("ask_operator", question="Which?"), "Asked.")
    asking = {"topology": "dynamic-parallel", "subagent_defaults": {"tools": ["ask_operator"]}}
    run = started(api, team(node("lead", tools=[]), **asking))
    until(lambda: len(everything(api, "/api/questions", run=run["id"])) == 2)

    [result] = official_client(posting(api, run, *({"status": "resolved", "payload": {"text": t}} for t in "AB")))

    waiting, end = (event["outcome"] for event in of_type(result, "RUN_FINISHED"))
    assert len(waiting["interrupts"]) == 2 and end == {"type": "success"} and {"A", "B"} < {*said(result, "tool")}


def test_a_spent_budget_interrupts_the_whole_run(api, model):
    model.on("worker", write("a.txt"), "Done.")
    run = started(api, team(budget={"tokens": 1}))
    [result] = official_client(posting(api, run, {"status": "resolved", "payload": {"approved": True}}))
    waiting, end = (event["outcome"] for event in of_type(result, "RUN_FINISHED"))
    assert waiting["interrupts"][0]["metadata"]["kind"] == "budget" and end == {"type": "success"}


def test_the_terminal_shows_a_reply_as_it_is_written(api, served_home, model):
    go_on = threading.Event()
    model.on("worker", Stream([delta(content="Half a thought"), go_on, delta("stop")]))
    screen, terminal = pty.openpty()
    watching = served_home.using(model, TERM="xterm").spawn("watch", started(api, team())["id"], stderr=terminal)
    os.close(terminal)
    shown = b""
    while b"writing (~3): Half a thought" not in shown:
        shown += os.read(screen, 4096)
    go_on.set()
    with suppress(OSError):  # How a terminal ends.
        while os.read(screen, 4096):
            pass
    os.close(screen)
    assert watching.wait() == 0


def test_a_read_only_token_watches_until_it_is_revoked_and_never_answers(api, model):
    model.on("worker", call("ask_operator", question="?"))
    question = question_of(api, run := started(api, ASKER))
    token = api.post("/api/tokens", json={"name": run["id"], "readOnly": True}).json()["token"]
    reader = as_holder_of(token, api.base_url)

    def resume(caller, **entry):
        entry = {"interruptId": question["id"], "status": "resolved", "payload": "Yes"} | entry
        return caller.post(agui(run), json=INPUT | {"resume": [entry]}).status_code

    *_, last = frames_in(reader.post(agui(run), json=INPUT).iter_lines())
    assert (last.data["runId"], last.data["outcome"]["interrupts"][0]["id"]) == ("r", question["id"])
    assert (resume(reader), resume(api, payload=7), resume(api, interruptId="q-other")) == (403, 400, 404)
    through(stream := frames(reader, agui(run)), lambda frame: frame.type == "RUN_FINISHED")

    api.delete(f"/api/tokens/{run['id']}")
    assert list(stream) == [] and question_of(api, run) == question
    api.post(f"/api/runs/{run['id']}/cancel")


def test_a_stream_comes_through_the_deaths_of_server_database_and_worker_in_one_reply(own_home, model):
    more, never, go_on = threading.Event(), threading.Event(), threading.Event()
    lost = Stream([delta(content="A first"), more, delta(content=" try"), never])
    model.on("worker", in_turn(lost, Stream([delta(content="Another answer"), go_on, delta("stop", content=".")])))
    api = api_of(own_home)
    run = started(api, team())
    seen = through(stream := frames(api, agui(run)), is_text)

    os.kill(own_home.json("status")["apiPid"], signal.SIGTERM)
    assert list(stream) == []  # It ends, rather than being cut.
    until(lambda: not own_home.json("status")["apiPid"])
    api = api_of(own_home)
    more.set()
    seen += through(stream := frames(api, agui(run), seen[-1].id), is_text)
    assert [frame.data["delta"] for frame in seen if is_text(frame)] == ["A first", " try"]

    own_home.kill("worker")
    own_home.kill("postgres")
    own_home.cli("up")
    seen += through(stream, is_text)
    go_on.set()

    [result] = official_client([*seen, *stream])
    assert said(result) == ["Another answer."] and len(of_type(result, "MESSAGES_SNAPSHOT")) == 1
    assert seen[-1].data["delta"] == "Another answer" and result["events"][-1]["outcome"] == {"type": "success"}
