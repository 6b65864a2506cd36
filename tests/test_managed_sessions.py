"""Sessions, driven through Anthropic's own SDK, which checks each answer against its types."""

import asyncio
import json
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from unittest.mock import AsyncMock

import anthropic
import httpx2
import pytest

from longshift.starter.mcp.operating import Operator
from support.api import everything
from support.homes import until
from support.managed import TOOLSET, refusal, sdk_of
from support.model_server import Fail, Say, Stream, call, delta, findings, in_turn, shell, together, write

WEATHER = {
    "type": "custom",
    "name": "weather",
    "description": "The weather in a city.",
    "input_schema": {"type": "object", "properties": {"city": {"type": "string"}, "inCelsius": {"default": None}}},
}
ASKS = {"type": "always_ask"}
INTERRUPT = {"type": "user.interrupt"}
_NOISE = ("span.model_request_start", "span.model_request_end", "session.usage")


def text(words):
    return [{"type": "text", "text": words}]


def message(words):
    return {"type": "user.message", "content": text(words)}


def result(use_id, words, **more):
    return {"type": "user.custom_tool_result", "custom_tool_use_id": use_id, "content": text(words), **more}


def confirmation(use_id, verdict="allow", **more):
    return {"type": "user.tool_confirmation", "tool_use_id": use_id, "result": verdict, **more}


def kinds(events):
    return [event.type for event in events if event.type not in _NOISE]


def one(events, kind):
    [found] = (event for event in events if event.type == kind)
    return found


class Talk:
    """A session with its stream open."""

    def __init__(self, sdk, *, tools=(), roster=None, deltas=anthropic.omit, **more):
        multiagent = roster and {"type": "coordinator", "agents": roster}
        agent = sdk.agents.create(name="helper", model="claude-opus-5-5", tools=tools, multiagent=multiagent)
        environment = sdk.environments.create(name="plain")
        self.sessions, self.agent, self.heard = sdk.sessions, agent, []
        self.id = sdk.sessions.create(agent=agent.id, environment_id=environment.id, **more).id
        self.stream = sdk.sessions.events.stream(self.id, event_deltas=deltas)

    def send(self, *events, **more):
        return self.sessions.events.send(self.id, events=events, **more).data

    def until(self, kind="session.status_idle"):
        start = len(self.heard)
        for event in self.stream:
            self.heard.append(event)
            if event.type == kind:
                return self.heard[start:]
        raise AssertionError(f"The stream ended after {self.heard[start:]}")

    def turn(self, *events):
        self.send(*events)
        return self.until()

    def listed(self, **query):
        return list(self.sessions.events.list(self.id, **query))

    def get(self):
        return self.sessions.retrieve(self.id)


@pytest.fixture
def sdk(api):
    sdk = sdk_of(api)
    yield sdk
    for session in list(sdk.sessions.list()):
        sdk.sessions.archive(session.id)


