"""Users' folders: recording, restoring, queueing and deleting."""

import asyncio
import os
import stat

import pytest

from longshift.activities.tools import changes
from longshift.activities.tools.declaration import FileChange
from longshift.activities.workspace.folder import Folder
from longshift.ontology.errors import BadInput
from longshift.store.blobs import Blobs
from support.homes import eventually, node, team
from support.model_server import shell, write


def picture(folder):
    def entry(path):
        if path.is_symlink():
            return str(path.readlink())
        return stat.S_IMODE(path.stat().st_mode), path.is_file() and path.read_bytes()

    return {str(path.relative_to(folder)): entry(path) for path in folder.rglob("*")}


async def test_restore_brings_back_every_kind_of_entry_and_can_be_undone(run, model, workspace, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    for folder in ("src", "empty", ".git"):
        (workspace / folder).mkdir()
    for name in ("src/a.py", "run.sh", "same-size", ".git/HEAD", os.fsdecode(b"odd\xff")):
        (workspace / name).write_text("before")
    (workspace / "run.sh").chmod(0o755)
    (workspace / "link").symlink_to("run.sh")
    before = picture(workspace)
    havoc = f"rm -r src empty odd* link; ln -s {outside} src; chmod 600 run.sh; mkdir -p link/deep; touch link/deep/x"
    model.on("worker", shell(havoc), write("same-size", "after!"), "Done.")

    ended = await run(team())
    (workspace / "mine.txt").write_text("typed after the run")
    after = picture(workspace)

    await ended.handle.restore()
    assert picture(workspace) == before and not list(outside.iterdir())
    assert not (await ended.handle.restore()).changes
    (workspace / "later.txt").write_text("typed after the restore")
    undone = await ended.handle.restore(undo=True)
    await ended.handle.restore(undo=True)
    assert picture(workspace) == after
    await ended.handle.restore(to=undone.replaced[:12])
    assert (workspace / "later.txt").exists()


async def test_runs_take_turns_at_a_folder_and_at_folders_inside_it(client, model, workspace):
    model.on("first", shell("touch started; until [ -e go ]; do sleep 0.05; done"), "Done.")
    model.on("second", "Done.")
    first = await client.start(team(node("first")), "Go.", workspace=workspace)
    await eventually((workspace / "started").exists)
    second, third = [await client.start(team(node("second")), "Go.", workspace=workspace / "inner") for _ in range(2)]

    await asyncio.sleep(1)
    assert (await second.get()).status == "Pending" and not model.of("second")
    with pytest.raises(BadInput, match="is using this workspace"):
        await first.restore()
    with pytest.raises(BadInput, match="cancel"):
        await first.delete()
    assert (await second.cancel()).status == "Cancelled"

    (workspace / "go").touch()
    assert [(await handle.wait()).status for handle in (first, third)] == ["Completed"] * 2


async def test_a_project_keeps_its_files_between_runs(run, model, workspace):
    model.on("first", write("a.md", "kept"), "Done.")
    model.on("second", shell("cat a.md"), "Done.")
    await run(team(node("first")), workspace=None, project="../odd name")

    again = await run(team(node("second")), workspace=None, project="../odd name")

    assert again.results == ["kept\nExit status 0."] and "/workspaces/" in again.workspace
    with pytest.raises(BadInput, match="lives in"):
        await run(team(), project="../odd name")


async def test_delete_removes_blobs_that_only_that_run_needed_and_never_the_users_folder(run, model, workspace, home):
    def blobs_with(text):
        return [blob for blob in (home.path / "blobs").glob("??/*") if blob.read_bytes() == text]

    (workspace / "shared.txt").write_text("in both runs")
    model.on("first", "Done.")
    model.on("second", write("new.txt", "only in the second"), "Done.")
    first, second = await run(team(node("first"))), await run(team(node("second")))
    assert blobs_with(b"only in the second")

    await second.handle.delete()
    assert not blobs_with(b"only in the second") and blobs_with(b"in both runs")
    home.cli("show", second.id, status=2)

    home.cli("delete", "--project", first.project)
    assert not blobs_with(b"in both runs") and (workspace / "new.txt").exists()


async def test_folders_that_would_expose_secrets_are_refused(run, home):
    for folder in ("~", "/", home.path, home.path / "stack", home.path.parent):
        with pytest.raises(BadInput, match="Choose"):
            await run(team(), workspace=folder)


def test_a_workspace_past_the_limit_names_the_setting(own_home, model, template_file, workspace):
    for number in range(4):
        (workspace / str(number)).touch()
    home = own_home.using(model, LONGSHIFT_MAX_WORKSPACE_FILES="3")
    assert (
        "max_workspace_files"
        in home.json("run", template_file(team()), "Go.", "--workspace", workspace, status=1)["error"]
    )


def test_a_logged_change_is_applied_once_wherever_its_worker_died(workspace, tmp_path):
    folder, file, blobs = Folder(workspace, "/workspace"), workspace / "a", Blobs(tmp_path)
    logged, stalled = (changes.stage(folder, blobs, FileChange("a", b"one", None), "agent") for _ in range(2))
    changes.discard(folder, stalled)  # It woke up, and found that the other try had been logged.
    assert not file.exists()

    changes.settle(folder, logged)
    assert file.read_text() == "one"

    file.unlink()
    changes.settle(folder, logged)
    assert not list(workspace.iterdir())
