"""Traces and metrics, as an OTLP receiver gets them."""

import asyncio
import json
import os
import subprocess
import sys
from collections import Counter

import pytest
from opentelemetry.sdk.trace import TracerProvider
from temporalio.api.common.v1 import Payload
from temporalio.client import Client
from temporalio.contrib.opentelemetry import TracingInterceptor

from longshift.activities.telemetry import switches
from longshift.activities.telemetry.content import Content
from longshift.activities.telemetry.starting import HEADER, traceparent_in
from longshift.starter.histories import chain
from support.api import api_of
from support.collector import Collector
from support.homes import Home, eventually, node, team, until
from support.model_server import Fail, Say, call, in_turn, shell, write

CALLER = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
QUICKLY = {"OTEL_BSP_SCHEDULE_DELAY": "100", "OTEL_METRIC_EXPORT_INTERVAL": "200"}


@pytest.fixture(scope="module")
def observed(tmp_path_factory, model_server):
    collector, script = Collector(), model_server.script()
    variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_EXPORTER_OTLP_HEADERS": "x-team=blue", **QUICKLY}
    home = Home(tmp_path_factory.mktemp("observed"), **variables).using(script)
    home.cli("up")
    yield home, script, collector
    home.cli("down")
    collector.shutdown()


def outline(spans):
    """Each span's name with its parent's, less the activities. Fails unless they are one tree, with no span twice."""
    by_id = {span.id: span for span in spans}
    assert len(by_id) == len(spans) and len({span.trace for span in spans}) == 1
    assert len([span for span in spans if span.parent not in by_id]) == 1
    assert all(span.start <= span.end for span in spans)
    named = (span for span in spans if not span.name.startswith("activity"))
    return Counter((by_id[span.parent].name if span.parent in by_id else None, span.name) for span in named)


def restart_worker(home, **variables):
    home.kill("worker")
    until(lambda: not home.json("status")["workerPids"])
    Home(home.path, **home.environment | variables).cli("up")


def test_a_run_is_one_trace_from_its_caller_to_its_tools_and_says_nothing_of_its_content(observed, template_file):
    home, script, collector = observed
    usage = {"prompt_tokens": 120, "completion_tokens": 7}
    script.on("writer", "PRIVATE claim.")
    script.on(
        "writer again", call("delegate", agent_id="helper", task="PRIVATE task"), write("a.md", "PRIVATE"), "Done."
    )
    busy = in_turn(Fail(503, "PRIVATE outage"), shell("echo PRIVATE; exit 3"))
    script.on("helper", busy, call("PRIVATE_tool"), Say("PRIVATE report", usage=usage))
    writer = node(
        "writer", owes=["a.md"], tools=["write_file", "delegate"], check="echo PRIVATE", exclude_tools=["create_plan"]
    )
    template = {"id": "pair"} | team(writer | {"is_supervisor": True}, node("helper"), topology="hierarchical")
    calling = Home(home.path, **home.environment, TRACEPARENT=CALLER, OTEL_SERVICE_NAME="caller")

    ended = calling.json("run", template_file(template), "PRIVATE request")

    spans = collector.trace_of(ended["id"])
    assert outline(spans) == {
        (None, "start_workflow BuildRun"): 1,
        ("start_workflow BuildRun", "invoke_workflow pair"): 1,
        ("invoke_workflow pair", "invoke_agent writer"): 2,
        ("invoke_agent writer", "chat scripted"): 4,
        ("invoke_agent writer", "execute_tool delegate"): 1,
        ("invoke_agent writer", "execute_tool write_file"): 1,
        ("invoke_agent writer", "gate check"): 1,
        ("invoke_agent writer", "gate outputs"): 2,
        ("execute_tool delegate", "invoke_agent helper"): 1,
        ("invoke_agent helper", "chat scripted"): 3,
        ("invoke_agent helper", "execute_tool run_command"): 1,
        ("invoke_agent helper", "execute_tool unknown"): 1,
        ("invoke_agent helper", "gate outputs"): 1,
    }
    last = {span.name: span for span in spans}
    start, helper, handing = (
        last[n] for n in ("start_workflow BuildRun", "invoke_agent helper", "execute_tool delegate")
    )
    assert (start.trace, start.parent, start.service) == (*CALLER.split("-")[1:3], "caller")
    assert helper.service == "longshift" and handing.start <= helper.start < helper.end <= handing.end
    assert last["execute_tool run_command"]["process.exit.code"] == 3
    report = [span for span in spans if span.parent == helper.id and span.name == "chat scripted"][-1]
    assert (report["gen_ai.usage.input_tokens"], report["gen_ai.usage.output_tokens"]) == (120, 7)
    assert (report["gen_ai.operation.name"], report["gen_ai.response.finish_reasons"]) == ("chat", ["stop"])
    [outage] = [span for span in spans if span.attributes.get("error.type") == "ModelOutage"]
    assert (outage.name, outage.parent) == ("activity ModelTurn", helper.id)
    assert [span.error for span in spans if span.name == "invoke_agent writer"] == ["", None]
    assert not any(b"PRIVATE" in body or b"test-key-1" in body for body in collector.bodies)
    assert all(headers["x-team"] == "blue" for headers in collector.headers)


