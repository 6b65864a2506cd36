"""Workspace tiers, cloning a project's repository, and exporting a run as a branch."""

import os
from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from longshift.activities.git.cloning import clone_into_empty
from longshift.ontology.errors import BadInput, LongshiftError
from longshift.ontology.projects import checked_repository
from longshift.starter import retention
from support.api import as_holder_of, finished, started
from support.git_server import git, repository, served
from support.homes import node, team
from support.model_server import shell, write

LINES = "".join(f"line {number}\n" for number in range(12))
TALKER = team(node(tools=[]))


def changed(folder, branch):
    return git(folder, "diff", "--name-status", "--no-renames", f"{branch}^", branch).replace("\t", " ").splitlines()


@pytest.mark.parametrize(
    "address",
    ["https://example.com/a/b.git#v1.2", "ssh://git@example.com:22/~me/b", "git@example.com:a/b.git", "git://[::1]/b"],
)
def test_remote_addresses_are_taken(address):
    assert checked_repository(f" {address}\n") == address
    assert checked_repository("owner/name#dev") == "https://github.com/owner/name#dev"


@pytest.mark.parametrize(
    "address",
    [
        *("", "/srv/a", "../a", "file:///srv/a", "file:/srv/a"),
        *("ext::true", "--upload-pack=true", "ssh://-oX/a", "a:-b"),
        *("https://me:hunter2@example.com/a", "https://hunter2@example.com/a", "https://example.com/a?t=hunter2"),
        *("me:hunter2@example.com:a", "https://example.com/a#--b", "https://example.com/a\nb", "h:" + "a" * 200),
    ],
)
def test_other_addresses_are_refused_and_not_quoted(address):
    with pytest.raises(ValueError, match=r"must|over") as refusal:
        checked_repository(address)
    assert "hunter2" not in str(refusal.value)


@given(st.lists(st.sampled_from(["ssh", "file", "ext", ":", "//", "/", "-", "@", "a", ".", "#", " "]), max_size=8))
def test_no_address_is_a_path_an_option_or_a_helper(parts):
    try:
        address = checked_repository("".join(parts)).partition("#")[0]
    except ValueError:
        return
    host, _, rest = address.partition(":")
    assert rest and "/" not in host and not address.startswith(("-", "file:/")) and not rest.startswith((":", "-"))


