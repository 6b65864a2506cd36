"""Backups, restores and pruning."""

import asyncio
import contextlib
import json
import os
import stat
from datetime import UTC, datetime, timedelta
from pathlib import Path

import asyncpg
import pytest

from longshift.ontology.errors import BadInput
from longshift.settings import Settings
from longshift.starter.backup.archive import Manifest, Writer, unpack
from longshift.starter.histories import chain
from longshift.starter.retention import parse_age, prune
from longshift.starter.stack.stack import Stack
from longshift.store.dumps import Dump
from support.homes import Home, led_team, node, team, until
from support.model_server import call, shell, write

FILE, FOLDER, LINK = stat.S_IFREG | 0o644, stat.S_IFDIR | 0o755, stat.S_IFLNK | 0o777


@pytest.fixture(scope="module")
def saved(tmp_path_factory, model_server):
    """The backup of a home that was at work: one run had ended, one waited for an answer, and one was in a command."""
    script, folder = model_server.script(), tmp_path_factory.mktemp("saved")
    home = Home(folder / "home").using(script)
    script.on(
        "done", write("report.md"), shell("ln -s /usr/bin/env env; touch $'odd\\xff'; chmod +x report.md"), "Done."
    )
    script.on("asker", write("a.md", "Before"), call("ask_operator", question="Which?"), write("b.md"), "Done.")
    script.on("lead", call("delegate", agent_id="sender", task="Send it."), "Done.")
    script.on("sender", shell("echo sent >> sent.txt; while [ ! -e go ]; do sleep 0.1; done"), "Done.")
    runs = {}
    try:
        for name, options in {"done": [], "asker": ["--detach"], "sender": ["--detach"]}.items():
            template = folder / f"{name}.json"
            agent = node(name, tools=["write_file", "run_command", "ask_operator"])
            template.write_text(json.dumps(led_team(agent, lead={"tools": []}) if name == "sender" else team(agent)))
            runs[name] = home.json("run", template, "Go.", "--project", name, *options)["id"]
        (home.path / "config.toml").write_text("step_rounds = 2\n")
        until(lambda: (home.path / "workspaces/sender/sent.txt").exists())
        until(lambda: home.json("show", runs["asker"])["status"] == "Waiting")
        made = home.json("backup", "create", folder / "backup.zip")
        (home.path / "workspaces/sender/go").touch()
        yield home, script, runs, made, home.json("wait", runs["sender"])
    finally:
        home.cli("down")


@pytest.fixture
def new_home(tmp_path):
    yield (home := Home(tmp_path / "another place"))
    home.cli("down")


def test_a_backup_is_private_replaces_nothing_and_disturbs_no_run(saved):
    home, _, _, made, sender = saved
    file = Path(made["file"])

    assert (made["runs"], made["notIncluded"], stat.S_IMODE(file.stat().st_mode)) == (3, [], 0o600)
    assert sender["status"] == "Completed" and (home.path / "workspaces/sender/sent.txt").read_text() == "sent\n"
    assert "never replaces" in home.cli("backup", "create", file, status=2).stderr
    assert "inside the home" in home.cli("backup", "create", home.path / "b.zip", status=2).stderr
    assert "is in use" in home.cli("backup", "restore", file, status=2).stderr
    assert not list(file.parent.glob(".*"))


