"""Questions, approvals, tool requests, budgets and the audit."""

import asyncio
import json
import time

import docker
import pytest

from longshift.settings import Slot
from longshift.starter.handle import polled
from support.homes import Ended, Home, led_team, node, team, until
from support.model_server import Say, call, plan, shell, write

ASKER = {"tools": ["ask_operator", "run_command"]}


async def question_of(client, handle):
    return (await polled(lambda: client._store.runs.questions(run_id=handle.id), 60))[0]


def waiting(home, count=1):
    return until(lambda: len(found := home.json("questions")) == count and found)


async def test_an_agent_asks_and_a_bare_string_answers(client, model, workspace, home):
    model.on("worker", call("ask_operator", question="Which colour?"), "Done.")
    handle = await client.start(team(node(**ASKER)), "Go.", workspace=workspace)
    [question] = waiting(home)
    workflow = (await client.temporal()).get_workflow_handle(handle.id)

    assert question.items() >= {"runId": handle.id, "kind": "question", "text": "Which colour?"}.items()
    assert f"longshift answer {question['id']}" in home.cli("questions").stdout
    assert (await handle.get()).status == (await workflow.query("status"))["status"] == "Waiting"
    assert "in words" in home.cli("approve", question["id"], status=2).stderr
    await workflow.signal("answer", "Green")

    assert (await Ended.of(handle)).is_clean and model.requests[1].results == ["Green"] and not home.json("questions")


@pytest.mark.parametrize(
    ("policy", "asking", "told"),
    [
        (None, call("ask_operator", question="?", default="Blue", deadline_seconds=1), "Blue"),
        ({"deadline_seconds": 1, "default_answer": "Red"}, call("ask_operator", question="?"), "Red"),
        ({"deadline_seconds": 1}, call("ask_operator", question="?"), "did not answer in time"),
        ({"deadline_seconds": 1, "default_answer": "approve"}, shell("touch never"), "denied"),
    ],
)
async def test_a_deadline_gives_the_default_and_never_an_approval(run, model, policy, asking, told):
    model.on("worker", asking, "Done.")
    ended = await run(team(node(**ASKER), questions=policy, restricted_tools=["run_command"]))
    assert told in ended.results[0] and ended.events("question.answered")[0].by == "deadline" and not ended.files


async def test_cancelling_a_run_withdraws_its_question(client, model, workspace, home):
    model.on("worker", call("ask_operator", question="?"))
    handle = await client.start(team(node(**ASKER)), "Go.", workspace=workspace)
    question = await question_of(client, handle)
    assert (await handle.cancel()).status == "Cancelled" and not home.json("questions")
    assert "ended with its run" in home.cli("answer", question.id, "x", status=2).stderr


@pytest.mark.parametrize(
    ("mode", "errors"), [("deny", [True] * 3), ("grant", [False, False, True]), ("ask", [False, False, True])]
)
async def test_a_tool_request_is_limited_to_what_the_profile_allows(client, model, workspace, mode, errors):
    model.on("worker", shell("echo 1"), shell("echo 2"), call("delegate", agent_id="x", task="x"), "Done.")
    handle = await client.start(
        team(node(tools=[], profiles=["writer"]), tool_requests=mode), "Go.", workspace=workspace
    )
    if mode == "ask":
        await client.answer((await question_of(client, handle)).id, "Yes")

    ended = await Ended.of(handle)

    assert ended.errors == errors and [q.kind for q in ended.events("question.asked")] == ["tool_request"] * (
        mode == "ask"
    )
    assert ("run_command(command" in model.requests[0].task) == (mode != "deny")


async def test_each_restricted_call_needs_approval_and_every_call_is_audited(client, model, workspace, home):
    calls = write("a.md", "a\x00b \\u0000"), shell("seq 400"), shell("touch no"), call("teleport")
    model.on("worker", *calls, "Done.")
    handle = await client.start(team(restricted_tools=["run_command"]) | {"id": "mine"}, "Go.", workspace=workspace)
    for verb, command in (("approve", "seq 400"), ("deny", "touch no")):
        question = await question_of(client, handle)
        assert question.kind == "approval" and command in question.text
        assert "approve or deny" in home.cli("answer", question.id, "maybe", status=2).stderr
        home.cli(verb, question.id)
    await handle.wait()

    written, approved, denied, unknown = entries = home.json("audit", handle.id)

    assert [(e["toolName"], e["securityLevel"], e["allowed"], bool(e["approvedBy"])) for e in entries] == [
        ("write_file", "Standard", True, False),
        ("run_command", "Restricted", True, True),
        ("run_command", "Restricted", False, False),
        ("teleport", "Standard", False, False),
    ]
    assert json.loads(written["argsJson"])["content"] == "a\ufffdb \\u0000" and written["resultFull"] is None
    assert len(approved["resultSummary"]) == 500 and approved["resultFull"].endswith("400\nExit status 0.")
    assert (denied["teamName"], unknown["agentId"]) == ("mine", "worker") and not (workspace / "no").exists()
    assert "Restricted" in home.cli("audit", handle.id).stdout


