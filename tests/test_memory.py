"""Memories, summaries and lessons: what later runs are told, and what people can do about it."""

import asyncio
import json
import secrets
import threading
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect
from sqlalchemy import text

from longshift.activities.memory.lessons import lesson_in
from longshift.activities.memory.offers import paragraphs
from longshift.activities.services import Services
from longshift.activities.tools.memory import ForgetMemory, Remember, forget_memory, remember
from longshift.ontology import events as ev
from longshift.ontology.memory import NewEntry, Revision
from longshift.store.memory.entries import Candidate, Filter
from longshift.store.memory.ledger import Author, tokens_in
from support.api import as_holder_of, everything, finished, started
from support.browser import chromium
from support.homes import Ended, eventually, node, team, until
from support.model_server import Fail, call, in_turn, together, write

TABLES = ("agent_memories", "session_summaries", "agent_lessons")
ME = Author("person:tester")


def keeper(name="worker", **more):
    return node(name, tools=["write_file"], profiles=["memory"], **more)


def id_in(result):
    return int(result.strip(".").split()[-1])


def held_until(event, reply):
    async def held(request):
        await eventually(event.is_set)
        return reply

    return held


@pytest.fixture
def project():
    return f"shop-{secrets.token_hex(3)}"


@pytest.fixture
async def store(client):
    return await client.store()


@pytest.fixture
def told(client, model, project):
    """The task of an agent that is asked for something in a later run."""

    async def told(message="Go on.", agent="reader", project=project, **more):
        model.on(agent, "Read.")
        handle = await client.start(team(node(agent, tools=[]), **more), message, project=project)
        assert (await handle.wait()).status == "Completed"
        return model.of(agent)[-1].task

    return told


async def tables(store):
    async with store.engine.connect() as connection:
        return [(await connection.execute(text(f"SELECT t::text FROM {name} t ORDER BY id"))).all() for name in TABLES]


async def test_memories_reach_whom_they_are_for_and_outlast_their_run(client, store, model, project, told):
    notes = together(
        call("remember", content="The port is 80."),
        call("remember", content="Deploy on Fridays."),
        call("remember", content="My own trick.", shared=False),
        call("remember", content="Halfway through.", memory_type="working"),
        call("remember", content="Soon stale.", expires_in_days=1e-9),
        call("remember", content="the port is 80"),
        call("remember", content="\x00"),
    )

    def correct(request):
        port, fridays = map(id_in, request.results[:2])
        assert id_in(request.results[5]) == port and request.results[6].startswith("Bad arguments")
        return together(
            call("revise_memory", id=port, content="The port is 8080."),
            call("forget_memory", id=fridays),
            call("recall", query="ports"),
        )

    model.on("first", notes, correct, "Done.")
    model.on("second", lambda _: call("forget_memory", id=id_in(model.of("first")[1].results[2])), "Done.")
    run = await Ended.of(await client.start(team(keeper("first"), keeper("second")), "Build.", project=project))

    first, second = model.of("first"), model.of("second")
    assert run.is_clean and {request.task for request in first} == {"Build."}
    assert first[2].results[2].endswith("] The port is 8080.") and "no memory" in second[1].results[0]
    assert "8080" in second[0].task and "Halfway" in second[0].task
    assert not any(word in second[0].task for word in ("Fridays", "trick", "stale"))
    port = id_in(first[1].results[0])
    history = [(old.action, old.actor, old.actor_run) for old in await store.memory.versions(port)]
    assert history == [(action, "agent:first", run.id) for action in ("revised", "confirmed", "created")]

    model.on("second", "Forked.")
    fork = await (await run.handle.fork(after_step=1)).wait()
    assert fork.result == "Forked." and "8080" in model.of("second")[-1].task and fork.project != project

    await run.handle.delete()
    before = await tables(store)
    async with store.engine.begin() as connection:
        await connection.execute(text("UPDATE agent_memories SET content = 'damaged'"))
        await connection.execute(text("DELETE FROM session_summaries"))
    await store.memory.rebuild()
    assert await tables(store) == before

    later = await told(agent="first")
    assert "8080" in later and "trick" in later and "Halfway" not in later
    assert "Asked: Build." not in later  # Its summary went with the run.
    assert await told(project=f"{project}-other") == "Go on."