def test_open_runs_finish_in_a_new_home_and_no_command_is_repeated(saved, new_home):
    home, script, runs, made, _ = saved
    workspaces, asked = new_home.path / "workspaces", len(script.requests)
    new_home.cli("status")

    restored = new_home.json("backup", "restore", made["file"])

    held = {run["id"]: run["status"] for run in restored["openRuns"]}
    assert held == {runs["asker"]: "Waiting", runs["sender"]: "Paused"} and not new_home.json("status")["running"]
    assert (new_home.path / "config.toml").read_text() == "step_rounds = 2\n"
    assert (workspaces / "done/env").readlink() == Path("/usr/bin/env") and (workspaces / "done/odd\udcff").exists()
    assert os.access(workspaces / "done/report.md", os.X_OK) and "+text" in new_home.cli("diff", runs["done"]).stdout

    [question] = new_home.json("questions")
    new_home.cli("answer", question["id"], "That one")  # With no key set: the run's own is in the backup.
    ended = new_home.json("wait", runs["asker"])
    assert (ended["status"], ended["workspace"]) == ("Completed", str(workspaces / "asker"))
    assert [file["path"] for file in ended["files"]] == ["a.md", "b.md"]
    assert not (home.path / "workspaces/asker/b.md").exists()
    assert {request.agent for request in script.requests[asked:]} == {"asker"}
    assert new_home.json("show", runs["sender"])["status"] == "Paused"

    new_home.cli("resume", runs["sender"])
    assert new_home.json("wait", runs["sender"])["status"] == "Completed"
    assert "outcome is unknown" in script.of("sender")[-1].results[0]
    assert (workspaces / "sender/sent.txt").read_text() == "sent\n"
    again = new_home.using(script).json("run", home.path.parent / "done.json", "Go.")  # Project ids go on counting.
    assert again["status"] == "Completed"


async def test_with_outside_servers_a_restore_needs_an_empty_database_and_ends_open_runs(saved, tmp_path):
    home, _, runs, _, _ = saved
    stack = Stack(Settings(home=home.path))
    admin = await asyncpg.connect(stack.database_url)
    for name in ("second", "third"):
        await admin.execute(f"CREATE DATABASE {name}")
    await admin.close()

    def using(path, database):
        url = stack.database_url.replace("/postgres?", f"/{database}?")
        return Home(path, TEMPORAL_ADDRESS=stack.temporal.address, LONGSHIFT_DATABASE_URL=url)

    made = using(home.path, "postgres").json("backup", "create", tmp_path / "backup.zip")
    refused = using(tmp_path / "new", "postgres").cli("backup", "restore", made["file"], status=2)
    restored = using(tmp_path / "new", "second").json("backup", "restore", made["file"])
    kept = using(tmp_path / "kept", "third").json("backup", "restore", made["file"], "--temporal-restored")

    assert [run["status"] for run in kept["openRuns"]] == ["Waiting"]
    assert "Temporal" in made["notIncluded"][0] and "empty database" in refused.stderr
    assert [(run["id"], run["status"]) for run in restored["openRuns"]] == [(runs["asker"], "Failed")]
    assert len(using(tmp_path / "new", "second").json("runs")) == 3
    assert home.json("show", runs["asker"])["status"] == "Waiting"


def archive_of(file, *entries, folders=()):
    with Writer.to(file) as writer:
        for folder in folders:
            writer.add(f"home/{folder.name}", folder)
        for name, mode, content in entries:
            with writer.entry(name, mode) as target:
                target.write(content)
        dump = Dump(revision="0001", tables={}, runs=0)
        writer.add_manifest(
            Manifest(created_at=datetime.now(UTC), home="/", dump=dump, has_temporal=False, not_included=[])
        )
    return file


WORKSPACE = [("home/workspaces", FOLDER, b""), ("home/workspaces/w", FOLDER, b"")]


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize(
    "entries",
    [
        [("../escaped", FILE, b"")],
        [("home/../../escaped", FILE, b"")],
        [("{outside}/escaped", FILE, b"")],
        [("home/blobs", LINK, b"../..")],
        [("home/workspaces", FOLDER, b""), ("home/workspaces/w", LINK, b"../../..")],
        [*WORKSPACE, ("home/workspaces/w/out", LINK, b"../../../.."), ("home/workspaces/w/out/escaped", FILE, b"")],
        [*WORKSPACE, ("home/workspaces/w/out", LINK, b"../../../../escaped"), ("home/workspaces/w/out", FILE, b"")],
        [*WORKSPACE, ("home/workspaces/w/pipe", stat.S_IFIFO, b"")],
        [("home/stack", FOLDER, b"")],
        [("home/a\0b", FILE, b"")],
    ],
)
def test_a_hostile_archive_is_refused(entries, tmp_path):
    file = archive_of(tmp_path / "b.zip", *((name.format(outside=tmp_path), *rest) for name, *rest in entries))
    (tmp_path / "into").mkdir()

    with pytest.raises(BadInput, match="damaged"):
        unpack(file, tmp_path / "into")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["b.zip", "into"]