def test_metrics_agree_with_the_runs_own_account(observed, template_file, model):
    home, _, collector = observed
    (home.path / "config.toml").write_text(
        f'[slots.default]\nbase_url = "{model.url}"\nusd_per_million_input = 2\nusd_per_million_output = 8\n'
    )
    model.on("worker", "Nothing yet.")
    model.on("worker again", write("a.md"), "Done.")
    before = collector.total("longshift.gate.verdicts", absence="NoToolCalls")
    template = template_file({"id": "priced"} | team(node(owes=["a.md"])))

    usage = home.using(model, LONGSHIFT_MODEL="priced").json("run", template, "Go.")["usage"]

    (home.path / "config.toml").unlink()
    until(lambda: collector.total("longshift.run.duration", name="priced", status="Completed"))
    assert collector.total("gen_ai.client.token.usage", model="priced", type="input") == usage["inputTokens"]
    assert collector.total("gen_ai.client.token.usage", model="priced", type="output") == usage["outputTokens"]
    assert collector.total("longshift.cost", model="priced") == pytest.approx(usage["costUsd"]) and usage["costUsd"]
    assert collector.total("longshift.gate.verdicts", absence="NoToolCalls", verdict="failed") > before
    assert "gen_ai.client.operation.duration" in collector.metrics
    assert collector.total("longshift.activity.duration", type="ModelTurn")


async def test_a_bare_clients_trace_is_whole_after_a_collectors_outage_a_kill_and_continue_as_new(observed):
    home, script, collector = observed
    turns = 300
    writes = [write(f"{number}.md") for number in range(turns + 3)]
    script.on("long", *writes[:3], call("ask_operator", question="Go on?"), *writes[3:], "Done.")
    address = home.json("status")["temporalAddress"]
    theirs = TracerProvider().get_tracer("theirs")
    temporal = await Client.connect(address, interceptors=[TracingInterceptor(theirs)])
    long = node("long", tools=["write_file", "ask_operator"], max_turns=999)
    request = {"template": team(long, config={"context_window": 1_000_000}), "message": "Go."}
    collector.is_down = True
    with theirs.start_as_current_span("nightly") as nightly:
        handle = await temporal.start_workflow("BuildRun", request, id="bare", task_queue="longshift")
    await eventually(lambda: home.json("questions") and any(s.name.startswith("chat") for s in collector.refused))

    home.kill("worker")
    collector.is_down = False
    await eventually(lambda: not home.json("status")["workerPids"])
    home.cli("up")
    await handle.signal("answer", "Yes")
    await handle.result()

    spans = await asyncio.to_thread(collector.trace_of, "bare")
    assert len([history async for history in chain(temporal, "bare.1.1")]) > 1
    assert spans[0].trace == f"{nightly.get_span_context().trace_id:032x}"
    assert outline(spans) == {
        (None, "invoke_workflow"): 1,
        ("invoke_workflow", "invoke_agent long"): 1,
        ("invoke_workflow", "wait_for_answer question"): 1,
        ("invoke_agent long", "chat scripted"): turns + 5,
        ("invoke_agent long", "execute_tool write_file"): turns + 3,
        ("invoke_agent long", "execute_tool ask_operator"): 1,
        ("invoke_agent long", "gate outputs"): 1,
    }
    assert sum(span.name == "activity ModelTurn" for span in spans) == turns + 1  # Those since the kill.
    assert {span.id for span in collector.refused if span.name.startswith("chat")} <= {span.id for span in spans}


async def test_a_request_to_the_api_brings_its_trace_and_a_fork_and_a_refused_run_have_their_own(observed):
    home, script, collector = observed
    script.always("*", "Done.")
    with api_of(home) as api:
        request = {"template": team(node("one"), node("two")), "message": "Go."}
        started = api.post("/api/orchestrator/run", json=request, headers={"traceparent": CALLER}).json()
    async with home.client() as client:
        await (source := await client.run(started["id"])).wait()
        fork = await (await source.fork(1)).wait()
        await (await client.temporal()).execute_workflow("BuildRun", "nonsense", id="refused", task_queue="longshift")

    spans = collector.trace_of(fork.id)
    assert [span.name for span in spans if span.name.startswith("invoke_agent")] == ["invoke_agent two"]
    assert outline(spans) and spans[0].trace != collector.trace_of(source.id)[0].trace == CALLER.split("-")[1]
    until(lambda: len(collector.of("refused")) == 2)
    assert {span["error.type"] for span in collector.of("refused")} == {"run_failed", "BadInput"}


