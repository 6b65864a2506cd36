"""The commands, as a user types them."""

import json
import signal
import urllib.request

import psutil
import pytest

from support.homes import Home, node, team, until
from support.model_server import shell, write


def test_run_shows_its_progress_and_ends_with_files_and_a_link(home, model, workspace):
    model.on("careful", write("hello.py", "print(1)\n"), "Wrote \x1b[31m[bold]it.")
    model.on("reviewer", write("REVIEW.md"), "Looks \x1b]0;x\x07right.")

    done = home.cli("run", "build-and-review", "Write hello.py", "--workspace", workspace)

    for shown in ("builder", "owes hello.py", "write_file hello.py", "[bold]it.", "gate passed", "tokens in"):
        assert shown in done.stderr
    assert "+ hello.py" in done.stdout and "+ REVIEW.md" in done.stdout and "\x1b" not in done.stdout + done.stderr
    with urllib.request.urlopen(done.stdout.split()[-1]) as page:
        assert page.status == 200


def test_a_run_can_be_read_back(home, model, template_file):
    model.on("worker", write("a.md"), "Done.")
    run = home.json("run", template_file(team()), "-", input="\ufeffFrom standard input.")

    assert model.requests[0].task.startswith("From standard input.") and run["sourceAgent"] == "cli"
    assert run["steps"][0].items() >= {"agentId": "worker", "planStepNumber": None, "verificationStatus": None}.items()
    assert home.json("show", run["id"][:-2]) == home.json("watch", run["id"]) == home.json("runs")[0] == run
    assert run["id"] in home.cli("runs").stdout and "a.md" in home.cli("show", run["id"]).stdout
    events = [json.loads(line) for line in home.cli("events", run["id"]).stdout.splitlines()]
    assert events == home.json("events", run["id"]) and {"seq", "type", "processed_at"} <= events[0].keys()

    home.cli("delete", run["id"])
    assert not (home.path / "workspaces" / run["id"]).exists()


@pytest.mark.parametrize(("existing", "status"), [(True, 3), (False, 1)])
def test_the_exit_status_tells_notes_from_failure(home, model, template_file, workspace, existing, status):
    if existing:
        (workspace / "a.md").write_text("old")
    model.on("worker", "Done.")
    run = home.json("run", template_file(team(node(owes=["a.md"]))), "Go.", "--workspace", workspace, status=status)
    assert "a.md" in home.cli("wait", run["id"], status=status).stdout


def test_ctrl_c_pauses_and_says_how_to_go_on(home, model, template_file, workspace):
    model.on("worker", shell("touch started; until [ -e go ]; do sleep 0.05; done"), "Done.")
    running = home.spawn("run", template_file(team()), "Go.", "--workspace", workspace, "--json")
    until((workspace / "started").exists)

    running.send_signal(signal.SIGINT)

    out, err = running.communicate(timeout=30)
    run = json.loads(out)
    assert (running.returncode, run["status"]) == (130, "Paused") and f"longshift resume {run['id']}" in err
    (workspace / "go").touch()
    home.cli("resume", run["id"])
    home.cli("wait", run["id"])
    assert "already finished" in home.cli("pause", run["id"], status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "sollo", "Go."], "Did you mean 'solo'?"),
        (["run", "missing.json", "Go."], "missing.json: No such file"),
        (["run", "solo", " "], "message: is empty"),
        (["run", "solo"], "MESSAGE"),
        (["run", "solo", "Go.", "--max-tokens", "0"], "maxTokens"),
        (["run", "solo", "Go.", "--preferred-instance", "gpu"], "No slot 'gpu'"),
        (["run", "solo", "Go.", "--model", "local:oops"], "Hugging Face repository"),
        (["run", "solo", "Go.", "--workspace", __file__], "it is a file"),
        (["show", "nothing"], "No run 'nothing'"),
        (["delete"], "--project"),
        (["explode"], "explode"),
    ],
)
def test_bad_input_exits_2_with_the_cause(home, arguments, cause):
    assert cause in home.cli(*arguments, status=2).stderr


