"""Runs and their sandboxes, on both backends."""

import asyncio
import json
import shutil
from urllib.request import urlopen

import docker
import pytest

from longshift.activities.sandbox import processes
from longshift.activities.sandbox.docker_engine import FOLDER_LABEL, name_of
from longshift.ontology.errors import BadInput
from support.homes import Ended, Home, eventually, node, results_of, team, until
from support.model_server import by_turn, call, shell, together, write

ASKING = node(tools=["run_command", "ask_operator"])
ASK = call("ask_operator", question="Go on?")


@pytest.fixture(scope="module")
def mounts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mounts")
    for name in ("readable", "writable", "forbidden"):
        (folder / name).mkdir()
        (folder / name / "a.txt").write_text(name)
    return folder


@pytest.fixture(scope="module")
def shared_home(tmp_path_factory, docker_image, outside, mounts):
    allowed = {
        "LONGSHIFT_ALLOWED_MOUNTS": json.dumps([str(mounts / "readable")]),
        "LONGSHIFT_ALLOWED_WRITABLE_MOUNTS": json.dumps([str(mounts / "writable")]),
    }
    home = Home(tmp_path_factory.mktemp("sandboxes"), **allowed, **outside.environment)
    home.cli("up")
    yield home
    home.cli("down")


@pytest.fixture
def home(shared_home, model, request):
    name = request.getfixturevalue("backend")[0] if "backend" in request.fixturenames else "bubblewrap"
    return shared_home.using(model, LONGSHIFT_SANDBOX=name)


@pytest.fixture
def crew(backend):
    return lambda *nodes, **more: team(*nodes, base_image=backend[1], **more)


def leftovers(home):
    labels = [c.labels[FOLDER_LABEL] for c in docker.from_env().containers.list(all=True, ignore_removed=True)]
    return [*(home.path / "sandboxes").iterdir(), *(label for label in labels if label.startswith(str(home.path)))]


async def asked(client, handle):
    while not (questions := [q for q in await client.questions() if q.run_id == handle.id]):
        assert not (await handle.get()).status.is_final
        await asyncio.sleep(0.05)
    return questions[0].id


def test_what_init_made_can_be_used_and_deleted(home, model, template_file, crew, backend):
    template = crew(node(owes=["out/a.txt"]), container_init_commands=["mkdir out", "id -u > out/who"])
    model.on("worker", write("out/a.txt", "one\n"), shell("echo two >> out/a.txt; cat out/*; chmod 500 out"), "Done.")
    run = home.json("run", template_file(template), "Go.", "--project", "demo")
    assert run["sandbox"] == backend[0] and model.requests[2].results == ["one\ntwo\n0\nExit status 0."]
    home.cli("delete", "--project", "demo")
    assert not (home.path / "workspaces" / "demo").exists() and not leftovers(home)


async def test_a_failing_init_command_ends_the_run_before_any_agent(run, model, workspace):
    ended = await run(team(container_init_commands=["true", "echo no such package; exit 4", "touch never"]))
    assert ended.status == "Failed" and not ended.steps and not (workspace / "never").exists()
    assert all(part in ended.error for part in ("echo no such package; exit 4", "status 4", ":\nno such package"))


@pytest.mark.parametrize("need", [{"base_image": "node:22"}, {"default_resources": {"cpu_limit": "1"}}])
async def test_a_team_that_needs_docker_fails_on_bubblewrap_before_any_model_call(run, model, need):
    ended = await run(team(**need))
    assert ended.status == "Failed" and next(iter(need)) in ended.error and not model.requests


def test_a_sandbox_that_cannot_start_fails_the_run_with_the_cause(own_home, model, template_file, tmp_path):
    home = own_home.using(model, LONGSHIFT_SANDBOX="docker", DOCKER_HOST=f"unix://{tmp_path}/none")
    run = home.json("run", template_file(team()), "Go.", status=1)
    assert "no engine answers" in run["error"] and not model.requests
    assert "DOCKER_HOST" in home.cli("doctor", status=1).stdout


