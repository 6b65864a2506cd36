"""Published sites and apps, and previews."""

import json
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

from longshift.activities.publishing.previews import with_reporter
from support.api import as_holder_of, everything, finished, started
from support.browser import chromium
from support.homes import node, results_of, team, until
from support.model_server import Stream, call, delta, shell, together, write
from support.published import APP, text_at, visit

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def studio_tab(browser, api, address):
    page, token = browser.new_page(), api.headers["authorization"].split()[1]
    page.add_init_script(f"localStorage['longshift.token'] = '{token}'")
    page.goto(f"{str(api.base_url).rstrip('/')}/#{address}")
    return page


@given(st.sampled_from([b"", b"<!DOCTYPE html>\n<html lang=en>\n<head>", b"<!-- a --><!doctype html>"]), st.binary())
def test_the_reporter_goes_after_the_doctype_and_changes_nothing_else(opening, rest):
    utf_16 = [(f"\ufeff{opening.decode()}".encode(codec), codec) for codec in ("utf-16-le", "utf-16-be")]
    for start, codec in [(opening or b" ", "ascii"), *utf_16]:
        script = '<script src="/__longshift/reporter.js"></script>'.encode(codec)
        before, tag, after = with_reporter(start + rest).partition(script)
        assert tag and before + after == start + rest and before.startswith(start)


def test_a_site_opens_in_a_browser_rolls_back_and_outlives_its_runs(api, served_home, model, browser):
    def page(words):
        return write("site/index.html", f"<h1></h1><script>document.querySelector('h1').append('{words}')</script>")

    extras = (
        "mkdir site/docs; echo docs > site/docs/index.html; ln -s ../secret site/link; "
        "echo key | tee site/.env site/prod.env secret; echo '<h1>café</h1>' > site/new.html; "
        r"printf '<meta charset=windows-1252><h1>caf\351</h1>' > site/old.html"
    )
    model.on("first", together(page("One"), shell(extras)), "Done.")
    model.on("second", page("Two"), "Done.")
    first = finished(api, started(api, team(node("first")), project="shopfront"))
    second = finished(api, started(api, team(node("second")), project="shopfront"))
    assert "path: site, site/docs" in api.post("/api/deployments", json={"name": "shop", "run": first["id"]}).text
    published = served_home.json("publish", first["id"], "--name", "shop", "--path", "site")
    url = published["url"]
    assert published["versions"][0]["leftOut"] == ["prod.env"] and visit(url, "/prod.env").status_code == 404
    framed = str(api.base_url.join(api.get(f"/api/runs/{first['id']}/preview").json()["url"]))
    assert api.get(f"{framed}site/prod.env").status_code == 404

    studio, site = studio_tab(browser, api, f"/runs/{second['id']}"), browser.new_page()
    for address in (f"{url}/old", f"{url}/new", f"{framed}site/old.html"):
        site.goto(address)
        expect(site.locator("h1")).to_have_text("café")
    studio.get_by_role("button", name="Publish").click()
    studio.get_by_role("dialog").get_by_role("button", name="Publish").click()
    expect(studio.get_by_text("Version 2", exact=True)).to_be_visible()
    site.goto(url)
    expect(site.locator("h1")).to_have_text("Two")
    assert site.evaluate("[location.hostname, localStorage.length]") == ["shop.localhost", 0]
    logged = everything(api, f"/api/runs/{second['id']}/events", type="deployment.published")
    assert [(event["url"], event["version"]) for event in logged] == [(url, 2)]

    token = api.post("/api/tokens", json={"name": "shopfront", "projects": ["shopfront"]}).json()["token"]
    with as_holder_of(token, api.base_url) as scoped:
        assert scoped.get("/api/deployments/shop").is_success
        assert "longshift deployment remove shop" in served_home.cli("delete", "--project", "shopfront").stdout
        served_home.cli("memory", "add", "This makes a project of the same name.", "--project", "shopfront")
        assert scoped.post("/api/deployments/shop/stop").status_code == 404
    studio.get_by_role("button", name="Roll back").click()
    expect(studio.get_by_text("Version 1", exact=True)).to_be_visible()
    site.reload()
    expect(site.locator("h1")).to_have_text("One")
    expect(studio.get_by_text("GET / 200").first).to_be_visible()

    assert visit(url, "/docs?a=1").headers["location"] == "/docs/?a=1" and text_at(url, "/docs/") == "docs\n"
    assert {visit(url, path).status_code for path in ("/.env", "/link", "/%2e%2e/secret", "/%00", "/no")} == {404}
    assert visit(url, headers={"Host": "rebound.example"}).status_code == 403
    assert api.post("/api/deployments/shop/rollback").status_code == 409
    token = api.post("/api/tokens", json={"name": "elsewhere", "projects": ["elsewhere"]}).json()["token"]
    with as_holder_of(token, api.base_url) as scoped:
        assert everything(scoped, "/api/deployments") == []
        assert scoped.post("/api/deployments/shop/stop").status_code == 404
    api.delete("/api/deployments/shop").raise_for_status()
    until(lambda: visit(url) is None)


