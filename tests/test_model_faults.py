"""Replies and errors as real servers give them."""

import itertools
import json
import time

import pytest

from support.homes import node, team
from support.model_server import Fail, Say, Stream, call, delta, in_turn, together, write

LIST = '<tool_call>{"name":"list_files","arguments":{}}</tool_call>'


async def test_malformed_arguments_are_not_run_and_not_sent_back(run, model, workspace):
    raw = '{"path":"a.md","content":"hel'
    model.on("worker", Say(calls=[("write_file", raw)]), "Sorry.")

    ended = await run(team())

    assert ended.status == "Completed" and ended.errors == [True] and not list(workspace.iterdir())
    assert model.requests[1].messages[2]["tool_calls"][0]["function"]["arguments"] == "{}"
    assert ended.events("agent.tool_use")[0].raw_input == raw


@pytest.mark.parametrize("arguments", ['{"path":"a.md","content":"half', '{"path":"a.md","content":"half"}'])
async def test_a_write_that_was_cut_off_leaves_the_old_file(run, model, workspace, arguments):
    (workspace / "a.md").write_text("old")
    model.on("worker", Say(calls=[*write("b.md").calls, ("write_file", arguments)], finish="length"), "Sorry.")

    ended = await run(team())

    assert (workspace / "a.md").read_text() == "old" and (workspace / "b.md").exists()
    assert "in pieces" in ended.results[1]


async def test_a_call_written_as_text_is_run_but_a_quoted_one_is_not(run, model):
    explanation = f"You would write {LIST} to list them."
    model.on("worker", LIST, '<tool_call>{"name":"run_command","arguments":{"command":"id"}}</tool_call>', explanation)

    ended = await run(team(node(tools=["list_files"])))

    assert ended.errors == [False, True] and ended.result == explanation
    assert [(p.tool, p.allowed) for p in ended.events("permission.decided")] == [("run_command", False)]


async def test_thinking_is_split_from_the_answer_but_not_from_arguments(run, model, workspace):
    pieces = ["<thi", "nk>maybe PASS</th", "ink>FAIL"]
    model.on(
        "worker", write("a.md", "<think>kept</think>"), Stream([*(delta(content=p) for p in pieces), delta("stop")])
    )

    ended = await run(team())

    assert ended.result == "FAIL" and ended.events("agent.thinking")[0].content[0].thinking == "maybe PASS"
    assert (workspace / "a.md").read_text() == "<think>kept</think>"


async def test_empty_replies_are_prompted_again_then_named(run, model):
    zero = {"choices": [], "usage": {"prompt_tokens": 0, "completion_tokens": 0}}
    model.always("worker", Stream([delta(reasoning_content="Hmm, let me see."), delta("stop"), zero]))

    ended = await run(team())

    assert ended.status == "Failed" and "empty" in ended.error and len(model.requests) == 3
    assert "empty" in model.requests[1].messages[-1]["content"]
    assert ended.usage.estimated_requests == 3 and ended.usage.input_tokens > 0 and ended.usage.output_tokens > 0


@pytest.mark.parametrize(
    ("overflow", "window"),
    [
        (Say("A confused answer.", usage={"prompt_tokens": 2050, "completion_tokens": 5}), 2050),
        (Fail(400, {"error": {"code": "context_length_exceeded", "message": "maximum context length is 4096"}}), 4096),
        (Fail(400, {"error": {"type": "exceed_context_size_error", "n_prompt_tokens": 12000, "n_ctx": 8192}}), 8192),
        (Fail(200, {"error": "The model is loaded with context length of only 4096 tokens"}), 4096),
    ],
)
async def test_an_overflow_compacts_retries_and_reports_the_real_window(run, model, overflow, window):
    model.always("worker", in_turn(write("big.md", "word " * 9600), overflow, "Done."))
    model.always("summariser", "Wrote the big file.")

    ended = await run(team(config={"context_window": 64000}), "Keep this task.")

    first, last = model.requests[0], model.requests[-1]
    assert (ended.status, ended.result) == ("Completed", "Done.")
    assert last.system == first.system and last.task.startswith("Keep this task.") and len(last.raw) < window * 4
    assert "Wrote the big file." in last.task and "big.md" in last.task
    assert [event.window for event in ended.events("agent.thread_context_limited")] == [window]