def test_where_no_relay_can_start_only_a_team_that_needs_the_network_fails(own_home, model, template_file, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import shutil; shutil.which = lambda name, path=None: None if path else name"
    )
    home = own_home.using(model, PYTHONPATH=str(tmp_path))
    model.on("worker", shell("echo works"), "Done.")
    assert "no network (it needs `unshare`" in home.cli("run", template_file(team()), "Go.").stderr
    assert "Commands have no network" in model.requests[0].task and results_of(model) == ["works\nExit status 0."]
    assert "needs a network" in home.json("run", template_file(team(container_ports=[80])), "Go.", status=1)["error"]


async def test_a_sandbox_removed_while_its_run_waits_is_made_and_set_up_again(
    client, home, model, crew, backend, workspace
):
    template = crew(ASKING, container_init_commands=["mkdir once", "echo tool > /tmp/tool; chmod a+r /tmp/tool"])
    model.on(
        "worker",
        shell("echo kept > kept; touch /tmp/own"),
        ASK,
        shell("cat kept /tmp/tool; ls /tmp/own"),
        shell("true"),
        "Done.",
    )
    handle = await client.start(template, "Go.", workspace=workspace)
    question, [folder] = await asked(client, handle), (home.path / "sandboxes").iterdir()
    docker.from_env().api.remove_container(name_of(folder), force=True) if backend[0] == "docker" else shutil.rmtree(
        folder
    )
    await client.answer(question, "Yes.")
    ended = await Ended.of(handle)
    assert ended.is_clean and [ran.exit_code for ran in ended.events("sandbox.init_command")] == [0, 0, 1, 0]
    assert ended.results[2].startswith("kept\ntool\nls: ") and ended.results[3] == "Exit status 0."
    assert "made anew" in ended.results[2] and "`mkdir once` failed this time" in ended.results[2]
    assert not leftovers(home)


async def test_hogs_end_as_named_tool_errors_while_another_run_goes_on(client, model, crew):
    hogs = {
        "memory_limit": "python3 -c 'import time; hog = [b\"x\" * 10**7 for _ in range(60)]; time.sleep(30)'",
        "process_limit": "storm() { [ $1 -gt 0 ] && { storm $(($1 - 1)) & storm $(($1 - 1)) & }; sleep 30; }; storm 8",
        "disk_quota": "head -c 900000000 /dev/zero > filler",
    }
    limits = {"memory_limit": "200m", "process_limit": 100, "disk_quota": "30m"}
    model.on("hog", *map(shell, hogs.values()), shell("rm filler"), "Done.")
    model.always("neighbour", lambda r: shell(f"sleep 0.2; echo {r.turn}") if len(model.of("hog")) < 5 else "Done.")
    other = await client.start(crew(node("neighbour", max_turns=1000)), "Go.")
    ended = await Ended.of(await client.start(crew(node("hog"), default_resources=limits), "Go."))
    assert ended.is_clean and ended.errors == [True, True, True, False]
    assert all(f"reached its {name} of {limits[name]}" in text for name, text in zip(hogs, ended.results, strict=False))
    assert list(dict.fromkeys(event.limit for event in ended.events("sandbox.limit_reached"))) == list(hogs)
    assert (beside := await Ended.of(other)).is_clean and beside.errors and not any(beside.errors)