@pytest.mark.parametrize("budget", [{"tokens": 2000}, {"usd": 2}])
async def test_a_budget_stops_and_asks_each_time_that_it_is_used_up(client, model, workspace, budget):
    client.settings.slots["default"] = Slot(base_url=model.url, usd_per_million_input=1000)
    model.always("worker", lambda r: Say(calls=write(f"{r.turn}").calls, usage={"prompt_tokens": 1000}))
    handle = await client.start(team(budget=budget), "Go.", workspace=workspace)

    for made, answer in ((2, "approve"), (4, "deny")):
        question = await question_of(client, handle)
        assert (question.kind, len(model.requests)) == ("budget", made)
        await client.answer(question.id, answer)

    ended = await handle.wait()
    assert ended.status == "Failed" and "budget" in ended.error and ended.usage.cost_usd == 4


@pytest.mark.parametrize(("server", "status"), [("openai", "Completed"), (None, "Failed")])
async def test_a_money_budget_needs_a_known_price(client, model, workspace, server, status):
    client.settings.slots["default"] = Slot(base_url=model.url, server=server)
    model.on("worker", "Done.")
    ended = await (
        await client.start(team(budget={"usd": 1}, config={"model": "gpt-4o"}), "Go.", workspace=workspace)
    ).wait()
    assert ended.status == status and (ended.usage.cost_usd > 0 or "usd_per_million_input" in ended.error)


def test_a_subagents_approval_survives_a_restart_with_the_pinned_team(own_home, model, template_file, workspace):
    (workspace / "n").write_text("end")
    append = call("edit_file", path="n", old_text="end", new_text="line end")
    model.on("lead", call("spawn_subagents", tasks=["x"]), "Done.")
    model.on("subagent", append, shell("echo ran >> m"), "Done.")
    children = {"tools": ["edit_file", "run_command"]}
    file = template_file(
        team(node("lead"), topology="dynamic-parallel", subagent_defaults=children, restricted_tools=["run_command"])
    )
    run = own_home.json("run", file, "Go.", "--workspace", workspace, "--detach")
    [question] = waiting(own_home)

    file.write_text("{}")
    own_home.cli("down")
    Home(own_home.path).cli("up")
    assert [q["id"] for q in own_home.json("questions")] == [question["id"]]
    own_home.cli("approve", question["id"])

    own_home.cli("wait", run["id"])
    assert ((workspace / "n").read_text(), (workspace / "m").read_text(), len(model.requests)) == (
        "line end",
        "ran\n",
        5,
    )


async def test_answers_bind_to_their_questions_also_when_sent_while_no_worker_runs(own_home, model, workspace):
    model.always("lead", lambda r: plan(("a", "A"), ("b", "B")) if "create_plan" in r.tools else "Done.")
    for name in "ab":
        model.on(name, shell(f"echo {name} >> done"), "Done.")
    own_home.cli("up")
    async with own_home.client() as client:
        handle = await client.start(
            led_team(node("a"), node("b"), restricted_tools=["run_command"]), "Go.", workspace=workspace
        )
        ids = {question["agentId"]: question["id"] for question in await asyncio.to_thread(waiting, own_home, 2)}
        workflow = (await client.temporal()).get_workflow_handle(handle.id)
        own_home.kill("worker")

        await workflow.signal("answer", "approve")
        await workflow.signal("steer", "Hurry.")
        for name, text in (("b", "deny"), ("a", "approve"), ("a", "approve"), ("a", "deny")):
            await workflow.signal("answer", {"id": ids[name], "text": text})
        own_home.cli("up")
        ended = await Ended.of(handle)

    assert ended.is_clean and (workspace / "done").read_text() == "a\n"
    assert [e.reason.split()[-1] for e in ended.events("user.signal_rejected")][1:] == ["approve"]
    assert "Several questions" in ended.events("user.signal_rejected")[0].reason
    assert all("Hurry." in model.of(name)[1].messages[-1]["content"] for name in "ab")
    own_home.cli("approve", ids["a"])
    own_home.cli("deny", ids["a"], status=2)
    own_home.cli("replay", handle.id)


def test_a_question_is_announced_with_reminders_and_its_run_gives_up_its_container(
    own_home, model, template_file, tmp_path, docker_image
):
    announce = f'cat >> {tmp_path}/heard; printf %s "$LONGSHIFT_QUESTION_TEXT" > {tmp_path}/text'
    home = own_home.using(model, LONGSHIFT_ANNOUNCE_COMMAND=announce, LONGSHIFT_SANDBOX="docker")
    text = f"Is $(touch {tmp_path}/injected) fine?"
    model.on("worker", call("ask_operator", question=text), shell("cat /made"), "Done.")
    more = {"base_image": docker_image, "container_init_commands": ["echo kept > /made"]}
    run = home.json(
        "run", template_file(team(node(**ASKER), questions={"remind_after_seconds": 8}, **more)), "Go.", "--detach"
    )
    [question] = waiting(home)

    def containers():
        return [
            c
            for c in docker.from_env().containers.list(ignore_removed=True)
            if str(home.path) in str(c.attrs["Mounts"])
        ]

    assert containers()
    until(lambda: time.sleep(0.5) or not containers())
    home.cli("answer", question["id"], "Yes.")

    home.cli("wait", run["id"])
    heard = [json.loads(line)["id"] for line in (tmp_path / "heard").read_text().splitlines()]
    assert len(heard) >= 3 and set(heard) == {question["id"]} and model.requests[-1].results == ["kept\nExit status 0."]
    assert (tmp_path / "text").read_text() == text and not (tmp_path / "injected").exists()
