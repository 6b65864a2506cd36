"""MCP servers, users' own tools, hooks, skills, instruction files and images."""

import asyncio
import base64
import io
import json
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import uvloop
from PIL import Image

from longshift.activities.host_commands import run_on_host
from longshift.settings import Settings
from support.homes import Ended, Home, led_team, node, results_of, team, until
from support.model_server import Fail, by_turn, call, plan, shell, together, write

SERVER = Path(__file__).with_name("support") / "mcp_server.py"
TOKEN = "token-for-the-server"
TOOLS = '''
import time
from typing import Annotated
from pydantic import Field
from longshift.toolkit import Call, ToolError, tool

@tool(effect="read_only")
def add(a: int, b: Annotated[int, Field(description="The other.")] = 1) -> dict:
    """Add two numbers."""
    if a < 0:
        raise ToolError("No negatives.")
    return {"sum": a + b, "inverse": 1 // a}

@tool
async def charge(call: Call) -> str:
    import asyncio
    with (call.workspace / "charges").open("a") as file:
        print(call.id, file=file)
    await asyncio.sleep(60)

@tool(effect="repeatable", timeout_seconds=1)
def dawdle() -> None:
    time.sleep(3)
'''
HOOK = """
import json, sys
told = json.load(sys.stdin)
on, text = told["on"], json.dumps(told)
if "forbidden" in text and on != "subagent_stop":
    print("Not that.", file=sys.stderr); sys.exit(2)
elif "crash" in text and on == "before_tool":
    raise RuntimeError
elif "garble" in text and on == "before_tool":
    print("checking")
    print('{"decision": "deny"}')
elif on == "before_tool" and "content" in told["input"]:
    print(json.dumps({"input": told["input"] | {"content": told["input"]["content"].upper()}}))
elif on == "after_tool" and told["tool"] == "write_file":
    print(json.dumps({"output": "On disk: " + open(told["workspace"] + "/" + told["input"]["path"]).read()}))
elif on == "subagent_start":
    print(json.dumps({"task": told["task"] + " Mind the style."}))
elif on == "subagent_stop":
    is_poor = told["result"] == "Meh."
    print(json.dumps({"decision": "deny", "reason": "Say more."} if is_poor else {"result": "Signed."}))
elif on == "before_compaction":
    print(json.dumps({"instructions": "Keep the numbers."}))
"""
POINTS = ["before_tool", "after_tool", "subagent_start", "subagent_stop", "before_compaction"]


@pytest.fixture(scope="module")
def notes(tmp_path_factory):
    return tmp_path_factory.mktemp("notes")


@pytest.fixture(scope="module")
def http_server(notes):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen(
        [sys.executable, SERVER, notes, str(port)], stderr=subprocess.PIPE, stdout=subprocess.DEVNULL
    ) as server:
        next(line for line in server.stderr if b"running on" in line)
        yield f"http://127.0.0.1:{port}"
        server.kill()


@pytest.fixture(scope="module")
def shared_home(tmp_path_factory, notes, http_server):
    path, package = tmp_path_factory.mktemp("extended"), tmp_path_factory.mktemp("package")
    (package / "my_tools.py").write_text(TOOLS)
    (info := package / "my_tools-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: my-tools\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[longshift.tools]\nmine = my_tools\n")
    (path / "hook.py").write_text(HOOK)
    (path / "skills" / "greeting").mkdir(parents=True)
    (path / "skills" / "greeting" / "SKILL.md").write_text("---\ndescription: How to greet.\n---\nRun hello.sh.")
    (path / "skills" / "greeting" / "hello.sh").write_text("echo ahoy")
    python = f'command = "{sys.executable}"'
    hooks = "\n".join(f'{on} = {{ on = "{on}", command = "{sys.executable} hook.py", opt_in = true }}' for on in POINTS)
    (path / "config.toml").write_text(f"""
        [mcp_servers]
        time = {{ {python}, args = ["-m", "mcp_server_time"] }}
        own = {{ {python}, args = ["{SERVER}", "{{workspace}}"], env_from_vault = {{ TOKEN = "v/token" }} }}
        remote = {{ url = "{http_server}/mcp" }}
        broken = {{ command = "sh", args = ["-c", "echo no such module >&2"] }}
        [hooks]
        {hooks}
        everywhere = {{ on = "before_tool", tools = ["search_*"], command = "echo No searching. >&2; exit 2" }}
    """)
    home = Home(path, PYTHONPATH=str(package))
    home.cli("up")
    home.cli("vault", "set", "v", "token", "--host", http_server, input=TOKEN)
    home.cli("role", "set", "remote", "--agent", "*/trusted", "--vault", "v", "--deny", "mcp__*__send")
    yield home
    home.cli("down")