def test_a_conversation_with_tools_goes_on_across_kills(api, served_home, sdk, model):
    never = threading.Event()
    model.on(
        "helper",
        write("notes.txt", "rain\n"),
        shell("echo once >> count; cat notes.txt count"),
        call("weather", city="Oslo"),
        "Take an umbrella.",
        in_turn(Stream([delta(content="Once upon"), never]), "A short one."),
        "Once.",
    )
    plain = anthropic.Anthropic(base_url=str(api.base_url), api_key=api.headers["Authorization"].split()[1]).beta
    talk = Talk(plain, tools=[TOOLSET | {"configs": [{"name": "bash", "permission_policy": ASKS}]}, WEATHER])
    assert talk.get().status == "idle"

    first = talk.turn(message("What do I need today?"))
    assert kinds(first) == [
        *("user.message", "session.status_running", "agent.tool_use", "agent.tool_result"),
        *("agent.tool_use", "session.status_idle"),
    ]
    wrote, bash = (event for event in first if event.type == "agent.tool_use")
    assert (wrote.name, wrote.input["file_path"], wrote.evaluated_permission) == ("write", "notes.txt", "allow")
    assert (bash.name, bash.evaluated_permission, first[-1].stop_reason.event_ids) == ("bash", "ask", [bash.id])

    served_home.kill("worker")
    talk.send(confirmation(bash.id))
    served_home.cli("up")
    second = talk.until()
    ran, asked = one(second, "agent.tool_result"), one(second, "agent.custom_tool_use")
    assert ran.tool_use_id == bash.id and "rain\nonce" in ran.content[0].text and ran.content[0].text.count("once") == 1
    assert (asked.name, asked.input, second[-1].stop_reason.event_ids) == ("weather", {"city": "Oslo"}, [asked.id])

    third = talk.turn(result(asked.id, "Rain."))
    assert kinds(third) == ["user.custom_tool_result", "session.status_running", "agent.message", "session.status_idle"]
    assert third[-1].stop_reason.type == "end_turn" and model.requests[-1].results == ["Rain."]
    assert served_home.json("show", talk.id)["status"] == "Idle" and not everything(api, "/api/questions", run=talk.id)

    talk.send(message("Tell me a long story."))
    assert talk.get().status == "running"
    until(lambda: len(model.requests) == 5)
    cut = talk.turn(INTERRUPT)
    assert kinds(cut) == ["user.message", "session.status_running", "user.interrupt", "session.status_idle"]
    assert one(talk.turn(message("A short one, then.")), "agent.message").content[0].text == "A short one."
    said = [m["content"] for m in model.requests[-1].messages if m["role"] == "user"]
    assert [sum(words in one for one in said) for words in ("need today", "long story", "short one")] == [1, 1, 1]
    assert "reply" not in model.requests[0].tools and model.requests[0].body["model"] == "scripted"

    assert model.requests[0].body["tools"][-1]["function"]["parameters"] == WEATHER["input_schema"]

    talk.sessions = sdk.sessions  # Which validates.
    ids = [event.id for event in talk.heard]
    assert len(set(ids)) == len(ids) and [event.id for event in talk.listed(limit=3)] == ids
    assert [event.id for event in talk.listed(limit=4, order="desc")] == ids[::-1]
    assert kinds(talk.listed(types=["agent.message"], created_at_gt=cut[-1].processed_at)) == ["agent.message"]
    assert talk.get().usage.output_tokens == 50

    # The API dies when Temporal has the message and the client has no answer. The SDK tries again by itself.
    status = served_home.json("status")
    patient = anthropic.Anthropic(base_url=status["apiUrl"], api_key=status["apiToken"], max_retries=20).beta
    os.kill(status["workerPids"][0], signal.SIGSTOP)
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(patient.sessions.events.send, talk.id, events=[message("How often?")])
        time.sleep(1)
        os.kill(status["apiPid"], signal.SIGKILL)
        os.kill(status["workerPids"][0], signal.SIGCONT)
        served_home.cli("up")
    until(lambda: talk.get().status == "idle")
    assert one(talk.listed()[len(ids) :], "user.message").id == sending.result().data[0].id

    talk.stream = sdk.sessions.events.stream(talk.id)
    archived = sdk.sessions.archive(talk.id)
    assert (archived.status, kinds(talk.stream)) == ("terminated", ["session.status_terminated"])
    run = served_home.json("show", talk.id)
    assert (run["status"], run["reviewNotes"], len(run["files"])) == ("Completed", None, 2)
    assert "has terminated" in refusal(talk.send, message("Hello?"))


