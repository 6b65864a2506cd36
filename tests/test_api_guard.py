"""Who may call the HTTP API, and what it does with input of any kind."""

import re
import signal
import subprocess
import sys

import httpx2
import pytest

from longshift.starter.stack.daemons import free_port
from support.api import api_of, as_holder_of, everything, finished, question_of, started
from support.homes import node, team, until
from support.model_server import call

TALKER = team(node(tools=[]))


def holder(api, **wish):
    return as_holder_of(api.post("/api/tokens", json=wish).json()["token"], api.base_url)


def routes(api, **known):
    for path, methods in api.get("/openapi.json").json()["paths"].items():
        for method, operation in methods.items():
            yield method.upper(), re.sub(r"{(\w+)}", lambda name: str(known.get(name[1], 1)), path), operation


def test_all_but_health_needs_a_token(api):
    for method, path, _ in [*routes(api), ("GET", "/openapi.json", {}), ("GET", "/nothing", {})]:
        for secret in ("", "Bearer wrong", "Bearer é".encode()):
            status = api.request(method, path, headers={"Authorization": secret}).status_code
            assert status == (200 if path == "/healthz" else 401), path


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "rebound.example"}, 403),
        ({"Host": "127.0.0.1.rebound.example:80"}, 403),
        ({"Host": "LOCALHOST:1", "Origin": "http://LOCALHOST:1"}, 200),
        ({"Origin": "https://elsewhere.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_other_sites_are_refused_even_with_a_token(api, headers, status):
    assert api.get("/api/me", headers=headers).status_code == status


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b" " * (4 * 2**20 + 1), 413, "over"),
        ([b" " * 2**20] * 5, 413, "over"),
        (b"[" * 100_000, 400, "not JSON"),
        (b'{"message": "\\ud800"}', 400, "not JSON"),
        (b'{"message": NaN}', 400, "not JSON"),
        ('{"message": "é"}'.encode("latin-1"), 400, "not JSON"),
        (b'\xef\xbb\xbf{"template": "solo",\r\n "mesage": "Go."}', 422, "mesage: unknown key"),
    ],
    ids=range(7),
)
def test_a_bad_body_is_refused_with_its_cause(api, body, status, cause):
    answer = api.post("/api/orchestrator/run", content=iter(body) if isinstance(body, list) else body)
    assert answer.status_code == status and cause in answer.json()["detail"]


def test_a_read_only_token_changes_nothing(api):
    with holder(api, name="reader", readOnly=True) as reader:
        for method, path, operation in routes(api):
            if method != "GET" and not operation.get("x-read-only") and path != "/api/sign-in":
                assert reader.request(method, path).status_code == 403, path
        assert reader.get("/api/runs").status_code == 200
        assert reader.post("/api/teams/check", json={"template": TALKER}).json()["problems"] == []
        api.delete("/api/tokens/reader")
        assert reader.get("/api/runs").status_code == 401


def test_a_scoped_token_sees_and_touches_only_its_projects(api, model, workspace):
    model.on("worker", call("ask_operator", question="Secret?"))
    model.on("mine", "Done.")
    theirs = started(api, team(node(tools=["ask_operator"])), project="theirs")
    question, [project] = question_of(api, theirs), everything(api, "/api/projects", name="theirs")
    known = {"run_id": theirs["id"], "question_id": question["id"], "project_id": project["id"]}

    with holder(api, name="scoped", projects=["mine"]) as scoped:
        own = finished(scoped, started(scoped, team(node("mine", tools=[])), project="mine"))
        for method, path, _ in routes(api, **known):
            if re.search(rf"/(runs|jobs)/{theirs['id']}|/questions/\w|/projects/\d", path):
                assert scoped.request(method, path).status_code == 404, path
            elif method != "GET" and re.match(r"/api/(tokens|roles|prompts|settings|webhooks|teams/\d)", path):
                assert scoped.request(method, path).status_code == 403, path
        for path in ("/api/runs", "/api/v1/jobs"):
            assert [run["id"] for run in everything(scoped, path)] == [own["id"]]
        assert [one["name"] for one in everything(scoped, "/api/projects")] == ["mine"]
        assert [one["group"] for one in everything(scoped, "/api/usage", by="project")] == ["mine"]
        assert everything(scoped, "/api/questions") == everything(scoped, "/api/projects", name="theirs") == []
        for more, status in [
            ({"template": TALKER}, 403),
            ({"template": TALKER, "project": "theirs"}, 403),
            ({"template": TALKER, "project": "mine", "workspace": str(workspace)}, 403),
            ({"followUp": theirs["id"], "project": "mine"}, 404),
            ({"fork": {"run": theirs["id"], "afterStep": 1}, "project": "mine"}, 404),
        ]:
            assert scoped.post("/api/orchestrator/run", json={"message": "Go."} | more).status_code == status
    api.post(f"/api/runs/{theirs['id']}/cancel")