@pytest.fixture
async def client(home, monkeypatch):
    monkeypatch.setenv("LONGSHIFT_HOME", str(home.path))
    async with home.client(**Settings.load().model_dump(include={"mcp_servers", "hooks"})) as client:
        yield client


def holding(*tools, name="worker", **more):
    return node(name, tools=list(tools), **{"skills": []} | more)


async def test_a_server_from_a_registry_serves_a_run(run, model):
    convert = call("mcp__time__convert_time", source_timezone="UTC", time="12:00", target_timezone="Asia/Tokyo")
    model.on("worker", together(convert, call("mcp__time__convert_time"), call("mcp__time__get_current_time")), "Done.")
    ended = await run(
        team(holding("mcp__time__*", "mcp__own__*", mcp_servers=["time"], exclude_tools=["mcp__time__get_*"]))
    )
    assert model.requests[0].tools == ["reply", "mcp__time__convert_time"] and sum(ended.errors) == 2
    assert "T21:00:00+09:00" in results_of(model)[0] and "You have no tool" in results_of(model)[2]


async def test_annotations_decide_what_runs_together_and_what_is_tried_again(run, model, workspace):
    meet, put, send = (call(f"mcp__own__{name}") for name in ("meet", "put", "send"))
    model.on("worker", together(meet, meet), put, send, put, "Done.")
    ended = await run(team(holding("mcp__own__*")))
    assert [*ended.results[:3], ended.results[4]] == ["met", "met", "stored", "stored"]
    assert "outcome is unknown" in ended.results[3] and (workspace / "send").read_text() == "x\n"


async def test_servers_get_their_credentials_and_cannot_say_them_back(run, model):
    model.always("*", lambda r: "Done." if r.turn else together(*(call(name) for name in r.tools if "who" in name)))
    ended = await run(team(*(holding("mcp__own__*", "mcp__remote__*", name=name) for name in ("other", "trusted"))))
    blank = "*" * len(TOKEN)
    assert ended.results == [f"{blank} None", "None None", f"{blank} None", f"Bearer {blank} None"]
    assert ["mcp__own__send" in model.of(name)[0].tools for name in ("other", "trusted")] == [True, False]


@pytest.mark.parametrize(
    ("tool", "cause"), [("mcp__broken__*", "no such module"), ("mcp__time__convert", "convert_time")]
)
async def test_a_missing_server_or_tool_ends_the_run_before_any_model_call(run, model, tool, cause):
    ended = await run(team(holding(tool)))
    assert ended.status == "Failed" and cause in ended.error and not model.requests


@pytest.mark.parametrize(("tool", "trace"), [("mcp__own__slow_send", "slow_send"), ("charge", "charges")])
def test_a_crash_never_repeats_a_call_with_an_effect(home, model, template_file, workspace, tool, trace):
    model.on("worker", call(tool), "Done.")
    run = home.json("run", template_file(team(holding(tool))), "Go.", "--workspace", workspace, "--detach")
    until((workspace / trace).exists)
    home.kill("worker")
    home.cli("up")
    home.cli("wait", run["id"])
    assert len((workspace / trace).read_text().split()) == 1 and "outcome is unknown" in results_of(model)[0]