async def test_a_project_is_cloned_and_its_runs_become_branches(home, client, run, model, tmp_path, monkeypatch):
    source = repository(tmp_path / "source", {"a.txt": LINES, "old.txt": "old", "d/x": "x", ".gitignore": "out/\n"})
    git(tmp_path, "clone", "--bare", source, remote := tmp_path / "remote.git")
    home.cli("project", "create", name := f"cloned-{tmp_path.name}", "--repo", f"{remote}#nowhere")
    failed = await run(team(), project=name, workspace=None)
    assert failed.status == "Failed" and "nowhere" in failed.error
    home.cli("project", "set", name, "--repo", remote)
    work = "echo more >> a.txt; rm -r old.txt d; echo > d; mkdir out; echo > out/o; ln -s a.txt ':é l'; chmod +x d"
    model.on("worker", shell(work), "Done.")
    first = await run(team(), "Tidy up.", project=name, workspace=None)
    model.on("worker", shell("echo again >> d"), "Done.")
    second = await run(team(), project=name, workspace=None)
    folder, branch = Path(first.workspace), f"longshift/{first.id}"

    made = home.json("export", first.id)

    assert (made["branch"], made["files"], made["ignored"], made["pushedTo"]) == (branch, 5, 1, None)
    assert changed(folder, branch) == ['A ":\\303\\251 l"', "M a.txt", "A d", "D d/x", "D old.txt"]
    assert git(folder, "ls-tree", "--format=%(objectmode)", branch).split() == ["100644", "120000", "100644", "100755"]
    assert git(folder, "log", "-1", "--format=%s", branch) == "Tidy up." and git(remote, "branch") == "* main"
    assert home.json("export", first.id, "--push")["commit"] == made["commit"] == git(remote, "rev-parse", branch)
    assert "--onto" in home.cli("export", second.id, status=2).stderr
    git(remote, "branch", "theirs", "main")
    nested = ("longshift", "beside"), ("main/next", "beside")
    for taken, cause in [("main", "current"), (branch, "exists"), ("a..b", "not a name"), ("theirs", "stale"), *nested]:
        with pytest.raises(LongshiftError, match=cause):
            await second.handle.export(taken, onto=branch, push=True)
    assert changed(folder, "theirs") == ["M d"] and git(remote, "rev-parse", "theirs") == made["parent"]
    git(folder, "fsck", "--strict")

    # A fork has no checkout, so its branch goes straight to the repository, here with a password.
    fork = await first.handle.fork(1, project=f"{name}-fork")
    await fork.wait()
    projects = await client.projects()
    assert (await projects.get(f"{name}-fork")).github_repo == str(remote)
    with pytest.raises(BadInput, match="not the top folder"):
        await projects.change(f"{name}-fork", github_repo=str(source / "d"))
    with served(tmp_path, "hunter2") as url:
        await projects.change(f"{name}-fork", github_repo=f"{url}/remote.git")
        monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(config := tmp_path / "config"))
        with pytest.raises(LongshiftError, match="Username"):
            await fork.export("forked", push=True)
        config.write_text(f'[url "{url.replace("//", "//me:hunter2@")}"]\ninsteadOf = {url}\n')
        await fork.export("forked", push=True)
        (empty := tmp_path / "empty").mkdir()
        with pytest.raises(LongshiftError) as failure:
            await clone_into_empty(f"{url}/missing.git", empty)
        await clone_into_empty(f"{url}/remote.git#forked", empty)
    assert changed(empty, "HEAD") == changed(folder, branch) and "hunter2" not in str(failure.value)
    assert not [file for file in empty.rglob("*") if file.is_file() and b"hunter2" in file.read_bytes()]


async def test_an_export_leaves_the_users_own_work_out_and_alone(run, model, tmp_path):
    files = {"site/a.txt": LINES, "site/crlf.txt": "a\nb\n", "other.txt": "", ".gitignore": "*.log\n"}
    git(repository(tmp_path / "main", files), "worktree", "add", checkout := tmp_path / "mine")
    (checkout / "site/a.txt").write_text(LINES.replace("line 0", "mine"))
    (checkout / "site/crlf.txt").write_bytes(b"a\r\nb\r\n")
    (checkout / "other.txt").write_text("staged")
    git(checkout, "add", "other.txt")
    model.on("worker", shell("sed -i 's/line 9/theirs/' a.txt; sed -i s/b/c/ crlf.txt; echo > run.log"), "Done.")
    ended = await run(team(), workspace=checkout / "site")
    (checkout / "site/later.txt").write_text("later")
    before = git(checkout, "status", "--porcelain=2", "--branch"), git(checkout, "diff")

    await ended.handle.export("work")

    assert (git(checkout, "status", "--porcelain=2", "--branch"), git(checkout, "diff")) == before
    assert git(checkout, "diff", "--numstat", "HEAD", "work") == "1\t1\tsite/a.txt\n1\t1\tsite/crlf.txt"
    assert git(checkout, "show", "work:site/a.txt") == LINES.replace("line 9", "theirs").strip()
    with pytest.raises(BadInput, match="no repository to push to"):
        await ended.handle.export("work", push=True)