async def test_setup_only_has_the_network_for_init_alone(run, model, crew, outside):
    outside.reset()
    reach = f"(: < /dev/tcp/good.test/80 && : < /dev/tcp/{outside.good.address}/80) 2> /dev/null"
    left_behind = f"(until [ -e go ]; do sleep 0.05; done; {reach}; echo $? > later) > /dev/null &"
    by_address = shell(f": < /dev/tcp/{outside.good.address}/80")
    fetch = call("web_fetch", url=f"http://{outside.good.address}/")
    model.on(
        "worker",
        shell(f"touch go; until [ -s later ]; do sleep 0.05; done; cat later; {reach}"),
        by_address,
        fetch,
        "Done.",
    )
    agent = node(tools=["run_command", "web_fetch"])
    ended = await run(crew(agent, network_policy="SetupOnly", container_init_commands=[reach, left_behind]))
    assert ended.is_clean and all(ended.errors) and ended.results[0].startswith("1\n") and not outside.good.visits
    assert "good.test was refused: the network_policy" in ended.results[0] and "no network" in model.requests[0].task
    refusals = [(event.sandbox, event.host) for event in ended.events("network.refused")]
    assert refusals == [("@team", "good.test"), ("@team", outside.good.address), (None, outside.good.address)]


async def test_an_agents_own_network_narrows_the_teams_for_commands_and_web_tools(run, model, outside):
    outside.reset()
    away = outside.good.http.serve("/away", "", status=302, Location="http://elsewhere.test/")
    tools, address = ["run_command", "web_fetch", "web_search"], outside.good.address
    own = {"network": {"allowedHosts": ["other.test", "lan.test"]}}
    reaching = [shell(f": < /dev/tcp/{host}/80") for host in (address, "other.test", "lan.test")]
    calls = together(
        *reaching, *(call("web_fetch", url=url) for url in (f"http://{address}/", away)), call("web_search", query="q")
    )
    model.always("*", by_turn(calls, "Done."))
    agents = node("wide", tools=tools), node("narrow", tools=tools, container_settings=own)
    ended = await run(team(*agents, network_policy="AllowlistOnly", allowed_domains=[address, "Other.Test"]))
    refusals = [["was refused" in text for text in results_of(model, agent)] for agent in ("wide", "narrow")]
    assert refusals == [[False, False, True, False, True, True], [True, False, True, True, True, True]]
    assert ended.is_clean and "reaches only" in model.requests[0].task


def test_a_download_outlives_its_worker(home, model, template_file, outside, workspace):
    def slowly(request):
        home.kill("worker")
        return b"whole"

    url = outside.good.http.serve("/slow", slowly)
    model.on(
        "worker",
        shell(f"python3 -c 'import urllib.request as u; print(u.urlopen(\"{url}\").read())' | tee got"),
        "Done.",
    )
    run = home.json("run", template_file(team()), "Go.", "--workspace", workspace, "--detach")
    until(lambda: (workspace / "got").exists() and (workspace / "got").read_text())
    home.cli("up")
    home.cli("wait", run["id"])
    assert results_of(model) == ["b'whole'\nExit status 0."]


async def test_runs_side_by_side_publish_their_own_ports_and_operators_can_run_commands(client, home, model, crew):
    serve = "(python3 -m http.server 8000 & until (: < /dev/tcp/localhost/8000); do sleep 0.1; done) &> /dev/null"
    model.always("worker", by_turn(shell(serve), ASK, "Done."))
    template = crew(ASKING, exposed_ports={"8000/tcp": "site"}, container_ports=[9000], network_policy="Isolated")
    handles = [await client.start(template, "Go.") for _ in range(2)]
    for handle in handles:
        question = await asked(client, handle)
        assert home.cli("exec", handle.id, f"echo {handle.id} > index.html; echo hi; exit 3", status=3).stdout == "hi\n"
        ports = {
            item.event.label: item.event.host_port async for item in handle.events() if "port_pub" in item.event.type
        }
        assert urlopen(f"http://127.0.0.1:{ports['site']}/").read().decode().strip() == handle.id and len(ports) == 2
        await client.answer(question, "Yes.")
        await handle.wait()

    assert json.loads(home.cli("exec", handle.id, "--json", "--", "cat", "index.html").stdout) == {
        "exitCode": 0,
        "output": handle.id,
    }
    logged = [(entry["agentName"], entry["exitCode"], entry["stdOut"]) for entry in home.json("commands", handle.id)]
    assert logged == [("worker", 0, "Exit status 0."), (None, 3, "hi"), (None, 0, handle.id)] and not leftovers(home)


