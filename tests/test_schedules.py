"""Runs that start by the clock."""

import time
from datetime import datetime
from zoneinfo import ZoneInfo

from hypothesis import given
from hypothesis import strategies as st

from longshift.ontology.schedules import firing_of
from support.api import as_holder_of, everything, finished, question_of
from support.homes import node, team, until
from support.model_server import call

RARELY = {"cron": "30 9 1 JAN MON", "timeZone": "Asia/Tokyo"}


@given(st.from_regex(r"sched-[a-z0-9-]{1,9}-[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:]{8}Z", fullmatch=True) | st.text())
def test_any_id_is_a_firing_or_not(run_id):
    if firing := firing_of(run_id):
        assert run_id.startswith(f"sched-{firing[0]}-") and firing[1].tzinfo


def test_a_saved_team_is_read_for_each_run_and_overlap_is_kept_to(api, served_home, model):
    model.on("first", call("ask_operator", question="Well?"))
    model.on("second", "Done.")
    asker = team(node("first", tools=["ask_operator"])) | {"id": "nightly"}
    api.put("/api/teams/nightly", json={"template": asker}).raise_for_status()
    wish = {"name": "nightly", **RARELY, "run": {"template": "nightly", "message": "Go.", "project": "nights"}}

    made = api.post("/api/schedules", json=wish).raise_for_status().json()

    assert (
        f"{datetime.fromisoformat(made['nextTimes'][0]).astimezone(ZoneInfo('Asia/Tokyo')):%a %m-%d %H:%M}"
        == "Mon 01-01 09:30"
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
    time.sleep(1 - time.time() % 1)  # A run's id has whole seconds.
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
        ({"cron": "0 7 * * FRI-SUN"}, 422, "Write 5-7"),
        ({"cron": "61 * * * *"}, 400, "cron"),
        ({"cron": "0 0 30 2 *"}, 400, "no time"),
        ({"timeZone": "Mars/Olympus"}, 422, "Europe/Berlin"),
        ({"run": {"template": "nightli", "message": "Go."}}, 400, "nightly"),
        ({"run": {"template": "nightly", "message": " "}}, 422, "is empty"),
        ({"run": {"followUp": second, "message": "Go."}}, 400, "follow up"),
    ]:
        answer = api.post("/api/schedules", json=wish | {"name": "other"} | change)
        assert (answer.status_code, cause in answer.text) == (status, True), answer.text
    deleted = served_home.json("delete", "--project", "nights")
    assert deleted["schedules"] == ["nightly"] and "longshift schedule remove nightly" in deleted["notes"][0]
    assert api.get("/api/schedules/nightly").json()["note"] == "Paused, because its project was deleted."
    api.delete("/api/schedules/nightly").raise_for_status()
    api.delete("/api/teams/nightly").raise_for_status()
    assert everything(api, "/api/schedules") == []