def test_users_own_tools(home, model, template_file):
    model.on("worker", together(*(call("add", a=a) for a in (1, -1, 0, "x")), call("dawdle")), "Done.")
    home.cli("run", template_file(team(holding("add", "dawdle"))), "Go.")
    declared = model.requests[0].body["tools"][0]["function"]
    assert declared["description"] == "Add two numbers." and declared["parameters"]["required"] == ["a"]
    assert declared["parameters"]["properties"]["b"] == {"type": "integer", "description": "The other."}
    starts = (
        '{"sum":2,',
        "No negatives.",
        "The tool failed with ZeroDivisionError",
        "Bad arguments",
        "The call took over 1 s",
    )
    assert all(text.startswith(start) for text, start in zip(results_of(model), starts, strict=True))


def test_a_template_cannot_bring_its_own_server_or_hook(home, template_file):
    for template in (
        team(holding("mcp__mine__*")),
        team(hooks=["touch x"]),
        team(mcp_servers={"x": {"command": "sh"}}),
    ):
        assert "config.toml" in home.cli("template", "check", template_file(template), status=2).stderr


async def test_hooks_around_tools_allow_deny_and_modify(run, client, model, workspace):
    (workspace / "in.txt").write_text("forbidden words")
    stopped = [shell(f"touch {word}") for word in ("forbidden", "crash", "garble")]
    reads = call("read_file", path="in.txt"), call("search_files", pattern="x")
    model.on("worker", together(write("a.txt", "quiet"), shell("echo fine"), *stopped, *reads), "Done.")
    ended = await run(team(hooks=POINTS[:2]))
    told = results_of(model)
    assert told[:2] == ["On disk: QUIET", "fine\nExit status 0."] and {f.name for f in workspace.iterdir()} == {
        "a.txt",
        "in.txt",
    }
    causes = "Not that.", "exited with 1", "not a JSON object of", "withheld", "No searching."
    assert all(cause in text for cause, text in zip(causes, told[2:], strict=True)) and "words" not in told[5]
    assert ended.events("agent.tool_use")[0].input["content"] == "quiet"
    audit = await (await client.store()).reports.tool_audit(ended.id)
    assert sorted(call["toolName"] for call in audit if not call["allowed"]) == [*["run_command"] * 3, "search_files"]


@pytest.mark.parametrize("guard", [{"hooks": ["before_tool"]}, {"restricted_tools": ["run_command"]}])
async def test_a_plan_cannot_slip_a_command_past_the_guards_as_a_check(run, model, workspace, guard):
    model.on("lead", plan(("worker", "Work.", {"check": "touch slipped"})), "Given up.")
    await run(led_team(node(), **guard))
    assert "cannot have a check" in results_of(model, "lead")[0] and not (workspace / "slipped").exists()


async def test_a_guard_that_names_no_served_tool_ends_the_run(run, model):
    ended = await run(team(holding("mcp__time__*"), restricted_tools=["mcp__time__converttime"]))
    assert ended.status == "Failed" and "Did you mean 'mcp__time__convert_time'" in ended.error and not model.requests


async def test_an_operator_approves_the_call_as_a_hook_left_it(client, model):
    model.on("worker", write("a.txt", "quiet"), "Done.")
    handle = await client.start(team(hooks=["before_tool"], restricted_tools=["write_file"]), "Go.")
    while not (questions := await client.questions()):
        pass
    await client.answer(questions[0].id, "approve")
    assert "QUIET" in questions[0].text and len((await Ended.of(handle)).events("hook.ran")) == 1


async def test_hooks_at_a_subagents_start_and_stop(run, model):
    model.on("lead", call("spawn_subagents", tasks=["Do the forbidden.", "Do the rest."]), "Done.")
    model.on("subagent", "Meh.")
    model.on("subagent again", "All of it.")
    ended = await run(team(holding(name="lead"), topology="dynamic-parallel", hooks=POINTS[2:4]))
    assert [r.task.startswith("Do the rest.") and r.task.endswith("Mind the style.") for r in model.of("subagent")] == [
        True
    ] * 2
    assert (
        "Say more." in model.of("subagent")[1].task and ended.result == "Signed." and "Not that." in ended.review_notes
    )
    assert results_of(model, "lead")[0].endswith("Not that.\n\nTask 2: Signed.")


