"""The Studio, used in Chromium as people use it."""

import base64
import json
import os
import re
import signal
import threading
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from support.api import everything, finished, question_of, started
from support.browser import chromium
from support.designs import design
from support.homes import led_team, node, results_of, team, until
from support.model_server import Stream, by_turn, call, delta, plan, shell, together, write
from support.speech_server import wav
from support.transcripts import with_subagents

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


class Studio:
    """One tab. Any request to another origin is stopped and noted, and so is any error that was not expected."""

    def __init__(self, context, api):
        self.url, self.token = str(api.base_url).rstrip("/"), api.headers["authorization"].split()[1]
        self.page, self.faults, self.expected = context.new_page(), [], []
        context.route(lambda url: urlsplit(url).netloc != urlsplit(self.url).netloc, self._stop)
        self.page.on("pageerror", lambda error: self.faults.append(error.stack))
        self.page.on("console", lambda message: message.type == "error" and self.faults.append(message.text))

    def _stop(self, route):
        self.faults.append(f"left the origin: {route.request.url}")
        route.abort()

    def open(self, address):
        self.page.add_init_script(f"if (origin !== 'null') localStorage['longshift.token'] = '{self.token}'")
        self.page.goto(f"{self.url}/#{address}")
        return self.page

    def press(self, name, role="button"):
        self.page.get_by_role(role, name=name, exact=True).click()


@pytest.fixture
def studio(browser, api):
    with browser.new_context(viewport={"width": 1400, "height": 900}) as context:
        yield (studio := Studio(context, api))
    assert [fault for fault in studio.faults if not any(part in fault for part in studio.expected)] == []


def status_of(page):
    return page.locator(".run-head .status")


def test_a_run_is_started_from_the_form_then_watched_steered_and_forked(studio, api, served_home, model):
    go_on = threading.Event()
    writing = [
        {"index": 0, "id": "a", "function": {"name": "write_file", "arguments": '{"path":"a.py","content":"1"}'}}
    ]
    first = Stream(
        [delta(content="Let me think"), go_on, delta(content=" it over.", tool_calls=writing), delta("stop")]
    )
    model.on("careful", first, "It is **done**.")
    (page := studio.page).goto(served_home.cli("open", "--print").stdout.strip())
    expect(page.get_by_role("heading", name="Runs", exact=True)).to_be_visible()
    assert "code" not in page.url

    page.keyboard.type("gn")
    page.get_by_label("What should the team do?").fill("Write a.py")
    with page.expect_request("**/api/orchestrator/run") as sent:
        page.keyboard.press("Control+Enter")
    assert sent.value.headers["idempotency-key"]
    transcript = page.get_by_role("region", name="Transcript")
    expect(transcript.locator(".draft")).to_have_text("Let me think")

    page.get_by_label("Steer the agents").fill("Keep it short.")
    studio.press("Steer")
    expect(page.get_by_label("Steer the agents")).to_be_empty()
    assert not studio.faults

    studio.expected.append("net::ERR_")
    os.kill(served_home.json("status")["apiPid"], signal.SIGKILL)
    expect(page.get_by_text("Reconnecting")).to_be_visible()
    go_on.set()
    served_home.cli("up")
    expect(status_of(page)).to_have_text("Completed")
    expect(transcript.locator(".said")).to_have_text(["Let me think it over.", "It is done."])
    expect(transcript.locator(".steered")).to_contain_text("Keep it short.")
    expect(transcript.locator(".tool")).to_contain_text("a.py")
    expect(page.locator(".draft, .outage:visible")).to_have_count(0)
    assert "Keep it short." in model.requests[-1].raw.decode()

    studio.press("Fork")
    studio.press("Start fork")
    expect(page.get_by_role("link", name="Forked after step 1")).to_be_visible()
    studio.press("Follow up")
    page.get_by_label("What next?").fill("Once more.")
    studio.press("Start follow-up")
    expect(page.get_by_role("link", name="Follows an earlier run")).to_be_visible()
    expect(status_of(page)).to_have_text(re.compile("Completed|With notes"))
    assert [run["sourceAgent"] for run in everything(api, "/api/runs")[:3]] == ["ui"] * 3