def test_the_link_from_open_signs_in_once(api, served_home):
    url, _, code = served_home.cli("open", "--print").stdout.strip().partition("/#code=")

    with as_holder_of(code, url) as link:
        assert link.get("/api/me").status_code == 401
        token = link.post("/api/sign-in").json()["token"]
        assert link.post("/api/sign-in").status_code == 401
    with as_holder_of(token, url) as browser:
        name = browser.get("/api/me").json()["name"]
        assert name in [one["name"] for one in served_home.json("token", "list")]
        browser.delete("/api/sign-in")
        assert browser.get("/api/me").status_code == 401


def test_tokens_from_the_command_line(api, served_home):
    made = served_home.json("token", "create", "ci", "--read-only", "--project", "a,b", "--days", "1")

    with as_holder_of(made["token"], api.base_url) as ci:
        me = ci.get("/api/me").json()
        assert (me["readOnly"], me["projects"], bool(me["expiresAt"])) == (True, ["a", "b"], True)
        served_home.cli("token", "create", "ci", status=2)
        served_home.cli("token", "revoke", "ci")
        assert ci.get("/api/me").status_code == 401


def test_the_api_comes_back_at_its_address_and_reports_an_outage(own_home):
    def health(url):
        try:
            return httpx2.get(f"{url}/healthz", trust_env=False, timeout=30).status_code
        except httpx2.TransportError:
            return None

    with api_of(own_home) as api:
        url = str(api.base_url)
        assert health(url) == 200
        own_home.kill("postgres")
        until(lambda: health(url) == 503)
        assert api.get("/api/runs").status_code == 503
        own_home.cli("up")
        until(lambda: api.get("/api/runs").status_code == 200)
        own_home.cli("down")
        assert health(url) is None and own_home.json("status")["apiUrl"] is None
        own_home.cli("up")
        assert api.get("/api/runs").status_code == 200

    own_home.environment |= {"LONGSHIFT_API_TOKEN": "a-token-of-my-own", "LONGSHIFT_PUBLIC_URL": "https://ls.example"}
    server = own_home.spawn("serve", "--port", port := free_port())
    try:
        until(lambda: health(f"http://127.0.0.1:{port}") == 200)
        with as_holder_of("a-token-of-my-own", f"http://127.0.0.1:{port}") as api:
            assert api.get("/api/me", headers={"Host": "ls.example", "Origin": "https://ls.example"}).is_success
    finally:
        server.send_signal(signal.SIGINT)
    assert "Traceback" not in server.communicate(timeout=30)[1]


def test_schemathesis_finds_no_server_error(own_home, model, tmp_path):
    model.always("*", "Done.")
    with api_of(own_home) as api:
        run = finished(api, started(api, TALKER, project="kept"))
        (tmp_path / "schemathesis.toml").write_text(f'[parameters]\n"path.run_id" = "{run["id"]}"\n')
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{api.base_url}/openapi.json", "--seed", "1"]
        command += ["--header", f"Authorization: {api.headers['Authorization']}", "--checks", "not_a_server_error"]
        command += ["--phases", "fuzzing", "--max-examples", "3", "--generation-database", "none"]
        command += ["--exclude-operation-id", "delete_run", "--exclude-operation-id", "delete_project"]
        # These would send to whatever address is made up.
        command += ["--exclude-path-regex", "^/api/webhooks|^/v1/"]
        found = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert found.returncode == 0, found.stdout + found.stderr