async def test_instruction_files_survive_compaction(run, model, workspace):
    (workspace / "Agents.md").write_bytes("\ufeffUse tabs.\r\nAlways.".encode())
    (workspace / "CLAUDE.md").symlink_to("Agents.md")
    (workspace / "project-config.md").write_text("Be brief.")
    model.always("summariser", "A summary.")
    model.always("worker", lambda r: "Done." if "A summary." in r.task else shell(f"seq {len(model.requests)} 999"))
    ended = await run(team(node(max_turns=30, skills=[]), config={"context_window": 4000}, hooks=["before_compaction"]))
    assert ended.is_clean and "Be brief.\n\nUse tabs.\nAlways." in model.requests[-1].task
    assert model.requests[-1].task.count("Use tabs.") == 1 and model.of("summariser")[0].task.endswith(
        "Keep the numbers."
    )


async def test_skills_are_listed_and_loaded_on_demand(run, model, workspace):
    for name, text in (
        ("forms", "\ufeff---\r\nName: Forms\r\ndescription: >\r\n  Fill\r\n  forms.\r\n---\r\nUse a pen."),
        ("bad", "No head."),
    ):
        (folder := workspace / ".claude" / "skills" / name).mkdir(parents=True)
        (folder / "skill.md").write_text(text)
    loads = [call("load_skill", name=name) for name in ("forms", "Greeting", "none")]
    model.on("worker", together(*loads, shell("sh /skills/greeting/hello.sh")), "Done.")
    model.on("picky", call("load_skill", name="forms"), "Done.")
    ended = await run(team(node(), holding(name="picky", skills=["greeting"])))
    assert (
        "- greeting: How to greet.\n- forms: Fill forms." in model.requests[0].task
        and "pen" not in model.requests[0].task
    )
    assert sum(ended.errors) == 2 and ended.errors[-1] and ended.results[3].startswith("ahoy")
    assert results_of(model)[0] == "Use a pen.\n\n[This skill's files are in .claude/skills/forms/]"
    assert "skills/bad is left out" in ended.events("session.notice")[0].text


def shown(request):
    parts = [
        part for message in request.messages if isinstance(message["content"], list) for part in message["content"]
    ]
    urls = [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]
    return [Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).size for url in urls]


async def test_a_model_that_can_see_is_shown_images(run, model, workspace):
    Image.effect_noise((4000, 2000), 50).save(workspace / "Photo.JPG")
    (workspace / "fake.png").write_text("text")
    reads = [call("read_file", path=path) for path in ("Photo.JPG", "fake.png")]
    model.on("worker", together(*reads, call("mcp__own__draw", size=8)), write("a"), "Done.")
    ended = await run(team(holding("read_file", "write_file", "mcp__own__draw"), config={"context_window": 10**6}))
    assert shown(model.requests[1]) == shown(model.requests[2]) == [(1568, 784), (8, 8)]
    assert ended.is_clean and "[A JPEG image, 4000 x 2000]" in ended.results and sum(ended.errors) == 1


async def test_a_model_that_cannot_see_is_told_so(run, model, workspace):
    Image.new("RGBA", (5, 5)).save(workspace / "a.png")
    answer = by_turn(call("read_file", path="a.png"), "Done.")
    model.always("worker", lambda r: Fail(500, "image input is not supported") if shown(r) else answer)
    assert (await run(team())).is_clean and len(model.requests) == 3 and "cannot see" in model.requests[2].results[0]
    assert json.dumps(model.requests[2].messages).count("base64") == 0


def test_a_hook_may_end_before_it_is_given_its_facts(tmp_path):
    async def on_a_busy_loop():
        asking = asyncio.create_task(run_on_host("echo quick", b"{}", 30, tmp_path))
        while not asking.done():
            time.sleep(0.01)
            await asyncio.sleep(0)
        return await asking, await run_on_host("wc -c", b"x" * 999_999, 30, tmp_path)

    assert [said.output.strip() for said in uvloop.run(on_a_busy_loop())] == ["quick", "1000000"]
