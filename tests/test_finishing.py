"""The finishing pass, and waits that last for days."""

import sys
from contextlib import asynccontextmanager
from datetime import timedelta
from pathlib import Path

import pytest
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.testing import WorkflowEnvironment

from longshift.starter.handle import polled
from longshift.worker import working
from support.browser import chromium
from support.homes import Home, led_team, node, team, until
from support.model_server import call, plan, shell, write

BRIEF = "# Brief\n\n1. Should the title be **green**?\n"
BUILD = team(node(owes=["page.html"]))


def script(model, *applying):
    model.on("worker", write("page.html", "<h1>red</h1>"), "Built.")
    model.on("finishing", write("finishing/brief.md", BRIEF), "Briefed.")
    model.on("finisher", *applying or (write("page.html", "<h1>green</h1>"), "Applied."))


@pytest.fixture
def built(home, model, template_file, workspace, request):
    def built(*options):
        project = request.node.name[-60:]
        home.cli("run", template_file(BUILD), "Make a page.", "--workspace", workspace, "--project", project, *options)
        return project

    return built


def test_a_pass_reviews_waits_and_applies_the_answer(built, home, model, workspace):
    script(model)
    project = built()

    gate = home.json("finish", project)
    [question] = home.json("questions")
    assert (gate["status"], question["kind"], question["text"]) == ("AwaitingAnswer", "finishing", BRIEF.strip())
    assert gate["briefWrittenAt"] and not gate["answeredAt"] and "Make a page." in model.of("finishing")[0].task
    assert "finishing pass is open" in home.cli("delete", "--project", project, status=2).stderr
    home.cli("answer", question["id"], "Yes, change page.html.")

    gate = home.json("finish", project)
    assert gate["status"] == "Done" and gate["briefWrittenAt"] < gate["answeredAt"] < gate["phase2DoneAt"]
    assert (workspace / "finishing/answer.md").read_text() == "Yes, change page.html.\n"
    assert "green" in (workspace / "page.html").read_text() and "You must deliver: page.html" in model.requests[-1].task
    assert [run["id"] for run in home.json("runs", "--project", project)] == [
        gate[f"{n}RunGuid"] for n in ("phase2", "phase1", "source")
    ]
    assert "one finishing pass" in home.cli("run", "solo", "Go.", "--project", project, "--finish", status=2).stderr


def test_the_gate_does_not_advance_without_a_brief_and_can_be_opened_again(built, home, model):
    script(model)
    model.on("finishing", "I wrote the brief.")
    project = built()
    gate = home.json("finish", project, status=1)
    assert (gate["status"], gate["briefWrittenAt"]) == ("Failed", None) and "brief.md" in gate["note"]

    script(model)
    model.always("finisher", None)
    assert home.json("finish", project, "--again")["status"] == "AwaitingAnswer"
    assert "cancelled" in home.json("finish", project, "--cancel")["note"] and not home.json("questions")


def test_in_the_second_phase_an_owed_file_must_be_written_in_that_run(built, home, model):
    script(model, call("read_file", path="page.html"), "It is already there.")
    project = built("--finish")
    home.cli("answer", until(lambda: home.json("questions"))[0]["id"], "Change page.html.")
    gate = home.json("finish", project, status=1)
    assert "page.html must be written in this run" in gate["note"] and gate["phase2DoneAt"] is None


def test_a_pass_waits_across_a_restart_and_is_answered_from_the_temporal_ui(own_home, model, template_file, workspace):
    script(model)
    own_home.cli("run", template_file(BUILD), "Make a page.", "--workspace", workspace, "--project", "shop", "--finish")
    until(lambda: own_home.json("questions"))
    own_home.cli("down")
    ui = Home(own_home.path).json("up")["temporalUiUrl"]

    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1400, "height": 900})
        page.route(lambda url: not url.startswith(ui), lambda route: route.abort())
        page.goto(f"{ui}/namespaces/default/workflows/finish-shop")
        page.get_by_role("tab", name="User Metadata").click()
        until(
            lambda: page.wait_for_timeout(200) or any("Should the title be" in frame.content() for frame in page.frames)
        )
        page.get_by_role("button", name="More Actions").click()
        page.get_by_role("menuitem", name="Send a Signal").click()
        dialog = page.get_by_role("dialog")
        dialog.locator("button#signal-select, [aria-controls=signal-select-select]").first.click()
        dialog.get_by_text("answer", exact=True).click()
        dialog.locator(".cm-content").fill('"Yes, make it green."')
        page.wait_for_timeout(500)
        dialog.get_by_role("button", name="Submit").click()
        until(lambda: not own_home.json("questions"))
        browser.close()

    assert own_home.json("finish", "shop")["status"] == "Done"
    assert (workspace / "finishing/answer.md").read_text() == "Yes, make it green.\n"


@asynccontextmanager
async def with_a_clock_to_skip(home):
    """A worker in this process, on Temporal's test server and the home's real Postgres."""
    server = str(Path(sys.executable).with_name("temporal-test-server"))
    skipping = WorkflowEnvironment.start_time_skipping(
        test_server_existing_path=server, data_converter=pydantic_data_converter
    )
    async with await skipping as clock, home.client() as client:
        with clock.auto_time_skipping_disabled():
            async with working(clock.client, await client.store(), client.settings):
                yield clock, client


async def test_a_pass_waits_thirty_days(own_home, model):
    script(model)
    async with with_a_clock_to_skip(own_home) as (clock, client):
        request = {"template": BUILD | {"team": BUILD["team"] | {"questions": {"remind_after_seconds": 7 * 86400}}}}
        request |= {"message": "Make a page.", "project": "shop", "finish": True}
        await clock.client.execute_workflow("BuildRun", request, id="build", task_queue="longshift")
        [question] = await polled(client.questions, 60)
        workflow = clock.client.get_workflow_handle("finish-shop")

        await clock.sleep(timedelta(days=30))

        assert (await workflow.query("status"))["status"] == "AwaitingAnswer"
        await workflow.signal("answer", "Yes.")
        assert (await workflow.result())["status"] == "Done"
        logged = [item.event async for item in (await client.run(question.run_id)).events()]
        assert [event.reminder for event in logged if event.type == "question.announced"] == [0, 1, 2, 3, 4]


async def test_three_days_of_waiting_time_no_step_out(own_home, model):
    model.always("lead", lambda r: plan(("a", "A"), ("a", "B")) if "create_plan" in r.tools else "Done.")
    model.on("a", shell("true"), "Done.")
    limits = {"step_timeout_seconds": 60, "session_timeout_seconds": 60}
    request = {
        "template": led_team(node("a"), restricted_tools=["run_command"], circuit_breaker=limits),
        "message": "Go.",
    }
    async with with_a_clock_to_skip(own_home) as (clock, client):
        workflow = await clock.client.start_workflow("BuildRun", request, id="slow", task_queue="longshift")

        async def both():
            return found if len(found := await client.questions()) == 2 else None

        questions = await polled(both, 60)
        await clock.sleep(timedelta(days=3))
        for question in questions:
            await workflow.signal("answer", {"id": question.id, "text": "approve"})

        assert (await workflow.result()).items() >= {"status": "Completed", "reviewNotes": None}.items()
        assert [step.status for step in (await client.runs())[0].steps] == ["Completed"] * 4
