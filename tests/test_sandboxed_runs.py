"""Runs and their sandboxes."""

import docker
import pytest

from support.homes import node, team
from support.model_server import shell, write


@pytest.mark.parametrize("backend", ["bubblewrap", "docker"])
def test_what_init_made_can_be_used_and_deleted(own_home, model, template_file, backend, request):
    image = {"base_image": request.getfixturevalue("docker_image")} if backend == "docker" else {}
    home = own_home.using(model, LONGSHIFT_SANDBOX="" if backend == "docker" else backend)
    template = team(node(owes=["out/a.txt"]), container_init_commands=["mkdir out", "id -u > out/who"], **image)
    model.on("worker", write("out/a.txt", "one\n"), shell("echo two >> out/a.txt; cat out/*; chmod 500 out"), "Done.")

    run = home.json("run", template_file(template), "Go.", "--project", "demo")

    assert run["sandbox"] == backend and model.requests[2].results == ["one\ntwo\n0\nExit status 0."]
    home.cli("delete", "--project", "demo")
    assert not list((home.path / "workspaces").iterdir()) and not list((home.path / "runs").iterdir())
    if backend == "docker":
        containers = docker.from_env().containers.list(all=True, filters={"label": "longshift.sandbox"})
        assert not [c for c in containers if str(home.path) in str(c.attrs["Mounts"])]


async def test_a_failing_init_command_ends_the_run_before_any_agent(run, model, workspace):
    ended = await run(team(container_init_commands=["true", "echo no such package; exit 4", "touch never"]))
    assert ended.status == "Failed" and not ended.steps and not (workspace / "never").exists()
    assert all(part in ended.error for part in ("echo no such package; exit 4", "status 4", ":\nno such package"))


@pytest.mark.parametrize("need", [{"base_image": "node:22"}, {"default_resources": {"memory_limit": "1g"}}])
async def test_a_team_that_needs_docker_fails_on_bubblewrap_before_any_model_call(run, model, need):
    ended = await run(team(**need))
    assert ended.status == "Failed" and next(iter(need)) in ended.error and not model.requests


def test_a_sandbox_that_cannot_start_fails_the_run_with_the_cause(own_home, model, template_file, tmp_path):
    home = own_home.using(model, LONGSHIFT_SANDBOX="docker", DOCKER_HOST=f"unix://{tmp_path}/none")
    run = home.json("run", template_file(team()), "Go.", status=1)
    assert "no engine answers" in run["error"] and not model.requests
    assert "DOCKER_HOST" in home.cli("doctor", status=1).stdout


async def test_bubblewrap_says_that_it_has_no_network(run, model):
    model.on("worker", "Done.")
    [started] = (await run(team())).events("sandbox.started")
    assert not started.network and "no network" in started.description and "no network" in model.requests[0].task