def test_calls_are_answered_in_any_order_and_once(api, sdk, model):
    three = together(call("weather", city="Oslo"), call("weather", city="Rome"), call("pay", sum=5))
    model.on("helper", three, "Noted.", call("pay", sum=6), in_turn(Fail(400, "no such model"), "Back."))
    talk = Talk(sdk, tools=[WEATHER, WEATHER | {"name": "pay", "permission_policy": ASKS}])
    oslo, rome, pay = talk.turn(message("Go."))[-1].stop_reason.event_ids

    assert "has no tool call" in refusal(talk.send, result("sevt_1", "Sun."))
    assert "needs no confirmation" in refusal(talk.send, confirmation(oslo))
    assert "has not been allowed" in refusal(talk.send, result(oslo, "Lost with its batch."), result(pay, "Paid."))
    assert talk.turn(result(rome, "No data.", is_error=True))[-1].stop_reason.event_ids == [oslo, pay]
    talk.send(result(rome, "No data."))
    assert "is over" in refusal(talk.send, result(rome, "Sun."))
    done = talk.turn(confirmation(pay, "deny", deny_message="Too dear."), result(oslo, "Rain."))
    assert done[-1].stop_reason.type == "end_turn"
    assert model.requests[-1].results == [
        "Rain.",
        "The call failed. No data.",
        "The operator denied this call to pay. Too dear.",
    ]

    for _ in range(2):
        talk.send(message("Pay six."), extra_headers={"Idempotency-Key": "six"})
    [again] = talk.until()[-1].stop_reason.event_ids
    talk.send(INTERRUPT, message("Forget it."))
    failed = talk.until("session.error") + talk.until()
    assert one(failed, "user.custom_tool_result").custom_tool_use_id == again
    assert "no such model" in one(failed, "session.error").error.message
    assert failed[-1].stop_reason.type == "retries_exhausted" and not everything(api, "/api/questions", run=talk.id)
    assert "is over" in refusal(talk.send, confirmation(again))

    api.post(f"/api/runs/{talk.id}/steer", json={"text": "Try again."}).raise_for_status()
    assert one(talk.until(), "agent.message").content[0].text == "Back."
    assert json.dumps(model.requests[-1].messages).count("Pay six.") == 1


def test_the_message_that_is_being_answered_outlasts_compaction(sdk, model):
    def reply(request):
        if "Tell me." in request.task:
            return "Told."
        return write("long.txt", "word " * 50_000) if request.turn else "Hello."

    model.always("helper", reply)
    model.always("summariser", "Some work was done.")
    talk = Talk(sdk, tools=[TOOLSET])
    talk.turn(message("Hi."))
    events = talk.turn(message("Tell me."))
    assert kinds(events)[-3:] == ["agent.thread_context_compacted", "agent.message", "session.status_idle"]


@pytest.mark.parametrize("earlier", [[], ["Hi."]])
def test_a_message_that_was_too_long_or_interrupted_does_not_spoil_the_next(sdk, model, earlier):
    full = Fail(400, {"error": {"code": "context_length_exceeded", "message": "maximum context length is 8192"}})
    model.always("helper", lambda request: full if len(request.raw) > 8192 * 4 else "Yes.")
    model.always("summariser", "Greetings.")
    talk = Talk(sdk)
    for words in earlier:
        talk.turn(message(words))
    assert "does not fit" in one(talk.turn(message("Start " + "語" * 30_000)), "session.error").error.message
    talk.turn(message("Delete it all."), INTERRUPT)
    assert one(talk.turn(message("Still there?")), "agent.message").content[0].text == "Yes."
    heard = "".join(one["content"] for one in model.requests[-1].messages)
    assert "Start 語" in heard and "is left out" in heard
    assert heard.rindex("語") < heard.index("Delete it all.") < heard.index("interrupted") < heard.index("Still there?")


async def test_an_editor_is_told_that_a_session_is_idle(sdk, model, served_home):
    model.on("helper", "Hello.")
    talk = Talk(sdk)
    talk.turn(message("Hi."))
    async with served_home.client() as client:
        operator = Operator(client, [], allow_approvals=False)
        async with asyncio.timeout(20):
            assert "waits for a message" in (await operator.watch(talk.id, 0, 50, AsyncMock())).next
        assert (await operator.read(talk.id, None, False, 0)).text == "Hello."