async def test_a_retried_call_changes_memory_once_and_a_person_has_the_last_word(
    client, store, model, project, library
):
    go = threading.Event()
    again = call("remember", content="Use MySQL.")
    model.on("worker", held_until(go, again), lambda _: call("forget_memory", id=entry.id), "Done.")
    handle = await client.start(team(keeper()), "Go.", project=project)
    await eventually(lambda: model.requests)
    services = Services(client.settings, store, library)
    run = await services.run(handle.id)

    async def tried_at_once(tool, arguments, identity):
        context = SimpleNamespace(services=services, run=run, agent=run.agents["worker"], identity=identity)
        [said] = {result.text for result in await asyncio.gather(*(tool.handler(context, arguments) for _ in "123"))}
        return id_in(said)

    entry = await store.memory.get(await tried_at_once(remember, Remember(content="Use MySQL."), "a"))
    other = await tried_at_once(remember, Remember(content="Use Redis."), "b")
    await tried_at_once(forget_memory, ForgetMemory(id=other), "c")
    assert (entry.version, (await store.memory.get(other)).version) == (1, 2)

    await store.memory.revise(entry.id, Revision(content="Use Postgres."), ME)
    go.set()
    ended = await Ended.of(handle)
    assert ended.errors == [True, True] and all("person" in result for result in ended.results)
    assert [one.content for one in await store.memory.listed(Filter("memory", project))] == ["Use Postgres."]


async def test_gates_and_steers_leave_lessons_once_and_forgetting_holds(client, store, model, project, told):
    async def stumble(*steers):
        go, asked = threading.Event(), len(model.requests)
        model.always("worker", held_until(go, "Nothing to do."))
        template = team(node(owes=["report.md"]), step_rounds=2)
        handle = await client.start(template, "Write the report.", project=project)
        await eventually(lambda: len(model.requests) > asked)
        for steer in steers:
            await handle.steer(steer)
        go.set()
        assert (await handle.wait()).status == "Failed"
        return await store.memory.listed(Filter("lesson", project))

    await stumble("Always use British spelling.", "Hurry up.")
    rule, failure = await stumble("Please always use british spelling")
    assert [(one.origin, one.agent_id, one.times_seen) for one in (rule, failure)] == [
        ("steer", None, 2),
        ("gate", "worker", 2),
    ]
    assert "Past experience" in model.requests[-1].task and failure.content in model.requests[-1].task

    latest, earliest = await store.memory.listed(Filter("summary", project))
    assert earliest.content.startswith("Asked: Write the report.\nFailed: ")
    assert earliest.key_decisions == [
        f"The operator steered: {said}" for said in (f"see lesson {rule.id}.", "Hurry up.")
    ]
    await store.memory.revise(latest.id, Revision(content="We gave up."), ME)
    other_agent = await told("Write the report.")
    assert "British" in other_agent and "We gave up." in other_agent and "sent back" not in other_agent
    assert "sent back" not in await told("Paint a fence.", agent="worker")

    await store.memory.forget(rule.id, ME)
    assert [one.id for one in await stumble("Always use British spelling.")] == [failure.id]
    assert "british" not in (await told()).lower()


async def test_a_template_sets_the_budget_or_switches_memory_off(client, store, model, project, told):
    await store.projects.add(project)
    for content in ["Invoices are numbered by year.", *(f"Filler number {n} about the garden." for n in range(30))]:
        await store.memory.add(NewEntry(project=project, content=content), ME)

    task = await told("Fix the invoice page.", memory={"token_budget": 60})
    assert "Invoices" in task and tokens_in(task.removeprefix("Fix the invoice page.")) <= 60

    model.on("worker", "Done.")
    off = await (await client.start(team(keeper(), memory={"enabled": False}), "Go.", project=project)).wait()
    assert model.requests[-1].task == "Go." and "remember" not in model.requests[-1].tools
    assert await store.memory.listed(Filter(run=off.id)) == []


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.sampled_from(["memory", "summary", "lesson"]), st.text(min_size=1, max_size=300))),
    st.integers(0, 400),
)
def test_an_offer_never_exceeds_its_budget(entries, budget):
    now = datetime.now(UTC)
    found = [Candidate(kind, n, None, content, [], 1, 1, now, []) for n, (kind, content) in enumerate(entries)]
    assert tokens_in("\n\n".join(paragraphs(found, budget))) <= budget


@pytest.mark.parametrize(
    ("days", "steers"),
    [
        (180, ["Never push to main.", "From now on, write tests first.", "Lesson: wait for the lock."]),
        (14, ["Use tabs, not spaces.", "Stop using jQuery.", "Schreib auf Deutsch."]),
        (None, ["Stop.", "ok", "Go on", "Skip the tests.", "Use mocks for now.", "Never mind.", "Why?", "x " * 400]),
    ],
)
def test_which_steers_are_lessons_and_for_how_long(days, steers):
    for steer in steers:
        lesson = lesson_in(ev.SteerQueued(steer_id="s", text=steer, agent_id=None))
        assert (lesson and lesson.days) == days, steer


