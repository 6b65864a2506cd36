"""Delegation, roundtables and subagents, and the shipped templates end to end."""

import asyncio
import itertools
import re

import pytest

from longshift.composition.loading import shipped_ids
from support.homes import Ended, eventually, led_team, node, team
from support.model_server import after, by_turn, call, plan, shell, write

NO_PLANNING = {"tools": []}


def delegate(agent, task="Do it."):
    return call("delegate", agent_id=agent, task=task)


def swarm(**more):
    return team(node("lead", tools=[]), topology="dynamic-parallel", **more)


async def test_a_supervisor_delegates_along_edges_and_only_the_result_returns(run, model):
    model.on(
        "lead", delegate("lead"), delegate("nobody"), delegate("helper"), delegate(" Writer ", "Draft it."), "Final."
    )
    model.on("writer", delegate("helper"), write("a.md", "private detail"), "Drafted.")
    model.on("helper", "Helped.")
    edges = [{"from": "lead", "to": "writer"}, {"from": "writer", "to": "helper"}]
    writer = node("writer", owes=["a.md"], tools=["write_file", "delegate"])

    ended = await run(led_team(writer, node("helper"), lead=NO_PLANNING, edges=edges))

    myself, nobody, no_edge, report = (request.results[0] for request in model.of("lead")[1:])
    assert "yourself" in myself and all("valid ids are: writer." in text for text in (nobody, no_edge))
    assert report == "Drafted.\nFiles: a.md" and b"private detail" not in model.requests[-1].raw
    lead, written, helped = ended.steps
    assert ended.is_clean and (written.parent_thread_id, helped.parent_thread_id) == (lead.thread_id, written.thread_id)
    assert model.of("writer")[0].task.startswith("Draft it.")


async def test_a_supervisor_that_repeats_itself_trips_the_breaker(run, model):
    wordings = itertools.count()
    model.always("lead", delegate("writer"))
    model.always("writer", lambda request: f"Answer {next(wordings)}.")
    ended = await run(led_team(node("writer"), lead=NO_PLANNING))
    assert ended.status == "Failed" and "infinite_loop_threshold" in ended.error and len(model.of("writer")) == 3


async def test_a_delegate_that_lied_is_reported_to_its_supervisor_and_the_owner(run, model):
    model.on("lead", delegate("writer"), "All is well.")
    model.on("writer", "Saved a.md.")
    ended = await run(led_team(node("writer", owes=["a.md"]), lead=NO_PLANNING))
    assert ended.errors == [True] and "a.md is missing" in ended.results[0] and "a.md is missing" in ended.review_notes


async def test_a_roundtable_attributes_turns_and_ends_in_a_synthesis(run, model):
    for name in ("ann", "bob"):
        turns = itertools.count(1)
        model.always(name, lambda request, name=name, turns=turns: f"{name} point {next(turns)}")
    model.on("chair", write("decision.md"), "Decided.")
    chair = node("chair", is_supervisor=True, owes=["decision.md"])

    ended = await run(team(chair, node("ann"), node("bob"), topology="roundtable", config={"discussion_rounds": 3}))

    assert [step.agent_id for step in ended.steps] == [*["ann", "bob"] * 3, "chair"] and ended.total_steps == 7
    assert "ann said: ann point 1\n\nbob said: bob point 1\n\nann said: ann point 2" in model.of("bob")[1].task
    assert ended.is_clean and ended.result == "Decided." and "bob point 3" in model.of("chair")[0].task


async def test_a_roundtable_without_a_supervisor_is_summed_up_by_its_first_node(run, model):
    model.always("ann", lambda request: "Summary." if "has finished" in request.task else "View.")
    model.on("bob", "View.")
    ended = await run(team(node("ann"), node("bob"), topology="roundtable", config={"discussion_rounds": 1}))
    assert [step.agent_id for step in ended.steps] == ["ann", "bob", "ann"] and ended.result == "Summary."


async def test_a_hundred_subagents_keep_within_their_slot(run, model):
    model.on("lead", call("spawn_subagents", tasks=[f"item-{n}" for n in range(1, 101)]), "Swept.")
    model.always("subagent", lambda r: write(f"{r.task.split()[0]}.md") if r.turn == 0 else f"Saw {r.task.split()[0]}.")

    ended = await run(swarm())

    report, children = model.of("lead")[1].results[0], ended.attempts("subagent")
    assert ended.is_clean and len(ended.files) == len(children) == 100
    assert re.findall(r"Task (\d+): Saw item-(\d+)", report) == [(str(n), str(n)) for n in range(1, 101)]
    assert 1 < max(sum(o.started_at <= c.started_at < o.finished_at for o in children) for c in children) <= 8
    assert "web_search" in model.of("subagent")[0].tools and "spawn_subagents" not in model.of("subagent")[0].tools