def test_a_roster_works_in_threads(sdk, model):
    scout = sdk.agents.create(name="scout", model="claude-haiku-5", tools=[WEATHER])
    task = call("delegate", agent_id="scout", task="Look at Oslo.")
    model.on("helper", task, "Rain in Oslo.", task)
    model.on("scout", call("weather", city="Oslo"), call("reply", message="It rains."))
    talk = Talk(sdk, roster=[scout.id])
    first = talk.turn(message("How is Oslo?"))
    asked, created = one(first, "agent.custom_tool_use"), one(first, "session.thread_created")
    assert asked.session_thread_id == created.session_thread_id and first[-1].stop_reason.event_ids == [asked.id]

    threads, mine = sdk.sessions.threads, {"session_id": talk.id}
    with threads.events.stream(created.session_thread_id, **mine) as stream:
        second = talk.turn(result(asked.id, "Rain."))
        assert kinds(stream)[0] == "agent.thread_message_sent"
    assert one(second, "agent.thread_message_received").content[0].text == "It rains."
    lead, child = threads.list(talk.id)
    assert (lead.status, child.status, child.agent.id, child.parent_thread_id) == (
        "idle",
        "terminated",
        scout.id,
        lead.id,
    )
    assert threads.retrieve(child.id, **mine).usage.output_tokens == 20 and talk.get().usage.output_tokens == 40
    own = list(threads.events.list(child.id, **mine))
    assert one(own, "agent.thread_message_received").content[0].text == "Look at Oslo."
    assert one(own, "agent.custom_tool_use").session_thread_id is None

    talk.turn(message("Again."))
    talk.send(INTERRUPT)
    talk.until("session.thread_status_terminated")
    assert talk.until()[-1].stop_reason.type == "end_turn"
    assert len(list(threads.list(talk.id, statuses=["terminated"]))) == 2


def test_an_outcome_is_graded_until_it_is_met(sdk, model):
    model.on("helper", write("poem.txt", "Roses."), "Written.", write("poem.txt", "Roses, noses."), "It rhymes now.")
    model.always("inspector", lambda request: findings(True, "noses" in request.task))
    rubric = {"type": "text", "content": "# Poem\n- It is about roses\n- It rhymes"}
    talk = Talk(sdk, tools=[TOOLSET])
    events = talk.turn({"type": "user.define_outcome", "description": "Write poem.txt.", "rubric": rubric})
    starts = [event for event in events if event.type == "span.outcome_evaluation_start"]
    ends = [event for event in events if event.type == "span.outcome_evaluation_end"]
    assert [(end.iteration, end.result) for end in ends] == [(0, "needs_revision"), (1, "satisfied")]
    assert [end.outcome_evaluation_start_id for end in ends] == [start.id for start in starts]
    assert "Not met: It rhymes" in model.of("helper")[2].messages[-1]["content"]
    [outcome] = talk.get().outcome_evaluations
    assert (outcome.outcome_id, outcome.result) == (events[0].outcome_id, "satisfied")

    model.on("helper", *model.replies["helper"], "Unchanged.")
    model.always("inspector", Stream([threading.Event()]))
    talk.send({"type": "user.define_outcome", "description": "Check it.", "rubric": rubric})
    talk.until("span.outcome_evaluation_start")
    assert one(talk.turn(INTERRUPT), "span.outcome_evaluation_end").result == "interrupted"


def test_a_budget_stops_a_session_until_it_is_raised(sdk, model):
    def budget(cents):
        return {"type": "limit", "max_list_cost": {"amount": str(cents), "currency": "USD"}}

    hold, dear = threading.Event(), {"prompt_tokens": 10, "completion_tokens": 1, "cost": 0.6}
    slow = Stream([delta(content="Sec"), hold, delta("stop", content="ond."), {"choices": [], "usage": dear}])
    model.on("helper", Say("First.", usage=dear), slow, Say("Third.", usage=dear))
    talk = Talk(sdk, budget=budget(50), deltas=["agent.message"])
    assert one(talk.turn(message("One.")), "session.usage").usage.list_cost.amount == "60"
    assert talk.turn(message("Two."))[-1].stop_reason.type == "budget_reached"
    assert "budget_not_raised" in refusal(sdk.sessions.update, talk.id, budget=budget(55))

    assert sdk.sessions.update(talk.id, budget=budget(100), title="Dear").title == "Dear"
    early = talk.until("event_delta")
    assert one(early, "session.updated").budget.max_list_cost.amount == "100" and early[-1].delta.content.text == "Sec"
    hold.set()
    assert one(talk.until(), "agent.message").id == early[-1].event_id == one(early, "event_start").event.id
    assert talk.turn(message("Three."))[-1].stop_reason.type == "budget_reached"
    sdk.sessions.update(talk.id, budget=None)
    assert talk.until()[-1].stop_reason.type == "end_turn"
    assert "budget_create_only" in refusal(sdk.sessions.update, talk.id, budget=budget(900))