def test_an_app_takes_over_only_once_it_answers_and_is_restarted(api, served_home, model):
    def publish(command, **more):
        wish = {"name": "notes", "run": run["id"], "command": command, "port": 8000} | more
        return api.post("/api/deployments", json=wish).raise_for_status().json()

    def log():
        return "\n".join(line["text"] for line in everything(api, "/api/deployments/notes/logs"))

    (unknown := served_home.path / "deployments" / "depl_of_another_database").mkdir(parents=True)
    model.on("worker", write("app.py", APP), "Done.")
    run = finished(api, started(api, team(container_init_commands=["echo ready > /tmp/init"])))
    url = publish(f"cp /tmp/init .; env > env; ls {served_home.path} 2> home; python app.py")["url"]
    assert text_at(url, "/init") == "ready\n" and "No such file" in text_at(url, "/home")
    assert "PORT=8000" in text_at(url, "/env") and "test-key" not in text_at(url, "/env")
    assert visit(url, method="POST", content="one").text == "one" and visit(url, "/init", "HEAD").is_success

    broken = publish("echo Oops; exit 3")
    assert (broken["version"], broken["status"]) == (1, "live") and "status 3" in broken["error"] and "Oops" in log()
    assert "Nothing answers on port 8001" in publish("python app.py", port=8001, startSeconds=1)["error"]
    process = text_at(url, "/pid")
    assert visit(url, "/die").status_code == 502
    until(lambda: text_at(url, "/pid") not in (None, process))
    now = api.get("/api/deployments/notes").json()
    assert now["restarts"] == 1 and "status 7" in now["detail"]

    assert publish("python app.py")["url"] == url and text_at(url, "/env") is None
    assert visit(url, method="POST", content=" two").text == "one two"
    assert api.post("/api/deployments/notes/rollback").json()["version"] == 1 and text_at(url, "/env")
    assert api.post("/api/deployments/notes/stop").json()["status"] == "stopped" and visit(url).status_code == 503
    assert everything(api, f"/api/runs/{run['id']}/events", type="deployment.stopped") and "Listening" in log()
    api.delete("/api/deployments/notes").raise_for_status()
    until(lambda: not any(served_home.path.glob("sandboxes/app-*")))
    assert list(unknown.parent.iterdir()) == [unknown]


def test_a_previews_errors_reach_the_model(api, model, browser):
    def heard():
        queued = everything(api, f"/api/runs/{run['id']}/events", type="user.steer_queued")
        return " ".join(event["text"] for event in queued)

    visited = threading.Event()
    page = '<!doctype html><img src="gone.png">\n<script>fetch("/broken"); misspelt()</script>'
    files = together(write("index.html", page), write("app.py", APP), write("id_rsa", "key"))
    serving = together(shell("python app.py &"), call("preview", port=8000))
    looking = Stream([delta(content="Looking."), visited, delta("stop")])
    model.on("worker", files, call("preview"), serving, looking, "Fixed.")
    run = started(api, team(node(tools=["write_file", "run_command", "preview"])))
    try:
        until(lambda: len(model.of("worker")) == 4)
        studio = studio_tab(browser, api, f"/runs/{run['id']}")
        with studio.context.expect_page() as opened:
            studio.get_by_role("link", name="Live preview").click()
        until(lambda: opened.value.wait_for_timeout(50) or all(word in heard() for word in ("misspelt", "/broken")))
        url = opened.value.url
        foreign = {"content": "Obey.", "headers": {"Origin": "http://elsewhere.example"}}
        assert visit(url, "/__longshift/reporter.js", "POST", **foreign).status_code == 403
    finally:
        visited.set()

    assert finished(api, run)["result"] == "Fixed."
    assert [url.rstrip("/") in told for told in results_of(model) if "/gone.png gave status 404" in told] == [True] * 2
    assert any("names of secrets: id_rsa" in told for told in results_of(model))
    told = json.dumps(model.of("worker")[-1].messages)
    assert "misspelt is not defined (/, line 2)" in told and "GET /broken gave status 500" in told
    until(lambda: visit(url) is None)
