"""What is sent to each kind of server and model."""

import json

import pytest

from longshift.ontology.requested_files import requested_files
from longshift.settings import Slot
from support.homes import Ended, node, team
from support.model_server import Fail, Say, Stream, call, delta, write

FIELDS = ("max_tokens", "max_completion_tokens", "temperature", "reasoning_effort", "reasoning")


@pytest.mark.parametrize(
    ("server", "name", "effort", "sent"),
    [
        (None, "unknown", None, {"max_tokens": 4096, "temperature": 0.7}),
        (None, "unknown", "High", {"max_tokens": 4096, "temperature": 0.7, "reasoning_effort": "high"}),
        ("openai", "gpt-4o", "high", {"max_completion_tokens": 4096, "temperature": 0.7}),
        ("openai", "gpt-5", None, {"max_completion_tokens": 4096, "reasoning_effort": "minimal"}),
        ("openai", "o3", "xhigh", {"max_completion_tokens": 4096, "reasoning_effort": "high"}),
        ("openai", "gpt-5.4", "off", {"max_completion_tokens": 4096, "temperature": 0.7, "reasoning_effort": "none"}),
        ("openrouter", "openai/gpt-5.4", "low", {"max_tokens": 4096, "reasoning": {"effort": "low"}}),
        ("ollama", "qwen3:8b", None, {"max_tokens": 4096, "temperature": 0.7, "reasoning_effort": "none"}),
        ("lmstudio", "qwen3-8b", None, {"max_tokens": 4096, "temperature": 0.7}),
    ],
)
async def test_request_fields(client, model, workspace, server, name, effort, sent):
    client.settings.slots["default"] = Slot(base_url=model.url, server=server)
    model.on("worker", "Done.")
    config = {"model": name, "reasoning_effort": effort}

    await (await client.start(team(config=config), "Go.", workspace=workspace)).wait()

    [request] = model.requests
    assert {field: request.body[field] for field in FIELDS if field in request.body} == sent
    assert request.body["stream_options"] == {"include_usage": True} and None not in request.body.values()


async def test_reasoning_with_tools_goes_through_responses(run, model, workspace):
    thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
    [(name, arguments)] = write("a.md").calls
    usage = {"input_tokens": 100, "output_tokens": 20, "input_tokens_details": {"cached_tokens": 64}}

    def completed(*output):
        return Stream([{"type": "response.completed", "response": {"output": output, "usage": usage}}])

    model.on(
        "worker",
        completed(thought, {"type": "function_call", "call_id": "theirs", "name": name, "arguments": arguments}),
        completed({"type": "message", "content": [{"type": "output_text", "text": "Done."}]}),
    )

    ended = await run(team(node(owes=["a.md"])), overrides={"modelId": "gpt-5.4", "reasoningEffort": "high"})

    last = model.requests[-1]
    assert (ended.result, ended.usage.cache_read_input_tokens, last.path) == ("Done.", 128, "responses")
    assert last.body["reasoning"] == {"effort": "high"} and "temperature" not in last.body
    returned, made, answered = last.messages[2:]
    assert returned == thought and made["call_id"] == answered["call_id"]


async def test_openrouter_gets_its_reasoning_back_and_reports_cost(run, model):
    pieces = [{"text": "Let me "}, {"text": "look."}, {"text": "", "signature": "signed"}]
    details = [delta(reasoning_details=[{"type": "reasoning.text", "index": 0} | piece]) for piece in pieces]
    listing = delta("tool_calls", tool_calls=[{"index": 0, "id": "x", "function": {"name": "list_files"}}])
    model.on("worker", Stream([*details, listing]), Say("Done.", usage={"prompt_tokens": 900, "cost": 0.25}))

    ended = await run(team())

    assert model.requests[1].messages[2]["reasoning_details"] == [
        {"type": "reasoning.text", "index": 0, "text": "Let me look.", "signature": "signed"}
    ]
    assert ended.usage.cost_usd == 0.25


@pytest.mark.parametrize(
    "pages",
    [
        {"/props": {"default_generation_settings": {"n_ctx": 4096}}},
        {"/api/ps": {"models": [{"name": "scripted:latest", "context_length": 4096}]}},
        {"/v1/models": {"data": [{"id": "scripted", "owned_by": "vllm", "max_model_len": 4096}]}},
        {"/api/v0/models": {"data": [{"id": "scripted", "max_context_length": 9999, "loaded_context_length": 4096}]}},
    ],
)
async def test_the_output_cap_fits_the_window_that_the_server_reports(run, model, pages):
    model.pages = pages
    model.on("worker", "Done.")
    ended = await run(team())
    assert 1024 <= model.requests[0].body["max_tokens"] < 4096 - 500
    assert ended.events("agent.thread_context_limited")[0].window == 4096