def test_without_a_model_the_choices_are_listed_and_nothing_starts(tmp_path):
    home = Home(tmp_path)
    assert "--model local" in home.cli("run", "solo", "Go.", status=2).stderr
    assert home.json("status")["serverPids"] == {"temporal": None, "postgres": None}


def test_template_commands(tmp_path):
    home = Home(tmp_path)
    assert "build-and-review" in [template["id"] for template in home.json("template", "list")]
    assert home.json("template", "check", "solo")["team"]["nodes"][0]["mcp_servers"] == ["workspace", "shell"]
    assert "role builder" in home.cli("template", "check", "solo").stdout
    assert "defaultTier" in json.loads(home.cli("template", "schema").stdout)["properties"]


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("config.toml", "\ufeffSandbx = 'docker'\r\n", "Did you mean 'sandbox'?"),
        ("config.toml", "step_rounds = 0", "step_rounds"),
        ("config.toml", "[slots.a]\nbase_url = 'localhost'", "slots.a.base_url"),
        ("config.toml", "[slots.gpt-5.4]", "needs quotes"),
        ("config.toml", "slots.a.fallback_slot = 'b'", "no slot 'b'"),
        ("library/tool-profiles.json", '{"x": {"tools": ["teleport"]}}', "teleport"),
    ],
)
def test_a_bad_setting_or_library_stops_the_stack_from_starting(tmp_path, file, content, cause):
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).write_text(content)
    for command in ("up", "worker"):
        assert cause in Home(tmp_path).cli(command, status=2).stderr


def test_two_first_commands_share_one_stack_on_loopback(own_home, model, template_file):
    model.on("worker", "Done.")
    commands = [own_home.spawn("run", template_file(team()), "Go.") for _ in range(2)]

    assert [command.wait(120) for command in commands] == [0, 0]

    status = own_home.json("status")
    assert len(status["workerPids"]) == 1 and len(own_home.json("runs")) == 2
    processes = [psutil.Process(pid) for pid in (*status["workerPids"], *status["serverPids"].values())]
    assert {c.laddr.ip for p in processes for c in p.net_connections() if c.status == "LISTEN"} == {"127.0.0.1"}
    assert "/v1" in own_home.cli("doctor", status=1).stdout
    model.pages["/v1/models"] = {"data": []}
    assert all(check["level"] != "problem" for check in own_home.json("doctor"))
    (config := own_home.path / "config.toml").write_text("step_rounds = 2")
    assert own_home.cli("up").stderr.count("config.toml has changed") == 1
    config.write_text("step_rounds =")
    assert not own_home.json("down")["running"]
    config.unlink()
    assert len(own_home.json("runs")) == 2 and not own_home.json("status")["workerPids"]


def test_workers_of_two_homes_share_a_cluster_and_each_workspace_stays_on_its_host(
    own_home, model, template_file, tmp_path, workspace
):
    first = own_home.using(model, LONGSHIFT_SECRET_KEY="A" * 43 + "=")
    address = first.json("up")["temporalAddress"]
    password, port = ((first.path / "stack" / f"postgres.{name}").read_text() for name in ("password", "port"))
    url = f"postgresql://longshift:{password}@127.0.0.1:{port}/postgres"
    second = first.using(
        model, LONGSHIFT_HOME=str(tmp_path / "second"), TEMPORAL_ADDRESS=address, LONGSHIFT_DATABASE_URL=url
    )
    model.always("worker", lambda request: write(f"{request.turn}.md") if request.turn < 6 else "Done.")
    worker = second.spawn("worker")
    try:
        until(lambda: second.json("status")["workerPids"] == [worker.pid])
        for number, home in enumerate([first, second] * 2):
            run = home.json("run", template_file(team()), "Go.", "--workspace", workspace / str(number))
            assert len(run["files"]) == 6
        assert len(first.json("restore", run["id"])["changes"]) == 6  # The second home's worker does it.
    finally:
        worker.terminate()
        status = worker.wait(30)
        second.cli("down")
    assert status == 0