async def test_a_stopped_subagent_is_skipped_and_noted(run, model):
    model.on("lead", call("spawn_subagents", tasks=["quick", "endless"]), "Swept.")
    model.always("subagent", lambda r: "Done." if r.task.startswith("quick") else write(f"{r.turn}.md"))
    ended = await run(swarm(subagent_defaults={"tools": ["write_file"], "max_turns": 2, "max_tokens": 77}))
    assert sorted(step.status for step in ended.attempts("subagent")) == ["Completed", "Skipped"]
    assert "subagent_defaults.max_turns" in ended.review_notes and model.of("subagent")[0].body["max_tokens"] == 77


async def test_depth_and_fan_out_are_limited(run, model):
    spawn = call("spawn_subagents", tasks=["deeper"])
    model.on("lead", call("spawn_subagents", tasks=["x"] * 201), spawn, "Done.")
    model.on("subagent", spawn, "Done.")
    ended = await run(swarm(subagent_defaults={"tools": ["spawn_subagents"]}))
    assert len(ended.attempts("subagent")) == 3 and "at most 200" in ended.results[0] and "3 levels" in ended.results[1]


@pytest.mark.parametrize(("overrides", "shares"), [({}, (8, 4)), ({"subagentInstance": "other"}, (0, 12))])
async def test_subagents_are_routed_by_load_unless_pinned(own_home, model, model_server, workspace, overrides, shares):
    other = model_server.script()
    slots = {"other": {"base_url": other.url, "model": "second", "concurrency": 4}}
    config = f'[slots.other]\nbase_url = "{other.url}"\nmodel = "second"\nconcurrency = 4\n'
    (own_home.path / "config.toml").write_text(
        config + config.replace("other]", "private]") + "takes_subagents = false\n"
    )
    own_home.cli("up")
    model.on("lead", call("spawn_subagents", tasks=["x"] * 12), "Done.")
    for script in (model, other):
        script.always("subagent", "Done.")

    async with own_home.client(slots=slots) as client:
        await (await client.start(swarm(), "Go.", workspace=workspace, overrides=overrides)).wait()

    assert (len(model.of("subagent")), len(other.requests)) == shares and other.requests[0].body["model"] == "second"


async def test_pause_and_cancel_reach_subagents(client, model, workspace):
    model.on("lead", call("spawn_subagents", tasks=["a", "b"]))
    model.always("subagent", lambda request: after(0.1, shell(f"echo {request.turn}")))
    template = swarm(subagent_defaults={"tools": ["run_command"], "max_turns": 1000})
    handle = await client.start(template, "Go.", workspace=workspace)
    await eventually(lambda: len(model.requests) > 6)

    await handle.pause()
    await asyncio.sleep(1.5)
    made = len(model.requests)
    await asyncio.sleep(1)

    assert len(model.requests) == made and (await handle.cancel()).status == "Cancelled"
    assert [step.status for step in (await Ended.of(handle)).steps] == ["Failed"] * 3


async def test_a_templates_folders_and_notes_are_made_but_never_overwritten(run, model, workspace):
    model.always("worker", "Done.")
    template = team() | {"directories": ["docs/img"], "projectConfigTemplate": "Use metric units."}
    first = await run(template)
    assert (workspace / "docs/img").is_dir() and "Use metric units." in model.requests[0].task

    (workspace / "project-config.md").write_text("Use cubits.")
    await run(template)
    assert "Use cubits." in model.requests[1].task

    await first.handle.restore()
    assert not list(workspace.iterdir())


CONTENT = {
    "tests/test_app.py": "import unittest, app\nclass T(unittest.TestCase):\n    def test_a(self): assert app.ok\n",
    "app.py": "ok = True\n",
}


def diligent(request):
    """Plans one step for each colleague, and writes whatever it is told to deliver."""
    if "create_plan" in request.tools:
        return plan(
            *((name, "Do your part.") for name in re.findall(r"^- ([\w-]+):", request.task, re.M) or ["builder"])
        )
    owed = "".join(re.findall(r"You must deliver: (.*)", request.task))
    paths = re.findall(r"[\w/-]+\.(?:md|py|html|css)", owed) + [
        f"recipes/{n}.md" for n in range(3) if "recipes/" in owed
    ]
    return by_turn(*(write(path, CONTENT.get(path, f"# {path}\n")) for path in paths), "Done.")


# Text files do not satisfy these three, so each has a test of its own.
@pytest.mark.parametrize("name", sorted(set(shipped_ids()) - {"research", "narrated-film", "browser-game"}))
async def test_a_shipped_template_can_be_completed(run, model, name):
    model.always("*", diligent)
    ended = await run(name, "Write main.py")
    assert ended.is_clean and ended.files