def test_content_is_sent_on_request_and_never_with_a_secret_and_the_sampler_is_obeyed(observed, template_file, model):
    home, _, collector = observed
    vaulted, key, workers = 'vault-"secret"-123', "sk-the-runs-own-key", "the-workers-token"
    home.cli("vault", "set", "prod", "token", "--host", "api.test", input=vaulted)
    restart_worker(home, OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT="true", SOME_TOKEN=workers)
    said = f"Use {vaulted}, {key} and {workers}."
    model.on("worker", write("a.md", said), Fail(400, f"Bad request near {vaulted} and {key}"))
    mine = home.using(model, OPENAI_API_KEY=key)
    unsampled = Home(home.path, **mine.environment, TRACEPARENT=f"{CALLER[:-2]}00")
    collector.is_down = True  # So that it is exported only once the run has forgotten its key.

    hidden, ended = (h.json("run", template_file(team()), said, status=1) for h in (unsampled, mine))

    collector.is_down = False
    until(lambda: any(span.name == "invoke_workflow" for span in collector.of(ended["id"])))
    spans, blanked = {span.name: span for span in collector.of(ended["id"])}, "Use [secret], [secret] and [secret]."
    asked = [{"role": "user", "parts": [{"type": "text", "content": blanked}]}]
    assert json.loads(spans["invoke_workflow"]["gen_ai.input.messages"]) == asked
    assert json.loads(spans["execute_tool write_file"]["gen_ai.tool.call.arguments"])["content"] == blanked
    assert json.loads(spans["chat scripted"]["gen_ai.output.messages"])[0]["parts"][0]["name"] == "write_file"
    assert "Bad request near [secret]" in spans["invoke_workflow"].error
    assert not any(part.encode() in body for part in ("vault-", key, workers) for body in collector.bodies)
    assert not any(span.attributes.get("gen_ai.conversation.id") == hidden["id"] for span in collector.refused)
    assert not collector.of(hidden["id"])


def test_a_secret_is_blanked_before_long_text_is_cut():
    assert Content(["hunter2hunter2"]).text("x" * 7990 + "hunter2hunter2" + "y" * 99).endswith("x[secret]yy…")


@pytest.mark.parametrize("data", [b"", b"[]", b"{}", b"\xff", b'{"traceparent": 1}', b'{"traceparent": "00-\\u0000"}'])
def test_a_bad_header_is_ignored(data):
    assert traceparent_in({HEADER: Payload(data=data)}) is None


@pytest.mark.parametrize(
    ("variables", "exports"),
    [
        ({"SERVICE_NAME": "x"}, (None, None)),
        ({"EXPORTER_OTLP_TRACES_ENDPOINT": "u"}, ("otlp", None)),
        ({"EXPORTER_OTLP_ENDPOINT": "u", "TRACES_EXPORTER": "none"}, (None, "otlp")),
        ({"EXPORTER_OTLP_ENDPOINT": "u", "SDK_DISABLED": "TRUE"}, (None, None)),
        ({"EXPORTER_OTLP_ENDPOINT": "u", "EXPORTER_OTLP_METRICS_PROTOCOL": "grpc"}, ("otlp", None)),
        ({"TRACES_EXPORTER": "console", "METRICS_EXPORTER": "prometheus"}, ("console", None)),
    ],
)
def test_the_standard_variables_choose_what_is_exported(variables, exports, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(f"OTEL_{name}", value)
    assert tuple(map(switches.export_of.__wrapped__, ("TRACES", "METRICS"))) == exports


def test_with_no_variable_the_sdk_is_never_imported_and_nothing_is_stored(home):
    program = """
import asyncio, sys
from longshift.starter.client import Longshift
from longshift.worker import Services, observing
async def main():
    async with Longshift.connect() as client:
        store, _ = await client.store(), await client.temporal()
        async with observing(Services(client.settings, store, None)) as interceptors:
            print(interceptors, await store.traces.behind(), [m for m in sys.modules if "opentelemetry.sdk" in m])
asyncio.run(main())
"""
    done = subprocess.run([sys.executable, "-P", "-c", program], env=os.environ | home.environment, capture_output=True)
    assert done.stdout == b"[] [] []\n", done.stderr
