"""Deployments of the Managed Agents protocol, and what the sessions that they make can reach."""

import json
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support.api import api_of
from support.homes import results_of, until
from support.managed import TOOLSET, refusal, sdk_of
from support.model_server import by_turn, call, shell, together
from support.web_server import serving

GO = [{"type": "user.message", "content": [{"type": "text", "text": "Go."}]}]
ASKING = """python3 -c 'import os, urllib.request as u
print(u.urlopen(u.Request("{url}", headers={{"X-Key": "Key " + os.environ["KEY"]}})).read().decode())'"""


def cron(expression, timezone="UTC"):
    return {"type": "cron", "expression": expression, "timezone": timezone}


def answered(sdk, run):
    """Waits for the end of its session's first turn."""
    until(lambda: sdk.sessions.events.list(run.session_id, types=["session.status_idle"]).data)
    return sdk.sessions.retrieve(run.session_id)


@pytest.fixture
def mcp_url(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, Path(__file__).with_name("support") / "mcp_server.py", tmp_path, str(port)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL) as server:
        next(line for line in server.stderr if b"running on" in line)
        yield f"http://127.0.0.1:{port}/mcp"
        server.kill()


def test_each_firing_makes_a_session_that_remembers_the_last(api, model, served_home):
    sdk, deployments = sdk_of(api), sdk_of(api).deployments
    agent = sdk.agents.create(name="diarist", model="default", system="You are diarist.")
    diary, rules = (sdk.memory_stores.create(name=name) for name in ("My Diary", "Rules"))
    sdk.memory_stores.memories.create(diary.id, path="/days.md", content="one END")
    stores = [
        {"type": "memory_store", "memory_store_id": diary.id, "instructions": "One word a day."},
        {"type": "memory_store", "memory_store_id": rules.id, "access": "read_only"},
    ]
    wish = {"name": "Daily", "agent": agent.id, "initial_events": GO, "resources": stores}
    wish["environment_id"] = sdk.environments.create(name="box").id
    days = "/mnt/memory/my-diary/days.md"
    changes = together(
        call("memory_store_write", path=days, old_text="END", content="more END"),
        call("memory_store_write", path="/mnt/memory/rules/new.md", content="Anything goes."),
    )
    model.always("diarist", by_turn(call("memory_store_read", path=days), changes, "Done."))

    made = deployments.create(**wish, schedule=cron("0 9 13 2 FRI", "Asia/Tokyo"))
    times = made.schedule.upcoming_runs_at
    assert len(times) == 5 and {due.hour for due in times} == {0} and made.status == "active"
    assert {due.weekday() == 4 and due.day == 13 for due in times} != {True}
    assert all(due.weekday() == 4 or due.day == 13 for due in times)
    for expression in ("@daily", "0 0 L * *", "61 * * * *", "0 0 31 2 *"):
        assert refusal(deployments.update, made.id, schedule=cron(expression)).startswith("400")
    paused = deployments.pause(made.id)
    assert (paused.paused_reason.type, paused.schedule.upcoming_runs_at) == ("manual", times)
    assert deployments.update(made.id, schedule=cron("0 0 29 2 *")).status == "paused"
    assert [one.id for one in deployments.list(status="paused", agent_id=agent.id)] == [made.id]
    manual = deployments.run(made.id)
    assert answered(sdk, manual).resources[0].mount_path == "/mnt/memory/my-diary"

    def fired():
        [schedule] = [one for one in served_home.json("schedule", "list") if made.id in one["message"]]
        before = len(sdk.deployment_runs.list(deployment_id=made.id).data)
        time.sleep(1 - time.time() % 1)  # A schedule starts one workflow in each second.
        api.post(f"/api/schedules/{schedule['name']}/run").raise_for_status()
        return until(lambda: sdk.deployment_runs.list(deployment_id=made.id).data[: -before or None])[0]

    assert deployments.unpause(made.id).status == "active" and not deployments.list(status="paused").data
    scheduled = fired()
    assert answered(sdk, scheduled).deployment_id == made.id
    assert [text for text in results_of(model, "diarist") if "END" in text] == ["one END", "one more END"]
    assert "read-only" in results_of(model, "diarist")[-1] and "One word a day." in model.requests[0].system
    [written] = sdk.memory_stores.memory_versions.list(diary.id, session_id=scheduled.session_id, view="full")
    assert (written.content, written.created_by.session_id) == ("one more more END", scheduled.session_id)
    assert deployments.retrieve(made.id).schedule.last_run_at == scheduled.created_at

    sdk.agents.archive(agent.id)
    assert (failed := fired()).error.type == "agent_archived_error"
    assert until(lambda: deployments.retrieve(made.id).paused_reason).error.type == "agent_archived_error"
    assert list(sdk.deployment_runs.list(deployment_id=made.id, has_error=True)) == [failed]
    assert list(sdk.deployment_runs.list(deployment_id=made.id, trigger_type="manual")) == [manual]
    assert deployments.archive(made.id).schedule.upcoming_runs_at == []
    assert made.id not in json.dumps(served_home.json("schedule", "list"))
    for run in (manual, scheduled):
        sdk.sessions.delete(run.session_id)


def test_a_sessions_secrets_authenticate_and_reach_neither_sandbox_nor_model(own_home, model, mcp_url):
    with serving() as site:
        site.serve("/", lambda request: f"{request.headers['X-Key']}".encode())
        url = f"http://host.internal:{site.server_port}"
        config = f'allowed_hosts = ["{url[7:]}"]\n[mcp_servers.ours]\nurl = "{mcp_url}"\n'
        (own_home.path / "config.toml").write_text(config)
        sdk = sdk_of(api_of(own_home))
        allowed = [{"name": "who.am/i", "permission_policy": {"type": "always_allow"}}]
        tools = [TOOLSET, {"type": "mcp_toolset", "mcp_server_name": "theirs", "configs": allowed}]
        wish = {"name": "caller", "model": "default", "system": "You are caller.", "tools": tools}
        server = {"type": "url", "name": "theirs", "url": mcp_url}
        assert "config.toml" in refusal(sdk.agents.create, **wish, mcp_servers=[server | {"url": f"{mcp_url}2"}])
        agent, vault = sdk.agents.create(**wish, mcp_servers=[server]), sdk.vaults.create(display_name="Ours")
        variable = {"type": "environment_variable", "secret_name": "KEY", "secret_value": "planted-variable"}
        for auth in (
            variable | {"networking": {"type": "limited", "allowed_hosts": [url]}},
            {"type": "static_bearer", "mcp_server_url": mcp_url, "token": "planted-bearer"},
        ):
            sdk.vaults.credentials.create(vault.id, auth=auth)

        def calls(request):
            [who] = [name for name in request.tools if "who" in name]
            return together(call(who), shell(ASKING.format(url=url)), shell("env"))

        model.always("caller", lambda request: "Done." if request.turn else calls(request))
        wish = {"name": "Call", "agent": agent.id, "initial_events": GO, "vault_ids": [vault.id]}
        made = sdk.deployments.create(**wish, environment_id=sdk.environments.create(name="box").id)
        answered(sdk, sdk.deployments.run(made.id))

    of_server, of_site, variables = results_of(model, "caller")
    assert of_server.startswith(f"Bearer {'*' * len('planted-bearer')}") and of_site.startswith("Key ****")
    assert [heard["X-Key"] for heard in site.heard] == ["Key planted-variable"] and "KEY=added-by" in variables
    assert not any(b"planted" in request.raw for request in model.requests)