def test_the_inbox_takes_an_answer_to_a_brief_and_an_approval(studio, api, model):
    model.on("worker", write("page.html", "<h1>red</h1>"), "Built.")
    model.on("finishing", write("finishing/brief.md", "1. Should the title be **teal**?"), "Briefed.")
    model.on("finisher", write("page.html", "<h1>teal</h1>"), "Applied.")
    model.on("careful", shell("echo '*one* [two](three)'"), "Ran it.")
    started(api, team(node(owes=["page.html"])), "Make a page.", project="studio-brief", finish=True)
    page = studio.open("/inbox")
    brief = page.get_by_role("article", name="Finishing brief").filter(has_text="teal")
    expect(brief.locator("li strong")).to_have_text("teal")
    expect(page).to_have_title(re.compile(r"^\(\d+\) Inbox"))
    brief.get_by_label("Your answer").fill("Yes, change")

    careful = started(api, team(node("careful"), restricted_tools=["run_command"]))
    approval = page.get_by_role("article", name="Approval").filter(has_text="*one* [two](three)")
    expect(approval).to_be_visible()
    page.keyboard.type(" page.html.")  # The list has changed, but the box kept its text and the focus.
    page.keyboard.press("Control+Enter")
    approval.get_by_role("button", name="Approve").click()

    expect(brief.or_(approval)).to_have_count(0)
    assert finished(api, careful)["result"] == "Ran it." and "*one*" in results_of(model, "careful")[0]
    until(lambda: len(model.of("finisher")) == 2)
    assert "Yes, change page.html." in model.of("finisher")[0].task


def test_a_plan_shows_its_gates_files_and_cost(studio, api, model):
    steps = ("one", "Write a.md", {"required_outputs": ["a.md"]}), ("two", "Check it", {"depends_on": [1]})
    model.always(
        "lead", lambda request: plan(*steps) if "create_plan" in request.tools and not request.turn else "All."
    )
    model.always("one", "I wrote it.")
    model.on("one again", write("a.md", "# Title\n"), "Now I did.")
    model.on("two", "It is fine.")
    run = finished(api, started(api, led_team(node("one"), node("two")), "A plan in the Studio"))
    page = studio.open("/runs?q=A plan in the Studio&status=Completed")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.keyboard.press("j")
    page.keyboard.press("Enter")

    graph = page.get_by_role("group", name="Steps")
    expect(graph.get_by_role("img", name="completed")).to_have_count(2)
    graph.get_by_text("1. Write a.md").click()
    expect(page.get_by_role("region", name="Transcript")).to_contain_text("Now I did.")
    expect(page.get_by_role("link", name="Temporal")).to_have_attribute("href", run["temporalUrl"])
    studio.press("Gates", "tab")
    expect(page.get_by_text("Gate: called no tool")).to_be_visible()
    page.keyboard.press("ArrowRight")
    expect(page.get_by_role("heading", name="Title", exact=True)).to_be_visible()
    studio.press("Changes", "tab")
    expect(page.locator(".added span")).to_have_text("+# Title")
    studio.press("Cost", "tab")
    expect(page.locator(".totals")).to_contain_text(f"{run['usage']['inputTokens']:,}")


def test_a_long_transcript_is_paged_and_a_run_is_paused_and_cancelled(studio, api, model):
    many = together(*(call("list_files", path=f"folder{number}") for number in range(70)))
    model.always("worker", by_turn(many, call("ask_operator", question="More?")))
    run = started(api, team(node(tools=["list_files", "ask_operator"])))
    question_of(api, run)
    page = studio.open(f"/runs/{run['id']}")
    expect(page.locator(".tool").last).to_contain_text("ask_operator")
    assert page.locator(".tool").count() < 70
    studio.press("Show earlier")
    expect(page.locator(".tool").get_by_role("img", name="Failed")).to_have_count(70)

    studio.press("Pause")
    studio.press("Resume")
    expect(status_of(page)).to_have_text("Waiting")
    studio.press("Cancel")
    studio.press("Cancel the run")
    expect(status_of(page)).to_have_text("Cancelled")
    expect(page.get_by_label("Your answer")).to_have_count(0)


