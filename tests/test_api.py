"""Runs through the HTTP API."""

import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.api import everything, finished, question_of, started
from support.homes import led_team, node, team, until
from support.model_server import call, plan, shell, write

ASKER = team(node(tools=["ask_operator", "write_file"], owes=["a.txt"]))


@pytest.mark.parametrize("path", ["/api/orchestrator/run", "/api/projects/run-from-template", "/api/v1/jobs"])
def test_each_way_to_start_returns_the_run_and_records_who_started_it(api, model, path):
    model.on("worker", write("a.txt"), "Done.")

    answer = api.post(path, json={"template": team(node(owes=["a.txt"])), "message": "Go.", "sourceAgent": "cron"})

    run = finished(api, answer.json())
    assert (run["status"], run["result"], run["sourceAgent"]) == ("Completed", "Done.", "cron")
    assert api.get(f"/api/v1/jobs/{run['id']}").json()["usage"] == run["usage"]


def test_concurrent_repeats_of_a_key_start_one_run(api, model):
    model.on("worker", "Done.")
    marker = secrets.token_hex(4)
    body, key = {"template": team(node(tools=[])), "message": marker}, {"Idempotency-Key": marker}
    assert api.post("/api/orchestrator/run", json=body | {"template": "nope"}, headers=key).status_code == 400

    with ThreadPoolExecutor(20) as pool:
        answers = list(pool.map(lambda _: api.post("/api/orchestrator/run", json=body, headers=key), range(20)))

    [run_id] = {answer.json()["id"] for answer in answers}
    assert finished(api, answers[0].json())["sourceAgent"] == "api"
    assert [run["id"] for run in everything(api, "/api/runs", q=marker)] == [run_id] and len(model.of("worker")) == 1
    assert api.post("/api/orchestrator/run", json=body | {"message": "Other."}, headers=key).status_code == 409
    assert api.delete(f"/api/runs/{run_id}").status_code == 204
    assert "deleted" in api.post("/api/orchestrator/run", json=body, headers=key).json()["detail"]


def test_a_run_is_steered_paused_and_answered(api, model):
    model.on("worker", call("ask_operator", question="Which?"), write("a.txt"), "Done.")
    run = started(api, ASKER)
    question, here = question_of(api, run), f"/api/runs/{run['id']}"
    answer = f"/api/questions/{question['id']}/answer"

    assert (question["text"], question["runTitle"]) == ("Which?", "Go.")
    assert api.post(f"{here}/steer", json={"text": "Be brief."}).json() == {"logged": True}
    assert api.post(f"{here}/steer", json={"text": "Hi", "agentId": "nobody"}).status_code == 400
    assert api.post(f"{here}/pause").json()["status"] == "Paused"
    assert [api.post(answer, json={"text": text}).status_code for text in ("Red.", "Red.", "Blue.")] == [200, 200, 409]
    assert api.post(f"{here}/resume").json()["status"] != "Paused"

    assert finished(api, run)["status"] == "Completed"
    assert api.post(f"{here}/steer", json={"text": "Late."}).status_code == 409
    assert [e["by"] for e in everything(api, f"{here}/events", type="question.answered")] == ["owner"]
    said = [(m["role"], m["content"]) for m in everything(api, f"{here}/conversation")]
    assert [text for role, text in said if role == "user"] == ["Go.", "Be brief.", "Red."]
    assert said[-1] == ("agent", "Done.")


def test_a_waiting_run_is_cancelled(api, model):
    model.on("worker", call("ask_operator", question="Which?"))
    question_of(api, run := started(api, ASKER))

    assert api.delete(f"/api/runs/{run['id']}").status_code == 409
    assert "Did you mean 'status'?" in api.get("/api/runs?stauts=Waiting").json()["detail"]
    assert api.post(f"/api/runs/{run['id']}/cancel").json()["status"] == "Cancelled"
    assert not everything(api, "/api/questions", run=run["id"])


def test_all_that_a_run_left_is_read_in_pages_and_forked(api, model):
    model.on("lead", plan(("maker", "Write a.txt"), ("mender", "Change it", {"depends_on": [1]})), "Summed up.")
    model.on("maker", write("a.txt", "one\n"), "Made.")
    model.on("mender", shell("echo two > a.txt; printf '\\0'"), "Mended.")
    run = finished(api, started(api, led_team(node("maker"), node("mender"))))
    here = f"/api/runs/{run['id']}"

    events = everything(api, f"{here}/events", limit=7)
    assert [event["seq"] for event in events] == list(range(1, run["lastSeq"] + 1))
    assert everything(api, f"{here}/events", limit=7, order="desc") == events[::-1]
    assert everything(api, f"{here}/steps", limit=1) == run["steps"] and api.get(f"{here}/plan").json() == run["plan"]
    tools = [entry["toolName"] for entry in everything(api, f"{here}/audit", limit=1)]
    assert tools[:3] == ["create_plan", "write_file", "run_command"]
    assert [entry["exitCode"] for entry in everything(api, f"{here}/commands")] == [0]
    by_agent = everything(api, f"{here}/usage")
    assert [entry["agentId"] for entry in by_agent] == ["lead", "maker", "mender"]
    assert sum(entry["inputTokens"] for entry in by_agent) == run["usage"]["inputTokens"] > 0
    by_project = {entry["group"]: entry for entry in everything(api, "/api/usage", by="project")}
    assert by_project[run["project"]]["requests"] == run["usage"]["requests"]
    assert everything(api, f"{here}/files") == [{"path": "a.txt", "size": 4, "change": "added"}]
    assert [version["agentId"] for version in everything(api, f"{here}/artifacts", limit=1)] == ["maker", "mender"]
    assert "-one\n+two" in api.get(f"{here}/diff", params={"step": 2}).json()["diff"]

    fork = finished(api, api.post(f"{here}/fork", json={"afterStep": 1}).json())
    assert fork["lineage"]["run"] == run["id"] and fork["status"] == "Completed"
    assert api.post(f"{here}/fork", json={"afterStep": 9}).status_code == 400
    assert [r["id"] for r in everything(api, "/api/runs", limit=1)][:2] == [fork["id"], run["id"]]


