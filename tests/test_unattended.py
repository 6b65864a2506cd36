"""Schedules and deployments come back by themselves after a restart, and do not after a restore."""

from support.homes import Home, node, team, until
from support.model_server import together, write
from support.published import APP, text_at, visit


def test_they_come_back_after_a_kill_and_a_restart_and_wait_after_a_restore(own_home, model, template_file, tmp_path):
    model.on("worker", together(write("app.py", APP), write("index.html", "Hello")), "Done.")
    model.always("ticker", "Done.")
    keyless, restored = Home(own_home.path), Home(tmp_path / "restored")
    run = own_home.json("run", template_file(team()), "Go.")["id"]
    app = own_home.json("publish", run, "--name", "app", "--command", "python app.py", "--port", 8000)["url"]
    process = text_at(app, "/pid")

    own_home.kill("worker")
    until(lambda: visit(app) is None)
    own_home.cli("schedule", "add", "tick", template_file(team(node("ticker", tools=[]))), "Go.", "--cron", "@every 2s")
    assert until(lambda: text_at(app, "/pid")) == process

    own_home.cli("down")
    before = len(model.of("ticker"))
    keyless.cli("up")
    assert until(lambda: text_at(app, "/pid")) != process
    until(lambda: len(model.of("ticker")) > before + 1)
    runs = keyless.json("schedule", "history", "tick")
    assert ("Completed", "schedule:tick") in [(run["status"], run["sourceAgent"]) for run in runs]
    assert model.of("ticker")[-1].headers["Authorization"] == "Bearer test-key-1"

    assert visit(app, method="POST", content="kept").text == "kept"
    keyless.cli("backup", "create", tmp_path / "backup")
    keyless.cli("down")
    assert not any(b"test-key-1" in file.read_bytes() for file in own_home.path.rglob("temporal.db*"))
    try:
        notes = restored.json("backup", "restore", tmp_path / "backup")["notes"]
        assert "schedule resume tick" in notes[-2] and "deployment start app" in notes[-1]
        before = len(model.of("ticker"))
        restored.cli("up")
        assert until(lambda: visit(app)).status_code == 503
        restored.cli("deployment", "start", "app")
        assert visit(app, method="POST", content="!").text == "kept!"
        schedule = restored.json("schedule", "show", "tick")
        assert schedule["paused"] and "backup" in schedule["note"]
        assert len(model.of("ticker")) <= before + 1  # The one request that the backup may have caught under way.
    finally:
        restored.cli("down")