def test_a_team_is_edited_saved_compared_and_restored(studio, api):
    def saved():
        return api.get("/api/teams/my-build-and-review").json()["template"]["team"]["nodes"]

    def save(version):
        studio.press("Save")
        studio.press("Save team")
        expect(page.locator(".heading")).to_contain_text(f"Version {version}")

    page = studio.open("/teams/build-and-review")
    page.get_by_label("edit_file").uncheck()
    page.get_by_label("Temperature").fill("9")
    expect(page.get_by_label("Temperature")).to_have_accessible_description(re.compile("less than or equal to 2"))
    page.get_by_label("Temperature").fill("1")
    studio.press("Runs", "link")
    studio.press("Keep editing")
    studio.press("Add agent")
    page.get_by_role("dialog").get_by_role("button", name="Tester").click()
    save(1)
    assert [agent["id"] for agent in saved()] == ["builder", "reviewer", "tester"]
    assert "edit_file" not in saved()[0]["tools"] and "reply" in saved()[2]["tools"]

    page.get_by_label("Agent id").fill("maker")
    studio.press("JSON", "tab")
    text = page.get_by_label("Template as JSON")
    assert json.loads(text.input_value())["team"]["edges"][0] == {"from": "maker", "to": "reviewer"}
    text.fill(text.input_value().replace('"step_rounds": null', '"step_rounds": 7'))
    save(2)
    studio.press("History", "tab")
    expect(page.locator(".difference", has_text="step_rounds")).to_contain_text("+7")
    studio.press("Restore version 1")
    meanwhile = {"template": team(), "baseVersion": 2}
    assert api.put("/api/teams/my-build-and-review", json=meanwhile).status_code == 200
    studio.expected.append("status of 409")
    studio.press("Save")
    studio.press("Save team")
    expect(page.get_by_role("dialog")).to_contain_text("Someone saved version 3")
    page.keyboard.press("Escape")
    save(4)
    assert saved()[0]["id"] == "builder"


def test_what_agents_wrote_does_not_run_in_the_studios_origin(studio, api, model):
    elsewhere = f"{model.url}/beacon"  # Another origin, and one of this test's own.
    words = (
        f"<img src=x onerror=top.ran=1><script>top.ran=1</script> [a](javascript:top.ran=1) ![b]({elsewhere}) **end**"
    )
    probe = """<body><script>
      const tried = (act) => { try { act(); return "reached" } catch { return "refused" } };
      document.body.append([() => localStorage["longshift.token"], () => (top.ran = 1)].map(tried).join(" "));
    </script>"""
    model.on("worker", together(write("page.html", probe), write("<b>.md", words), shell(f"echo '{words}'")), words)
    run = finished(api, started(api, team(), words))
    page = studio.open(f"/runs/{run['id']}")
    result = page.get_by_role("region", name="Result")
    expect(result.locator("strong")).to_have_text("end")
    expect(result).to_contain_text("<script>top.ran=1</script>")
    expect(result.get_by_role("link")).to_have_attribute("href", elsewhere)
    page.locator("summary", has_text="run_command").click()
    expect(page.locator(".result .output")).to_contain_text("<img src=x")
    expect(page.locator("main :is(img, script)")).to_have_count(0)

    studio.press("Files", "tab")
    expect(page.locator(".document strong")).to_have_text("end")
    page.get_by_role("button", name="page.html").click()
    expect(page.frame_locator("iframe").locator("body")).to_contain_text("refused refused", use_inner_text=True)
    assert page.evaluate("window.ran") is None
    page.goto(studio.url + page.locator("iframe").get_attribute("src"))  # As if opened in a tab of its own.
    expect(page.locator("body")).to_contain_text(re.compile("^refused"), use_inner_text=True)


def test_speech_and_films_play(studio, api, model):
    sound = base64.b64encode(wav(0.1, 8000)).decode()
    scenes = [{"narration": "a.wav", "stills": ["b.svg"]}]
    made = together(shell(f"echo {sound} | base64 -d > a.wav"), write("b.svg", '<svg viewBox="0 0 9 9"/>'))
    model.on("worker", made, call("cut_film", path="c.mp4", scenes=scenes, width=64, height=64), "Done.")
    run = finished(api, started(api, team(node(tools=["write_file", "run_command", "cut_film"]))))
    page = studio.open(f"/runs/{run['id']}")
    studio.press("Files", "tab")
    for name, player in (("a.wav", "audio"), ("c.mp4", "video")):
        page.get_by_role("button", name=name).click()
        page.locator(player).evaluate("player => player.play()")
        expect(page.locator(player)).to_have_js_property("ended", True)