async def test_a_second_overflow_ends_the_run_with_the_window(run, model):
    model.always("worker", Fail(400, "This model's maximum context length is 2048 tokens."))
    ended = await run(team())
    assert ended.status == "Failed" and "2048" in ended.error and len(model.requests) == 2


@pytest.mark.parametrize(
    "place", [lambda n: {"index": n, "id": "call_0"}, lambda n: {"index": 0, "id": "call_0"}, lambda n: {}]
)
async def test_calls_that_share_an_id_all_run(run, model, workspace, place):
    calls = [{"function": {"name": name, "arguments": arguments}} for n in "abc" for name, arguments in write(n).calls]
    model.on(
        "worker", Stream([*(delta(tool_calls=[c | place(n)]) for n, c in enumerate(calls)), delta("stop")]), "Done."
    )
    await run(team())
    assert sorted(file.name for file in workspace.iterdir()) == ["a", "b", "c"]


async def test_compaction_keeps_calls_and_results_together(run, model, workspace):
    (workspace / "a.txt").write_text("line of text\n" * 500)
    turns = itertools.count()

    def three_reads(request):
        n = next(turns)
        return (
            together(*(call("read_file", path="a.txt", offset=n * 3 + k + 1) for k in range(3))) if n < 9 else "Done."
        )

    model.always("worker", three_reads)
    model.always("summariser", "Read a.txt.")

    ended = await run(team(config={"context_window": 4096}))

    assert ended.status == "Completed" and len(ended.events("agent.thread_context_compacted")) >= 2
    assert all(len(request.results) == 3 for request in model.of("worker")[1:])
    assert "Read a.txt." in model.of("summariser")[-1].task


async def test_a_rate_limit_is_waited_out(run, model):
    times = []
    answers = in_turn(Fail(429, "Slow down.", {"Retry-After": "2"}), "Done.")
    model.on("worker", lambda request: times.append(time.monotonic()) or answers)

    ended = await run(team())

    assert ended.status == "Completed" and times[1] - times[0] >= 1.9
    assert "429" in ended.events("session.notice")[0].text


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        (Fail(429, {"error": {"type": "insufficient_quota", "message": "No quota."}}), "out of credit"),
        (Fail(402, "Add credits."), "out of credit"),
        (Fail(401, "Incorrect API key provided: test-key-1"), "refused the API key"),
        (Fail(404, "No such model."), "No such model."),
    ],
)
async def test_a_permanent_error_stops_the_run_with_its_cause(run, model, failure, cause):
    model.on("worker", failure)
    ended = await run(team(node(owes=["a.md"])))
    assert ended.status == "Failed" and cause in ended.error and "test-key-1" not in ended.error
    assert len(model.requests) == 1 and [step.status for step in ended.steps] == ["Failed"]


@pytest.mark.parametrize(
    "failure",
    [
        Stream([delta(content="Hello, ")], broken=True),
        Stream([delta(content="Hello, ")]),
        Stream([delta(content="Hello, "), {"error": {"code": 502, "message": "Provider went away."}}]),
        Fail(503, "Loading the model."),
    ],
)
async def test_a_broken_reply_is_retried_without_doubled_text(run, model, failure):
    model.on("worker", in_turn(failure, "Hello, world."))
    ended = await run(team())
    assert ended.result == "Hello, world." and len(ended.events("agent.message")) == 1


async def test_text_that_postgres_dislikes_is_stored(run, model, workspace):
    halves = Stream([delta(content="nul\x00 \ud83d"), delta(content="\ude00 \ud83d"), delta("stop")])
    model.on("worker", write("a.txt", "a\x00b"), Say(calls=[("write_file", json.dumps({"path": "\ud83d"}))]), halves)

    ended = await run(team(), "Mind the \x00.")

    assert ended.result == "nul\ufffd 😀 \ufffd" and ended.errors == [False, True]
    assert (workspace / "a.txt").read_bytes() == b"a\x00b"