def test_a_model_writes_the_summary_after_the_run_and_through_an_outage(own_home, model, template_file):
    home, go = own_home.using(model, LONGSHIFT_SUMMARY_SLOT="default"), threading.Event()
    answer = json.dumps({"summary": "A page was made.", "key_decisions": ["Plain HTML."]})
    model.on("worker", write("index.html"), "Done.")
    model.on("summariser", in_turn(Fail(503, "busy"), held_until(go, answer)))

    run = home.json("run", template_file(team()), "Make a page.")
    go.set()

    [summary] = until(lambda: home.json("memory", "list", "page was made"))
    assert (summary["actor"], summary["keyDecisions"]) == ("model:scripted", ["Plain HTML."])
    assert "index.html (added)" in model.of("summariser")[0].task
    assert home.json("show", run["id"])["usage"]["requests"] == run["usage"]["requests"] + 1


def test_what_a_deleted_project_leaves_can_be_given_away_or_erased(api, served_home, model, project):
    model.on("worker", call("remember", content="The code is swordfish."), "Done.")
    run, heir = finished(api, started(api, team(keeper()), project=project)), f"{project}-heir"
    api.post("/api/projects", json={"name": heir})
    summary, secret = everything(api, "/api/memory", project=project)
    lesson = served_home.json(
        "memory", "add", "Test first.", "--project", project, "--kind", "lesson", "--expires", "2d"
    )

    address = f"/api/memory/{secret['id']}"
    assert api.patch(address, json={"content": "It is swordfish2.", "baseVersion": 1}).json()["version"] == 2
    for body, status in [
        ({"content": "x", "baseVersion": 1}, 409),
        ({"keyDecisions": []}, 400),
        ({"content": " "}, 422),
    ]:
        assert api.patch(address, json=body).status_code == status
    assert f"longshift delete {run['id']}" in served_home.cli("memory", "erase", secret["id"]).stdout
    assert [old["content"] for old in everything(api, f"{address}/versions")] == [""] * 3
    assert api.post(f"{address}/restore").status_code == 409

    token = api.post("/api/tokens", json={"name": project, "projects": [project]}).json()["token"]
    with as_holder_of(token, api.base_url) as scoped:
        assert [one["id"] for one in everything(scoped, "/api/memory")] == [lesson["id"], summary["id"]]
        assert scoped.post(f"/api/memory/{lesson['id']}/share", json={"project": heir}).status_code == 403
        assert scoped.post("/api/memory", json={"project": heir, "content": "x"}).status_code == 403
        assert f"longshift memory erase --project {project}" in served_home.cli("delete", "--project", project).stdout
        assert everything(scoped, "/api/memory") == [] and scoped.get(f"/api/memory/{lesson['id']}").status_code == 404

    api.post("/api/memory/rebuild").raise_for_status()
    left = everything(api, "/api/memory", project=project, show="all")
    assert [(one["kind"], one["projectId"]) for one in left] == [("lesson", None), ("summary", None)]
    api.post(f"/api/memory/{summary['id']}/share", json={"project": heir}).raise_for_status()
    copy = served_home.json("memory", "share", lesson["id"], "--to", heir, "--move")
    assert api.post(f"/api/memory/{lesson['id']}/erase").json()["copies"] == [copy["id"]]
    model.on("heir", "Done.")
    finished(api, started(api, team(node("heir", tools=[])), project=heir))
    assert "Test first." in model.requests[-1].task and "Asked: Go." in model.requests[-1].task


def test_the_studio_adds_edits_forgets_and_erases(api, project):
    api.post("/api/projects", json={"name": project})
    token = api.headers["authorization"].split()[1]
    with chromium() as browser:
        page, faults = browser.new_page(), []
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.add_init_script(f"localStorage.setItem('longshift.token', {json.dumps(token)})")
        page.goto(str(api.base_url.join(f"/#/memory?project={project}")))
        card, dialog = page.get_by_role("article"), page.get_by_role("dialog")

        def press(place, name):
            place.get_by_role("button", name=name, exact=True).click()

        for place, opening, closing, words in [(page, "Add", "Add", "<b>Blue</b>"), (card, "Edit", "Save", "Green")]:
            press(place, opening)
            dialog.get_by_label("Text").fill(words)
            press(dialog, closing)
            expect(card).to_contain_text(words)
        press(card, "Versions")
        expect(dialog.get_by_role("listitem")).to_contain_text(["revised by person:", "<b>Blue</b>"])
        press(dialog, "Close")
        press(card, "Forget")
        expect(card).to_have_count(0)
        page.get_by_label("State").select_option("past")
        press(card, "Erase")
        press(dialog, "Erase for good")
        expect(card).to_contain_text("The text was erased.")
    assert not faults and everything(api, "/api/memory", project=project, show="all")[0]["version"] == 4