def test_files_are_served_only_where_they_cannot_run(api, model):
    page = "<script>alert(1)</script>"
    model.on("worker", write("site/index.html", page), shell("ln -s /etc/passwd link"), "Done.")
    here = f"/api/runs/{finished(api, started(api, team()))['id']}"

    download = api.get(f"{here}/files/content", params={"path": "site/index.html"})
    assert (download.text, download.headers["content-type"]) == (page, "application/octet-stream")
    assert download.headers["content-disposition"].startswith("attachment")
    for path in ("link", "../../api.token", "site"):
        assert api.get(f"{here}/files/content", params={"path": path}).status_code == 404

    prefix, anyone = api.get(f"{here}/preview").json()["url"], {"Authorization": "", "Origin": "null"}
    shown = api.get(f"{prefix}site/", headers=anyone)
    policy = shown.headers["content-security-policy"]
    assert shown.text == page and policy.startswith("sandbox ") and "allow-same-origin" not in policy
    assert api.get(f"{prefix[:-9]}AAAAAAAA/site/", headers=anyone).status_code == 404

    guest = api.post("/api/tokens", json={"name": "previewer", "readOnly": True}).json()["token"]
    prefix = api.get(f"{here}/preview", headers={"Authorization": f"Bearer {guest}"}).json()["url"]
    assert api.get(f"{prefix}site/", headers=anyone).text == page
    api.delete("/api/tokens/previewer")
    assert api.get(f"{prefix}site/", headers=anyone).status_code == 404


def test_a_caller_cannot_name_a_file_or_an_unregistered_folder_of_the_server(api, template_file, tmp_path):
    for body, cause in [
        ({"template": str(template_file(team()))}, "No template"),
        ({"template": team(), "host": "nope"}, "no worker has ever run"),
        ({"template": team(), "workspace": str(tmp_path / "private")}, "may not use"),
    ]:
        answer = api.post("/api/orchestrator/run", json=body | {"message": "Go."})
        assert answer.status_code == 400 and cause in answer.json()["detail"]
    assert not (tmp_path / "private").exists()


def test_a_project_runs_its_team_and_has_a_conversation_and_a_finishing_pass(api, model):
    model.on("worker", write("page.html"), "Built.")
    model.on("finishing", write("finishing/brief.md", "Green?"), "Briefed.")
    model.on("finisher", write("page.html", "green"), "Applied.")
    api.put("/api/teams/pages", json={"template": team(node(tools=["write_file"]))}).raise_for_status()
    project = api.post("/api/projects", json={"name": "shop", "team": "pages"}).json()
    here = f"/api/projects/{project['id']}"
    assert project["workspace"] is None and api.post("/api/projects", json={"name": "shop"}).status_code == 409
    assert api.patch(here, json={"description": "Ours."}).json() == project | {"description": "Ours."}
    assert api.delete("/api/teams/pages").status_code == 409

    run = finished(api, api.post("/api/orchestrator/run", json={"project": "shop", "message": "Build."}).json())
    assert (run["template"], run["workspace"]) == ("pages", api.get(here).json()["workspace"])
    finished(api, api.post(f"/api/runs/{run['id']}/follow-up", json={"message": "More."}).json())
    said = [(one["request"], one["result"]) for one in everything(api, f"{here}/conversation")]
    assert said == [("More.", "Built."), ("Build.", "Built.")]

    assert api.get(f"{here}/finishing").status_code == 404
    assert api.post(f"{here}/finishing").json()["status"] == "Phase1"
    [brief] = until(lambda: [q for q in everything(api, "/api/questions") if q["project"] == "shop"])
    assert brief["runTitle"] == "Review: More."
    api.post(f"/api/questions/{brief['id']}/answer", json={"text": "Yes, change page.html."}).raise_for_status()
    until(lambda: api.get(f"{here}/finishing").json()["status"] == "Done")
    assert project["id"] in [one["projectId"] for one in everything(api, "/api/finishing-passes")]

    assert api.delete(here).status_code == 204 and api.get(f"/api/runs/{run['id']}").status_code == 404
    never_run = api.post("/api/projects", json={"name": "shop"}).json()
    assert api.delete(f"/api/projects/{never_run['id']}").status_code == 204
    assert not everything(api, "/api/projects", name="shop")