def test_a_reader_signs_in_with_a_token_and_is_offered_no_actions(studio, api, model):
    model.on("worker", "A **short** answer.")
    run = finished(api, started(api, team()))
    token = api.post("/api/tokens", json={"name": "studio-reader", "readOnly": True}).json()["token"]
    studio.expected.append("status of 401")
    (page := studio.page).set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{studio.url}/#/runs/{run['id']}")
    for typed, then in (("wrong", "The token is unknown"), (token, "Read-only")):
        page.get_by_label("Or paste a token").fill(typed)
        studio.press("Sign in")
        expect(page.get_by_text(then)).to_be_visible()

    expect(page.get_by_role("region", name="Result").locator("strong")).to_have_text("short")
    expect(page.get_by_role("button", name=re.compile("Fork|Follow up"))).to_have_count(0)
    expect(page.get_by_role("link", name="New run")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.keyboard.press("?")
    page.keyboard.press("Tab")
    expect(page.get_by_role("dialog").get_by_role("button", name="Close")).to_be_focused()
    page.goto(f"{studio.url}/#/teams/solo")
    expect(page.get_by_label("System prompt")).to_be_disabled()


def test_the_files_need_no_token_and_come_with_a_strict_policy(api):
    anyone = {"Authorization": ""}
    page, script = (api.get(path, headers=anyone) for path in ("/", "/studio/main.js"))
    assert {"script-src 'self'", "frame-ancestors 'none'"} < {*page.headers["content-security-policy"].split("; ")}
    assert (script.headers["cache-control"], script.headers["x-content-type-options"]) == ("no-cache", "nosniff")
    assert api.get("/studio/main.js", headers={"If-None-Match": script.headers["etag"]}).status_code == 304
    assert api.get("/studio/%2e%2e/demo.json").status_code == 404
    assert api.post("/api/markdown", json={"texts": ["a"]}, headers=anyone).status_code == 401


def test_markdown_cannot_grow_without_bound_and_too_much_is_refused(api):
    deep, repeating = "*a **b " * 3000 + "b** a* " * 3000, "[a] " * 5000 + f"\n\n[a]: http://x/{'y' * 9000}"
    answer = api.post("/api/markdown", json={"texts": ["> " * 5000, deep, repeating]})
    assert answer.status_code == 200 and len(answer.content) < 500_000
    assert api.post("/api/markdown", json={"texts": ["a" * 60_000] * 2}).status_code == 422


def test_a_team_is_designed_from_a_brief_mended_saved_and_synced(studio, api, model):
    def set_role(**fields):
        api.put("/api/roles/skald", json={"name": "Skald", "tools": ["read_file"]} | fields).raise_for_status()

    set_role()
    model.always("designer", design(("skald", "saga.md"), name="Saga <b>"))
    page = studio.open("/templates")
    studio.press("Quick Create", "link")
    page.get_by_label("What is the team for?").fill("A saga.")
    page.get_by_label("Audio").check()
    studio.press("Design the team")

    expect(page.get_by_role("heading", name="Saga <b>")).to_be_visible()
    notes = page.locator(".designer-head .callout li")
    expect(notes).to_have_text([re.compile("skald owes saga.md, but lacks")])
    expect(page.get_by_text("Narrator").first).to_be_visible()  # For the need that was ticked.
    page.get_by_label("write_file").check()
    expect(notes).to_have_count(0)
    page.get_by_label("System prompt").fill("My words.")
    studio.press("Save")
    studio.press("Save team")
    page.wait_for_url("**/teams/saga-b")

    set_role(systemPrompt="New words.", description="Sings.")
    studio.press("Sync roles")
    expect(page.get_by_role("dialog")).to_contain_text("system_promptYour edit is kept")
    studio.press("Sync")
    expect(page.get_by_label("Description")).to_have_value("Sings.")
    expect(page.get_by_label("System prompt")).to_have_value("My words.")
    studio.press("Sync roles")
    page.get_by_label("Take the role's instead").check()
    studio.press("Sync")
    expect(page.get_by_label("System prompt")).to_have_value("New words.")
    for path in ("teams/saga-b", "roles/skald"):
        api.delete(f"/api/{path}").raise_for_status()


def test_an_imported_session_is_read_and_continued(studio, served_home, model, tmp_path):
    model.always("*", "Going on.")
    page = studio.open(f"/runs/{served_home.json('import', with_subagents(tmp_path)[1])['id']}")
    expect(page.get_by_role("region", name="Transcript")).to_contain_text("Look into it.")
    expect(page.locator(".run-head")).to_contain_text("Imported from Claude Code")
    expect(page.locator(".run-head").get_by_role("button")).to_have_text(["Follow up"])
    studio.press("Follow up")
    page.get_by_label("What next?").fill("And now?")
    studio.press("Start follow-up")
    expect(status_of(page)).to_have_text("Completed")
    expect(page.get_by_role("region", name="Transcript")).to_contain_text("Goes on with an earlier conversation")
    expect(page.get_by_role("region", name="Transcript")).to_contain_text("Going on.")