async def test_a_persistent_sandbox_is_set_up_once_and_its_snapshots_restore(client, home, model, crew, backend):
    async def runs(command, **changes):
        model.always("worker", by_turn(shell(command), "Done."))
        template = crew(**{"persistent_container": True, "container_init_commands": ["echo x >> inits"]} | changes)
        ended = await Ended.of(await client.start(template, "Go.", project=f"kept-{backend[0]}"))
        return ended.handle, ended.results[0].split()[:-3]

    first, _ = await runs("echo one > /tmp/note; sleep 60 &")
    [folder] = (home.path / "sandboxes").iterdir()
    assert not processes.all_inits(folder) and not processes.warden_of(folder)
    snapshot = home.json("snapshot", "create", first.id, "--name", "first")["id"]
    assert (await runs("cat /tmp/note inits; echo two > /tmp/note"))[1] == ["one", "x"]
    assert (await first.exec("cat /tmp/note")).output == "two"

    home.cli("snapshot", "delete", snapshot)
    assert not home.json("snapshot", "list") and home.json("snapshot", "list", "--deleted")[0]["deletedAt"]
    assert home.json("snapshot", "restore", snapshot)["deletedAt"] is None
    assert (await runs("cat /tmp/note inits"))[1] == ["one", "x"]

    home.cli("snapshot", "delete", snapshot, "--purge")
    assert (await runs("cat /tmp/note 2> /dev/null; cat inits"))[1] == ["x", "x"]
    assert len(list((home.path / "sandboxes").iterdir())) == 1 and not list((home.path / "snapshots").iterdir())
    await client.delete_project(f"kept-{backend[0]}")
    assert not leftovers(home)


async def test_agents_get_the_sandboxes_that_their_settings_ask_for(run, model, crew, workspace):
    def own(name, **settings):
        return node(name, container_settings=settings or None)

    private = own("private", shareWorkspace=False, environmentVariables={"WHO": "me"}, workingDirectory="/tmp/own")
    agents = own("first"), own("second"), own("alone", isolationMode="Dedicated"), private
    look = (
        "echo $WHO $PWD $(cat /tmp/seen /workspace/seen 2> /dev/null); echo tmp > /tmp/seen; echo ws > /workspace/seen"
    )
    model.always("*", by_turn(shell(look), "Done."))
    ended = await run(crew(*agents))
    assert [text.splitlines()[0] for text in ended.results] == [
        "/workspace",
        "/workspace tmp ws",
        "/workspace ws",
        "me /tmp/own",
    ]
    assert [ran.sandbox for ran in ended.events("sandbox.command_ran")] == ["@team", "@team", "alone", "private"]


async def test_a_pools_sandbox_serves_one_step_at_a_time_and_subagents_keep_their_leads_network(run, model, outside):
    serve = "python3 -c 'import socket, time; s = socket.create_server((\"\", 80)); time.sleep(99)'"
    model.on("lead", call("spawn_subagents", tasks=["Serve."] * 4), "Done.")
    model.always("subagent", by_turn(shell(f"{serve} & sleep 1; : < /dev/tcp/good.test/80; kill -0 $!"), "Done."))
    children = {"tools": ["run_command"], "container_settings": {"isolationMode": "pooled"}}
    lead = node("lead", tools=[], container_settings={"network": {"isolateNetwork": True}})
    ended = await run(team(lead, topology="dynamic-parallel", subagent_defaults=children))
    assert ended.is_clean and not any(ended.errors) and all("refused" in text for text in results_of(model, "subagent"))
    assert sorted(event.sandbox[-1] for event in ended.events("sandbox.claimed")) == ["1", "1", "2", "2"]


