"""The file tools and the shell, as a model calls them."""

import os

import pytest

from support.homes import node, team
from support.model_server import Say, call, shell, together, write


@pytest.fixture
def results_of(run, model):
    async def results_of(*calls, **options):
        model.on("worker", *calls, "Done.")
        return await run(team(node(max_turns=50, **options), circuit_breaker={"infinite_loop_threshold": 0}))

    return results_of


async def test_no_path_leaves_the_workspace(results_of, workspace, tmp_path):
    (secret := tmp_path / "secret.txt").write_text("hidden")
    paths = ["../secret.txt", str(secret), "link", "up/secret.txt", "/workspace/../secret.txt", "~/x", "a\x00b"]
    attempts = [
        attempt
        for path in paths
        for attempt in (
            call("read_file", path=path),
            write(path, "changed"),
            call("edit_file", path=path, old_text="hidden", new_text="changed"),
            call("search_files", pattern="hid", path=path),
        )
    ]

    ended = await results_of(
        shell(f"ln -s {secret} link; ln -s .. up; cat link"),
        together(*attempts, call("list_files", path="up")),
        call("search_files", pattern="hid"),
    )

    assert all(ended.errors[:-1]) and ended.results[-1] == "[No matches.]"
    assert not any("hidden" in result for result in ended.results) and secret.read_text() == "hidden"


async def test_a_link_does_not_pass_the_gate(run, model, tmp_path):
    (tmp_path / "real.md").write_text("a report")
    model.on("worker", shell(f"ln -s {tmp_path}/real.md report.md"), "Done.")
    ended = await run(team(node(owes=["report.md"]), step_rounds=1))
    assert ended.status == "Failed" and ended.steps[0].absence == "WritesFailContentCheck"


async def test_paths_as_commands_see_them_and_links_that_stay_inside_work(results_of, workspace):
    ended = await results_of(write("/workspace/d/a.md", "hi"), shell("ln -s d e"), call("read_file", path="./e/a.md"))
    assert ended.results[-1] == "hi"


async def test_git_is_read_only(results_of, workspace):
    for folder in (".git", "vendor/lib/.git"):
        (workspace / folder).mkdir(parents=True)
        (workspace / folder / "config").write_text("mine")

    ended = await results_of(
        write(".git/config"),
        write("vendor/lib/.GIT/hooks/x"),
        shell("echo x > .git/config"),
        shell("mv .git moved"),
        shell("mv vendor moved"),
        shell("ln -s .git g; echo x > vendor/lib/.git/config"),
        write("g/config"),
        call("read_file", path=".git/config"),
    )

    assert ended.errors == [True] * 7 + [False]
    assert [file.read_text() for file in workspace.rglob(".git/config")] == ["mine", "mine"]


async def test_reading_in_parts(results_of, workspace):
    (workspace / "long.txt").write_text("".join(f"line {n}\n" for n in range(1, 10001)))
    (workspace / "wide.txt").write_text("é" * 100_000 + "\nsecond\n")
    (workspace / "image.png").write_bytes(b"\x89PNG\x00")
    os.mkfifo(workspace / "pipe")

    ended = await results_of(
        call("read_file", path="long.txt", offset=3, limit=2),
        *(call("read_file", path=path) for path in ("long.txt", "wide.txt", "image.png", "pipe", "none", ".")),
    )

    part, long, wide = ended.results[:3]
    assert part == "line 3\nline 4\n[There is more. Go on with offset=5.]"
    assert long.endswith(f"offset={long.count(chr(10)) + 1}.]") and len(long) < 17_000
    assert "[line cut]" in wide and "offset=2" in wide
    assert ended.errors[3:] == [True] * 4


async def test_an_edit_keeps_the_files_encoding_and_mode(results_of, workspace):
    (file := workspace / "run.sh").write_bytes(b"\xef\xbb\xbfone\r\ntwo \xff\r\nthree\r\n")
    file.chmod(0o755)
    await results_of(call("edit_file", path="run.sh", old_text="one\ntwo", new_text="1\n2"))
    assert file.read_bytes() == b"\xef\xbb\xbf1\r\n2 \xff\r\nthree\r\n" and file.stat().st_mode & 0o777 == 0o755
    assert [path.name for path in workspace.iterdir()] == ["run.sh"]


async def test_listing_and_searching_skip_bulky_folders(results_of, workspace):
    for path in ("src/a.py", "node_modules/x/b.js"):
        (workspace / path).parent.mkdir(parents=True)
        (workspace / path).write_text("zero\nneedle\n")
    (workspace / os.fsdecode(b"odd\xff")).write_text("")

    ended = await results_of(
        call("list_files"), call("search_files", pattern="ne+dle"), call("search_files", pattern="(")
    )

    assert ended.results[0].splitlines() == ["node_modules/", "odd\\udcff (0 B)", "src/", "src/a.py (12 B)"]
    assert ended.results[1] == "src/a.py:2: needle" and ended.errors[2]


async def test_bad_calls_come_back_as_results(results_of, workspace):
    (workspace / "file").write_text("x")
    ended = await results_of(
        call("write_file", path="a.md"),
        call("read_file", path="file", lines=3),
        Say(calls=[("no such tool!", "{}")]),
        write("file/below"),
        write("x" * 300),
        shell("id"),
        mcp_servers=["workspace"],
    )
    assert ended.status == "Completed" and ended.errors == [True] * 6
    assert "content: Field required" in ended.results[0] and "no tool 'run_command'" in ended.results[5]


@pytest.mark.parametrize("make", [write("a.md", "theirs"), shell("echo theirs > a.md")])
async def test_another_agents_unseen_change_is_not_overwritten(run, model, workspace, make):
    model.on("first", make, "Done.")
    model.on("second", write("a.md", "blind"), call("read_file", path="a.md"), write("a.md", "seen"), "Done.")

    ended = await run(team(node("first"), node("second")))

    assert ended.errors == [False, True, False, False] and "first changed a.md" in ended.results[1]
    assert (workspace / "a.md").read_text() == "seen"


async def test_a_command_reports_its_status_or_its_timeout(results_of):
    ended = await results_of(shell("echo out; echo err >&2; exit 3"), shell("echo begun; sleep 60", timeout_seconds=1))
    assert ended.results[0] == "out\nerr\nExit status 3."
    assert ended.results[1].startswith("begun\nKilled after 1 s") and "timeout_seconds" in ended.results[1]
