"""Runs that start by the clock."""

from datetime import datetime
from zoneinfo import ZoneInfo

from hypothesis import given
from hypothesis import strategies as st

from longshift.ontology.schedules import firing_of
from support.api import as_holder_of, everything, finished, question_of
from support.homes import Home, node, team, until
from support.model_server import call

YEARLY = {"cron": "30 9 1 JAN *", "timeZone": "Asia/Tokyo"}


@given(st.from_regex(r"sched-[a-z0-9-]{1,9}-[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:]{8}Z", fullmatch=True) | st.text())
def test_any_id_is_a_firing_or_not(run_id):
    if firing := firing_of(run_id):
        assert run_id.startswith(f"sched-{firing[0]}-") and firing[1].tzinfo


def test_a_schedule_fires_after_a_restart_with_its_own_key_and_not_after_a_restore(
    own_home, model, template_file, tmp_path
):
    model.always("worker", "Done.")
    keyless, restored = Home(own_home.path), Home(tmp_path / "restored")
    own_home.cli("schedule", "add", "tick", template_file(team(node(tools=[]))), "Go.", "--cron", "@every 2s")
    own_home.cli("down")
    before = len(model.of("worker"))

    keyless.cli("up")
    until(lambda: len(model.of("worker")) > before + 1)

    runs = keyless.json("schedule", "history", "tick")
    assert ("Completed", "schedule:tick") in [(run["status"], run["sourceAgent"]) for run in runs]
    assert model.of("worker")[-1].headers["Authorization"] == "Bearer test-key-1"
    keyless.cli("backup", "create", tmp_path / "backup")
    keyless.cli("down")
    assert not any(b"test-key-1" in file.read_bytes() for file in own_home.path.rglob("temporal.db*"))
    try:
        assert "schedule resume tick" in restored.json("backup", "restore", tmp_path / "backup")["notes"][-1]
        saved = {run["id"] for run in restored.json("runs")}
        started = restored.json("schedule", "show", "tick")
        assert started["paused"] and "backup" in started["note"] and started["nextTimes"] == []
        restored.cli("up")
        for run in restored.json("schedule", "history", "tick"):
            assert run["id"] in saved or not run["steps"]
    finally:
        restored.cli("down")


def test_a_saved_team_is_read_for_each_run_and_overlap_is_kept_to(api, served_home, model):
    model.on("first", call("ask_operator", question="Well?"))
    model.on("second", "Done.")
    asker = team(node("first", tools=["ask_operator"])) | {"id": "nightly"}
    api.put("/api/teams/nightly", json={"template": asker}).raise_for_status()
    wish = {"name": "nightly", **YEARLY, "run": {"template": "nightly", "message": "Go.", "project": "nights"}}

    made = api.post("/api/schedules", json=wish).raise_for_status().json()

    assert (
        f"{datetime.fromisoformat(made['nextTimes'][0]).astimezone(ZoneInfo('Asia/Tokyo')):%m-%d %H:%M}"
        == "01-01 09:30"
    )
    assert api.post("/api/schedules/nightly/pause").json()["nextTimes"] == []
    first = {"id": api.post("/api/schedules/nightly/run").json()["runId"]}
    until(lambda: api.get(f"/api/runs/{first['id']}").is_success)
    question_of(api, first)
    assert "still open" in served_home.cli("schedule", "run", "nightly", status=2).stderr
    api.post(f"/api/runs/{first['id']}/cancel")
    finished(api, first)
    changed = team(node("second", tools=[])) | {"id": "nightly"}
    api.put("/api/teams/nightly", json={"template": changed, "baseVersion": 1}).raise_for_status()
    second = until(lambda: api.post("/api/schedules/nightly/run").json().get("runId"))
    until(lambda: api.get(f"/api/runs/{second}").json().get("finishedAt"))
    assert [run["status"] for run in everything(api, "/api/schedules/nightly/runs")] == ["Completed", "Cancelled"]
    resumed = api.post("/api/schedules/nightly/resume").json()
    assert (resumed["paused"], resumed["started"]) == (False, 2) and resumed["skipped"]

    token = api.post("/api/tokens", json={"name": "days", "projects": ["days"]}).json()["token"]
    with as_holder_of(token, api.base_url) as scoped:
        assert everything(scoped, "/api/schedules") == []
        assert scoped.post("/api/schedules/nightly/run").status_code == 404
        assert scoped.post("/api/schedules", json=wish | {"name": "other"}).status_code == 403
    for change, status, cause in [
        ({"name": "nightly"}, 409, "exists"),
        ({"name": "No good"}, 422, "lower-case"),
        ({"cron": "often"}, 422, "five fields"),
        ({"cron": "61 * * * *"}, 400, "cron"),
        ({"cron": "0 0 30 2 *"}, 400, "no time"),
        ({"timeZone": "Mars/Olympus"}, 422, "Europe/Berlin"),
        ({"run": {"template": "nightli", "message": "Go."}}, 400, "nightly"),
        ({"run": {"template": "nightly", "message": " "}}, 422, "is empty"),
        ({"run": {"followUp": second, "message": "Go."}}, 400, "follow up"),
    ]:
        answer = api.post("/api/schedules", json=wish | {"name": "other"} | change)
        assert (answer.status_code, cause in answer.text) == (status, True), answer.text
    api.delete("/api/schedules/nightly").raise_for_status()
    api.delete("/api/teams/nightly").raise_for_status()
    assert everything(api, "/api/schedules") == []