async def test_mounts_are_seen_alike_by_commands_and_file_tools(run, model, crew, mounts, workspace):
    given = [
        {"hostPath": str(mounts / "readable"), "containerPath": "/data", "readOnly": True},
        {"hostPath": str(mounts / "readable" / "a.txt"), "containerPath": "/workspace/in/one.txt", "readOnly": True},
        {"hostPath": str(mounts / "writable"), "containerPath": "/workspace/out"},
    ]
    works = [
        *(call("read_file", path=path) for path in ("/data/a.txt", "in/one.txt", "/opt/longshift/worker.py")),
        call("list_files", path="/data"),
        write("out/b.txt", "written"),
        shell(
            f"cat /data/a.txt in/one.txt out/b.txt; ln -sf {mounts}/forbidden/a.txt out/link; ls /opt/longshift/store"
        ),
    ]
    fails = [
        write("/data/b"),
        write("in/one.txt"),
        call("read_file", path="out/link"),
        call("read_file", path="/data/../a"),
    ]
    fails += [shell("touch /data/b"), shell("touch /opt/longshift/worker.py"), shell("mv in moved")]
    model.on("worker", together(*works), together(*fails), "Done.")
    ended = await run(crew(mounted_paths=given, mount_engine_source=True))
    assert ended.errors == [False] * len(works) + [True] * len(fails), ended.results
    assert ended.results[5].startswith("readablereadablewritten") and "/data/a.txt (8 B)" in ended.results
    assert (mounts / "writable" / "b.txt").read_text() == "written" and not list((workspace / "out").iterdir())


@pytest.mark.parametrize("hosted", [False, True])
async def test_a_read_only_agent_cannot_write_the_shared_workspace(run, model, crew, mounts, workspace, hosted):
    shared = {"readOnlyAgents": ["reader"], **({"hostPath": str(mounts / "writable")} if hosted else {})}
    writes = [write("shared/x.txt", "x"), shell("echo y > shared/y.txt")]
    model.on("writer", together(*writes), "Done.")
    model.on("reader", together(shell("cat shared/[xy].txt"), write("own.txt"), *writes, shell("mv shared s")), "Done.")
    ended = await run(crew(node("writer"), node("reader"), shared_workspace=shared))
    assert ended.errors == [False] * 4 + [True] * 3 and results_of(model, "reader")[0].startswith("xy")
    assert ((mounts / "writable" if hosted else workspace / "shared") / "y.txt").exists()


async def test_a_template_cannot_mount_what_the_operator_has_not_allowed(client, mounts, model):
    (link := mounts / "readable" / "link").unlink(missing_ok=True)
    link.symlink_to(mounts / "forbidden")
    temporal = await client.temporal()
    for number, (path, read_only) in enumerate([("forbidden", True), ("readable", False), ("readable/link", True)]):
        mount = {"hostPath": str(mounts / path), "containerPath": "/data", "readOnly": read_only}
        template = team(node(container_settings={"privateMounts": [mount]})) if number else team(mounted_paths=[mount])
        with pytest.raises(BadInput, match="may not mount"):
            await client.start(template, "Go.")
        request = {"template": template, "message": "Go."}
        result = await temporal.execute_workflow("BuildRun", request, id=f"mount-{number}", task_queue="longshift")
        assert result["status"] == "Failed" and "may not mount" in result["error"]


async def test_what_a_dead_run_leaves_behind_is_reaped(client, home, model, crew):
    model.on("worker", shell("sleep 600 &"), ASK)
    handle = await client.start(crew(ASKING), "Go.")
    await asked(client, handle)
    [folder] = (home.path / "sandboxes").iterdir()
    running = [*processes.all_inits(folder), *processes.warden_of(folder)]
    await (await client.store()).runs.delete(handle.id)
    await (await client.temporal()).get_workflow_handle(handle.id).terminate()
    await eventually(lambda: not leftovers(home))
    assert running and not any(process.is_running() and process.status() != "zombie" for process in running)