def test_damage_to_any_byte_is_refused_or_changes_nothing(tmp_path):
    whole = archive_of(tmp_path / "b.zip", ("home/secret.key", FILE | stat.S_ISUID, b"key" * 9)).read_bytes()
    flipped = (
        whole[:at] + bytes([whole[at] ^ bits]) + whole[at + 1 :] for at in range(len(whole)) for bits in (1, 255)
    )

    for number, damaged in enumerate([*flipped, *(whole[:at] for at in range(0, len(whole), 20))]):
        (tmp_path / "b.zip").write_bytes(damaged)
        (into := tmp_path / str(number)).mkdir()
        with contextlib.suppress(BadInput):
            unpack(tmp_path / "b.zip", into)
            key = into / "home/secret.key"
            assert (key.read_bytes(), key.stat().st_mode) == (b"key" * 9, FILE)


def test_the_owners_links_are_followed_and_those_of_agents_are_not(tmp_path):
    home, shared = tmp_path / "home", tmp_path / "shared"
    for folder in (home / "workspaces/w", home / "library", shared, tmp_path / "into"):
        folder.mkdir(parents=True)
    (shared / "roles.json").write_text("{}")
    for link, target in {
        "library/shared": shared,
        "library/loop": home / "library",
        "workspaces/w/out": shared,
    }.items():
        (home / link).symlink_to(target)

    unpack(archive_of(tmp_path / "b.zip", folders=list(home.iterdir())), tmp_path / "into")

    found = {
        str(path.relative_to(tmp_path / "into/home")): path.is_symlink() for path in tmp_path.glob("into/home/*/*/*")
    }
    assert found == {"library/shared/roles.json": False, "workspaces/w/out": True}


def test_a_refused_backup_leaves_the_home_empty(saved, new_home, tmp_path):
    (cut := tmp_path / "cut.zip").write_bytes(Path(saved[3]["file"]).read_bytes()[:-100])

    assert "damaged" in new_home.cli("backup", "restore", cut, status=2).stderr
    assert [path.name for path in new_home.path.rglob("*") if path.is_file()] == ["lock"]


async def test_pruning_removes_old_runs_and_only_the_workspaces_that_nobody_named(saved, model, workspace):
    home, _, runs, _, _ = saved
    model.always("worker", lambda request: "Done." if request.turn else write("x.md", f"Run {len(model.requests)}"))
    async with home.using(model).client() as client:
        handles = [await client.start(team(), "Go.", **place) for place in ({}, {"workspace": workspace}, {})]
        unnamed, own, followed = [await handle.wait() for handle in handles]
        recent = await (await handles[2].follow_up("More.")).wait()
        store, temporal = await client.store(), await client.temporal()
        async with store.engine.begin() as connection:
            aging = "UPDATE build_runs SET finished_at = finished_at - interval '31 days' WHERE id != $1"
            await connection.exec_driver_sql(aging, (recent.id,))
        blobs = set(home.path.glob("blobs/*/*"))

        listed = home.json("prune", "--older-than", "30d", "--dry-run")
        assert len(await client.runs()) == 7 and not (await prune(client, timedelta(days=32))).runs
        assert home.json("prune", "--older-than", "30d") == listed

        gone = {run["id"]: run["workspace"] for run in listed["runs"]}
        assert gone == {runs["done"]: None, runs["sender"]: None, own.id: None, unnamed.id: unnamed.workspace}
        assert listed["skipped"] == {followed.id: "later runs use its workspace."}
        assert {run.id for run in await client.runs()} == {runs["asker"], followed.id, recent.id}
        assert not Path(unnamed.workspace).exists() and set(home.path.glob("blobs/*/*")) < blobs
        assert (workspace / "x.md").exists() and (home.path / "workspaces/done/report.md").exists()
        assert "+Run" in await handles[2].diff()
        while [history async for history in chain(temporal, runs["done"])]:  # Temporal deletes in the background.
            await asyncio.sleep(0.1)


@pytest.mark.parametrize("written", ["", "30", "-1d", "1.5d", "30 days", "999999w", "٣d"])
def test_a_bad_age_is_refused(written):
    with pytest.raises(BadInput, match="such as 30d"):
        parse_age(written)
