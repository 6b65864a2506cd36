"""`longshift mcp`, driven by the official client."""

import asyncio
import json
import os
import sys
from contextlib import asynccontextmanager
from datetime import timedelta

from mcp import Client, StdioServerParameters, stdio_client

from longshift.starter.mcp import operating
from support.homes import Home, node, team
from support.model_server import call, shell, together, write


class Editor:
    def __init__(self, client):
        self.client = client

    async def call(self, tool, progress=None, **arguments):
        result = await self.client.call_tool(tool, arguments, progress_callback=progress)
        assert not result.is_error, result.content
        return result.structured_content

    async def refused(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error, result
        return result.content[0].text


@asynccontextmanager
async def editor_in(folder, home, *options):
    arguments = ["-P", "-m", "longshift", "mcp", *options]
    server = StdioServerParameters(
        command=sys.executable, args=arguments, env=os.environ | home.environment, cwd=folder
    )
    async with Client(stdio_client(server, errlog=sys.__stderr__)) as client:
        yield Editor(client)


async def test_the_handshake_and_the_list_of_templates_start_no_stack(tmp_path):
    home = Home(tmp_path / "home")
    async with editor_in(tmp_path, home) as editor:
        tools = (await editor.client.list_tools()).tools
        assert "too long" in await editor.refused("start_run", template="x" * 300, message="Go.")
        listed = await editor.call("list_templates")

    reading = {tool.name for tool in tools if tool.annotations.read_only_hint}
    assert reading == {"list_templates", "list_runs", "watch_run", "read_run"}
    assert all(tool.description and tool.output_schema for tool in tools)
    assert "solo" in [template["id"] for template in listed["templates"]]
    assert not any(home.json("status")["serverPids"].values())


async def test_an_editor_starts_operates_and_reads_a_run_that_outlives_its_server(home, model, tmp_path):
    poem, answer = "é" + "€uro\n" * 4000, "Written. " * 3000
    model.on(
        "worker",
        call("ask_operator", question="Which colour?"),
        shell("echo blue > colour.txt"),
        together(write("poem.txt", poem), write(".env", "KEY=hidden")),
        answer,
    )
    worker = node(owes=["poem.txt"], tools=["ask_operator", "run_command", "write_file"])
    template = team(worker, restricted_tools=["run_command"], config={"context_window": 200_000})
    (tmp_path / "team.json").write_text(json.dumps(template))
    job, heard = {"template": "team.json", "message": "Write a poem.", "workspace": "work"}, []

    async def hear(progress, total, message):
        heard.append(message)

    async with editor_in(tmp_path, home) as editor:
        assert "--root" in await editor.refused("start_run", **job | {"workspace": "../elsewhere"})
        assert "Did you mean 'solo'" in await editor.refused("start_run", **job | {"template": "sollo"})
        assert "No run" in await editor.refused("watch_run", run="none")
        one, other = await asyncio.gather(editor.call("start_run", **job), editor.call("start_run", **job))
        assert one["id"] == other["id"] and {one["alreadyStarted"], other["alreadyStarted"]} == {False, True}
        run = one["id"]

        asked = await editor.call("watch_run", run=run, progress=hear)
        [question] = asked["questions"]
        assert question["text"] == "Which colour?" and heard
        quiet = await editor.call("watch_run", run=run, cursor=asked["cursor"], wait_seconds=0.2)
        assert quiet["activity"] == [] and quiet["questions"] == [question]
        assert "no result yet" in await editor.refused("read_run", run=run)
        assert (await editor.call("control_run", run=run, action="pause"))["status"] == "Paused"
        await editor.call("steer_run", run=run, text="Make it rhyme.")
        await editor.call("control_run", run=run, action="resume")
        await editor.call("answer_question", question=question["id"], text="Blue")
        [approval] = (await editor.call("watch_run", run=run, cursor=quiet["cursor"]))["questions"]
        assert "Only the user" in await editor.refused("answer_question", question=approval["id"], text="Yes!")

    async with editor_in("/", home, "--allow-approvals", "--root", str(tmp_path)) as editor:
        assert (await editor.call("start_run", **job))["id"] == run
        await editor.call("answer_question", question=approval["id"], text="approve")
        ended = await editor.call("watch_run", run=run)
        assert ended["status"] == "Completed" and ended["result"].startswith("Written.")
        assert len(ended["result"]) < 9000 and f"mcp answered {approval['id']}" in str(ended["activity"])
        assert {file["path"] for file in ended["files"]} == {"poem.txt", "colour.txt", ".env"}

        for whole, which in ((poem, {"path": "poem.txt"}), (answer.strip(), {})):
            first = await editor.call("read_run", run=run, **which)
            rest = await editor.call("read_run", run=run, offset=first["nextOffset"], **which)
            assert (first["text"] + rest["text"]).strip() == whole.strip() and rest["nextOffset"] is None
        diff = (await editor.call("read_run", run=run, diff=True))["text"]
        assert "+blue" in diff and "hidden" not in diff
        assert "secret" in await editor.refused("read_run", run=run, path=".env")
        assert "no file" in await editor.refused("read_run", run=run, path="../team.json")

        again = await editor.call("start_run", **job, request_key=f"again {run}")
        assert [one["id"] for one in (await editor.call("list_runs", limit=2))["runs"]] == [again["id"], run]
        assert "another request" in await editor.refused(
            "start_run", **job | {"message": "Other."}, request_key=f"again {run}"
        )
        assert (await editor.call("control_run", run=again["id"], action="cancel"))["status"] == "Cancelled"

    assert "Make it rhyme." in str(model.requests[1].messages) and "Blue" in str(model.requests[1].messages)


async def test_the_same_request_starts_a_new_run_once_the_last_is_long_over(client, model, tmp_path, monkeypatch):
    model.on("worker", "Done.")
    monkeypatch.setattr(operating, "_A_RETRY_WITHIN", timedelta(0))
    (tmp_path / "team.json").write_text(json.dumps(team()))
    operator, ids = operating.Operator(client, [tmp_path], allow_approvals=False), set()
    for _ in range(3):
        started = await operator.start("team.json", "Go.", None, None, None, None)
        ids.add((await (await client.run(started.id)).wait()).id)
    assert len(ids) == 3