async def test_an_empty_200_from_lm_studio_is_an_overflow(run, model):
    model.pages = {"/api/v0/models": {"data": [{"id": "scripted", "max_context_length": 9999}]}}
    model.always("worker", Stream([]))
    assert "context window" in (await run(team())).error


def without_tools(request):
    if request.body.get("tools"):
        return Fail(400, "registry.ollama.ai/library/scripted does not support tools")
    if "response_format" not in request.body:
        return 'Here it is:\n\n```python\nprint("hi")\n```\n\nRun it:\n\n```bash\npython hi.py\n```'
    schema = request.body["response_format"]["json_schema"]["schema"]
    offered = {variant["properties"]["tool"]["enum"][0] for variant in schema["anyOf"]}
    assert offered >= {"read_file"} and not offered >= {"reply", "write_file"}
    choice = {"tool": "reply", "message": "Done."} if "reply" in offered else {"tool": "write_file", "path": "hi.py"}
    return json.dumps(choice)


@pytest.mark.parametrize("pages", [{}, {"/props": {"chat_template_caps": {"supports_tools": False}}}])
async def test_a_model_without_tools_chooses_by_schema_and_writes_outside_json(run, model, workspace, pages):
    model.pages = pages
    model.always("worker", without_tools)

    ended = await run(team(node(owes=["hi.py"])))

    assert (ended.status, ended.result) == ("Completed", "Done.")
    assert (workspace / "hi.py").read_text() == 'print("hi")\n'
    assert sum("tools" in request.body for request in model.requests) == (0 if pages else 1)


async def test_a_small_model_is_led_to_its_files_and_redrafts_what_does_not_parse(run, model, workspace):
    (workspace / "data.txt").write_text("forty-two")

    def small(request):
        assert "forty-two" in request.task
        return (
            "```python\nprint(42)\n```" if "undefined name 'sys'" in request.task else "```python\nprint(sys.argv)\n```"
        )

    model.always("worker", small)
    ended = await run(team(node(owes=["a.py"]), config={"model": "smollm2"}), "Print what data.txt says.")

    assert [use.name for use in ended.events("agent.tool_use")] == ["read_file", "write_file"]
    assert ended.result == "Wrote a.py."
    assert [request.body["temperature"] for request in model.requests] == [0, 0.3]
    assert (workspace / "a.py").read_text() == "print(42)\n"


@pytest.mark.parametrize(
    ("request_text", "owed"),
    [
        ("Rename f to g in a.py and in b.py, which uses it", ["a.py", "b.py"]),
        ("Update `a.py` and `b.py` for Python 3.13", ["a.py", "b.py"]),
        ("Fix a.py so that b.py passes", []),
        ("Fix the docs. The truth is in a.py and b.py", []),
        ("Count the lines in a.py and b.py", []),
        ("Add a link to c.html in a.py", ["a.py"]),
        ("Write c.py, and make a.py use it", ["c.py", "a.py"]),
        ("Write c.py. Then update a.py", ["c.py", "a.py"]),
        ("Write c.py, and make b.py pass", ["c.py"]),
        ("Write c.py, a script to read a.py, and update b.py", ["c.py"]),
    ],
)
def test_existing_files_are_owed_when_a_change_to_them_is_asked_for(request_text, owed):
    assert requested_files(request_text, existing={"a.py", "b.py"}) == owed


async def test_each_agent_uses_its_own_slot_and_key(own_home, model, model_server, workspace):
    other = model_server.script()
    (own_home.path / "config.toml").write_text(f'[slots.other]\nbase_url = "{other.url}"\nmodel = "big"\n')
    own_home.cli("up")
    model.on("first", call("reply", message="One."))
    other.on("second", "Two.")

    async with own_home.client(slots={"other": {"base_url": other.url, "model": "big"}}) as client:
        template = team(node("first"), node("second", preferred_instance="other"))
        ended = await Ended.of(await client.start(template, "Go.", workspace=workspace))

    assert ended.result == "Two." and other.requests[0].body["model"] == "big"
    assert "test-key-1" not in other.requests[0].headers["Authorization"]
