"""Vaults, roles and agent versions."""

import base64
import json
import subprocess

import pytest

from longshift.activities.programs import POSTGRES
from support.homes import Ended, Home, node, results_of, team
from support.model_server import by_turn, call, shell, together, write

SECRET = "planted-7d1e55c0a9b3-secret"


@pytest.fixture(scope="module")
def shared_home(tmp_path_factory, docker_image, outside):
    home = Home(tmp_path_factory.mktemp("access"), **outside.environment)
    home.cli("up")
    yield home
    home.cli("down")


def get(url):
    return shell(f"python3 -c 'import urllib.request as u; print(u.urlopen(\"{url}\").read().decode())' | tee -a said")


def authenticating(request):
    given = request.headers["Authorization"] or ""
    greeting = "welcome" if given == f"Bearer {SECRET}" else "stranger"
    return f"{greeting} {given} {base64.b64encode(given[7:].encode())}".encode()


async def test_a_secret_authenticates_and_is_then_found_nowhere(home, model, outside, backend, workspace, tmp_path):
    outside.good.https.serve("/me", authenticating)
    plain = outside.good.http.serve("/me", authenticating, "text/plain")
    home.cli(
        "vault",
        "set",
        "ci",
        "api",
        "--host",
        "good.test",
        outside.good.http.url,
        "--env",
        "API_KEY",
        input=f"{SECRET}\r\n",
    )
    home.cli("role", "set", "caller", "--agent", "secretive/trusted", "--vault", "ci")
    search = "env; cat /proc/[0-9]*/{environ,cmdline}; tar -c /tmp /outputs /etc/longshift . 2> /dev/null"
    calls = (
        get("https://good.test/me"),
        call("web_fetch", url=plain),
        shell(f"({search}) > /tmp/all; cp /tmp/all all; echo $API_KEY"),
    )
    model.always("*", by_turn(together(*calls), "Done."))
    agents = [node(name, tools=["run_command", "web_fetch"]) for name in ("other", "trusted")]

    async with home.client(sandbox=backend[0]) as client:
        template = {"id": "secretive"} | team(*agents, base_image=backend[1], persistent_container=True)
        ended = await Ended.of(await client.start(template, "Go.", workspace=workspace))
        dump = subprocess.check_output([POSTGRES.binary(client.settings, "pg_dump"), client.stack.database_url])
    assert [text.split()[0] for text in results_of(model, "other")] == ["stranger", "stranger", "Exit"]
    assert [text.split()[0] for text in results_of(model, "trusted")][:2] == ["welcome", "welcome"]
    assert results_of(model, "trusted")[2].startswith("added-by-longshift")

    home.cli("replay", ended.id, "--export", tmp_path / "histories")
    shown = [home.cli(*words).stdout.encode() for words in (("events", ended.id), ("vault", "list", "--json"))]
    files = [file for file in (*home.path.rglob("*"), *tmp_path.rglob("*")) if file.is_file()]
    assert b"sealed_secret" in dump and {"temporal.db", "worker.log", "all"} <= {file.name for file in files}
    forms = SECRET.encode(), base64.b64encode(SECRET.encode())
    assert not [file for file in files if file.exists() and any(map(file.read_bytes().__contains__, forms))]
    assert not any(form in text for form in forms for text in (dump, *shown, *(r.raw for r in model.requests)))
    home.cli("delete", "--project", ended.project)


async def test_a_changed_credential_reaches_an_open_run(home, run, model, outside):
    def rotating(request):
        home.cli("vault", "set", "turning", "key", "--host", "other.test", "--header", header, input="second-secret")
        return get("https://other.test/")

    outside.reset()
    header = "Authorization: Basic me:{secret}"
    home.cli(
        "vault", "set", "turning", "key", "--host", "other.test", "--header", "X-Key: {secret}", input="first-secret"
    )
    home.cli("role", "set", "turner", "--agent", "Turning/*", "--vault", "turning")
    model.on("worker", get("https://other.test/"), rotating, "Done.")
    assert (await run({"id": "turning"} | team())).is_clean
    heard = [(headers["X-Key"], headers["Authorization"]) for headers in outside.other.https.heard]
    assert heard == [("first-secret", None), (None, f"Basic {base64.b64encode(b'me:second-secret').decode()}")]


async def test_a_role_takes_tools_from_an_agent_and_from_those_it_spawns(home, run, model, workspace):
    home.cli("role", "set", "no-shell", "--agent", "bound/lead", "--deny", "run_command,web_*")
    home.cli("role", "set", "few", "--agent", "bound/*", "--allow", "*_file", "run_command", "spawn_subagents")
    home.cli("role", "set", "elsewhere", "--agent", "*", "--project", "another", "--deny", "*")
    model.on("lead", together(shell("touch x"), call("spawn_subagents", tasks=["Try."])), "Done.")
    model.on("subagent", shell("touch x"), "Done.")
    lead = node("lead", tools=[], profiles=["coder"])
    children = {"tools": ["run_command", "read_file", "web_fetch"]}
    ended = await run(
        {"id": "bound"} | team(lead, topology="dynamic-parallel", tool_requests="grant", subagent_defaults=children)
    )
    assert set(model.of("lead")[0].tools) == {"read_file", "write_file", "edit_file", "spawn_subagents", "reply"}
    assert model.of("subagent")[0].tools == ["read_file", "reply"] and not (workspace / "x").exists()
    assert ended.events("subagent.started")[0].agent.binding.roles == ["few", "no-shell"]


async def test_each_change_of_an_agent_is_a_new_version_and_a_role_can_hold_to_one(home, run, model):
    async def pinned(prompt):
        ended = await run({"id": "versions"} | team(node(system_prompt=f"You are worker. {prompt}")))
        agent = ended.events("subagent.started")[0].agent
        return agent.version, agent.binding.roles

    model.always("worker", by_turn(write("a"), "Done."))
    home.cli("role", "set", "reviewed", "--agent", "versions/worker@1")
    first = "versions/worker@1", ["reviewed"]
    assert [await pinned(prompt) for prompt in ("One.", "Two.", "One.")] == [first, ("versions/worker@2", []), first]
    assert json.loads(home.cli("agent", "show", first[0]).stdout)["definition"]["system_prompt"].endswith("One.")
    assert "versions/worker@2" in home.cli("agent", "list").stdout


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["vault", "set", "v", "n", "--host", "https://a.test/path"], "is not a host"),
        (["vault", "set", "v", "n", "--host", "a.test", "--header", "X-Key"], "needs {secret}"),
        (["vault", "remove", "v", "none"], "no credential"),
        (["role", "set", "r", "--agent", "a/b", "--deny", "run_comand"], "Did you mean 'run_command'"),
        (["role", "set", "r", "--agent", "builder"], "would match nobody"),
        (["role", "set", "r", "--agent", "*", "--vault", "none"], "No vault"),
    ],
)
def test_mistakes_are_named(home, words, cause):
    done = home.cli(*words, status=2, input=SECRET)
    assert cause in done.stderr and SECRET not in done.stderr