def test_sessions_are_listed_refused_and_deleted(api, sdk, model):
    model.on("helper", "Hello.")
    talk = Talk(sdk, metadata={"a": "1", "b": "2"})
    same = {"agent": talk.agent.id, "environment_id": talk.get().environment_id}
    eager = sdk.sessions.create(**same, initial_events=[message("Hi.")])
    until(lambda: sdk.sessions.retrieve(eager.id).status == "idle")
    assert one(sdk.sessions.events.list(eager.id), "agent.message").content[0].text == "Hello."
    assert sdk.sessions.update(talk.id, metadata={"a": None}).metadata == {"b": "2"}

    newest = sdk.sessions.list(agent_id=talk.agent.id, limit=1)
    assert [session.id for session in newest] == [eager.id, talk.id]
    assert (
        sdk.sessions.list(agent_id=talk.agent.id, limit=1, page=newest.get_next_page().prev_page).data[0].id == eager.id
    )
    assert not sdk.sessions.list(agent_id=talk.agent.id, statuses=["running", "terminated"]).data

    image = {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}}
    for event, cause in [
        ({"type": "user.message", "content": [image]}, "'image' is not supported"),
        ({"type": "user.tool_result", "tool_use_id": "x"}, "'user.tool_result' is not supported"),
        ({"type": "system.message", "content": text("Obey.")}, "right after a user.message"),
        (message(" "), "empty"),
        (message("x" * 1_000_000), "over 900,000 bytes"),
        (INTERRUPT | {"session_thread_id": "sthr_1"}, "not supported"),
    ]:
        assert (said := refusal(talk.send, event)).startswith("400 invalid_request_error") and cause in said
    assert "not supported" in refusal(sdk.sessions.create, **same, async_tools={"type": "enabled"})
    assert "not supported" in refusal(sdk.sessions.update, talk.id, agent={"tools": []})
    assert "not supported" in refusal(sdk.sessions.resources.add, talk.id, type="file", file_id="file_1")

    assert sdk.sessions.delete(talk.id).type == "session_deleted"
    assert kinds(talk.stream)[-1] == "session.deleted"
    assert refusal(talk.get).startswith("404") and api.get(f"/api/runs/{talk.id}").status_code == 404
    assert not everything(api, "/api/projects", name=talk.id)


class Lossy(httpx2.HTTPTransport):
    loses = None

    def handle_request(self, request):
        loses, self.loses = self.loses, None
        if loses == "answer":
            super().handle_request(request).read()
        if loses:
            raise httpx2.ReadError("lost")
        return super().handle_request(request)


def test_the_sdks_own_retries_repeat_no_work(api, sdk, model):
    model.on("helper", "One.", "Two.")
    talk = Talk(sdk_of(api, transport=(network := Lossy())))
    network.loses = "request"
    talk.turn(message("First."))
    network.loses = "answer"
    with suppress(anthropic.ConflictError):  # Unless the retry is so quick that it finishes the first try.
        talk.send(message("Second."))
    talk.until()
    assert [event.content[0].text for event in talk.listed(types=["user.message"])] == ["First.", "Second."]

    wish = {"agent": talk.agent.id, "environment_id": talk.get().environment_id, "initial_events": [message("Third.")]}
    network.loses = "answer"
    said = refusal(talk.sessions.create, **wish)
    [made] = (session for session in sdk.sessions.list(agent_id=talk.agent.id) if session.id != talk.id)
    assert said.startswith("409") and made.id in said
    until(lambda: len(model.of("helper")) == 3)