async def test_nothing_in_a_workspaces_git_folder_runs_or_leads_elsewhere(client, run, model, workspace, tmp_path):
    model.on("worker", write("a.txt"), "Done.")
    ended = await run(team())
    with pytest.raises(BadInput, match="no Git checkout"):
        await ended.handle.export()
    git(workspace, "init")
    git(tmp_path, "init", "--bare", remote := tmp_path / "remote.git")
    await (await client.projects()).change(ended.project, github_repo=str(remote))
    (script := workspace / "script").write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    script.chmod(0o755)
    for hook in ("reference-transaction", "post-index-change", "pre-push"):
        os.link(script, workspace / ".git/hooks" / hook)
    (workspace / ".gitattributes").write_text("* filter=x\n")
    for key in ("filter.x.clean", "core.fsmonitor", f"url./nowhere.insteadOf={remote}"):
        git(workspace, "config", *(key.split("=") if "=" in key else (key, script)))

    await ended.handle.export("work", push=True)

    assert git(remote, "show", "work:a.txt") == "text" and not (tmp_path / "ran").exists()
    (workspace / ".git/refs/heads/away").symlink_to(remote / "refs/heads")
    with pytest.raises(BadInput, match="is a link"):
        await ended.handle.export("away/work2")
    (workspace / ".git").rename(tmp_path / "moved")
    (workspace / ".git").write_text(f"gitdir: {remote}\n")
    with pytest.raises(BadInput, match="neither a repository nor a worktree"):
        await ended.handle.export("work2")


async def test_tiers_decide_what_may_be_deleted(home, client, run, model, monkeypatch):
    model.always("worker", "Done.")
    tiers = "scratch", "Staging", "PRODUCTION"
    runs = [await run(TALKER | {"defaultTier": tier}, project=f"tier-{tier}", workspace=None) for tier in tiers]
    again = await run(TALKER | {"defaultTier": "Scratch"}, project="tier-Staging", workspace=None)
    assert "stays in Staging" in again.events("session.notice")[0].text
    assert "--tier Staging" in home.cli("delete", runs[2].id, status=2).stderr
    with pytest.raises(BadInput, match="in Production"):
        await client.delete_project("tier-PRODUCTION")

    async def only_these(store, of_all=retention._by_project):  # The home is shared with other tests.
        return {name: runs for name, runs in (await of_all(store)).items() if str(name).startswith("tier-")}

    monkeypatch.setattr(retention, "_by_project", only_these)
    pruned = await retention.prune(client, timedelta(0))

    assert list(pruned.skipped) == [runs[2].id] and len(pruned.runs) == 3
    assert [Path(one.workspace).exists() for one in runs] == [False, True, True]
    left = [p["workspaceTier"] for p in home.json("project", "list") if p["name"].startswith("tier-")]
    assert left == ["Staging", "Production"]
    await (await client.projects()).change("tier-PRODUCTION", workspace_tier="staging")
    await client.delete_project("tier-PRODUCTION")


def test_over_http_only_an_unscoped_token_names_a_repository_and_never_a_folder(api, model, tmp_path):
    source = repository(tmp_path / "source", {"a.txt": "a"})
    for address in (str(source), f"file://{source}", "ext::true", "--bare"):
        assert api.post("/api/projects", json={"name": "by-api", "githubRepo": address}).status_code == 400
    made = api.post("/api/projects", json={"name": "by-api", "workspaceTier": "production"}).json()
    assert made["workspaceTier"] == "Production" and api.delete(f"/api/projects/{made['id']}").status_code == 409
    model.on("worker", write("a.txt"), "Done.")
    ended = finished(api, started(api, team(), project="by-api"))
    git(ended["workspace"], "init")
    token = api.post("/api/tokens", json={"name": "by-api", "projects": ["by-api"]}).json()["token"]

    with as_holder_of(token, api.base_url) as scoped:
        for change in ({"workspaceTier": "Staging"}, {"githubRepo": "a/b"}):
            assert scoped.patch(f"/api/projects/{made['id']}", json=change).status_code == 403
        assert scoped.post(f"/api/runs/{ended['id']}/export", json={"push": True}).status_code == 403
        assert scoped.post(f"/api/runs/{ended['id']}/export", json={}).json()["files"] == 1
    api.delete("/api/tokens/by-api")
