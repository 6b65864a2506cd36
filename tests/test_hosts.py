"""Runs outlive their host: another restores the files from the bucket, and nothing is silently repeated."""

import asyncio
import io
import signal
import socket
import threading
from contextlib import AsyncExitStack
from pathlib import Path

import psutil
import pytest
from sqlalchemy import text

from longshift.activities.workspace.last_known import with_changes
from longshift.activities.workspace.snapshots import Snapshots
from longshift.ontology import events as ev
from longshift.ontology.errors import BadInput
from longshift.ontology.files import Entry
from longshift.settings import Settings
from longshift.starter.handle import polled
from longshift.starter.histories import replay
from longshift.store.blobs import MissingBlob
from longshift.store.log import Fenced, Position
from support.cluster import LOST_AFTER_SECONDS, Cluster
from support.homes import Ended, eventually, node, team
from support.model_server import call, shell, write

LOST = "The machine that held the workspace was lost"
UNKNOWN = "its outcome is unknown. It was not run again"


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
async def cluster(servers, monkeypatch):
    for name, value in servers.s3.variables.items():
        monkeypatch.setenv(name, value)
    yield servers
    await servers.destroy_hosts()


@pytest.fixture
async def connect(model_server):
    """Gives a script, and a client on some machine whose runs use it."""
    scripts = []
    async with AsyncExitStack() as clients:

        async def connect(machine):
            scripts.append(model := model_server.script())
            return model, await clients.enter_async_context(machine.using(model).client())

        yield connect
    assert not [fault for script in scripts for fault in (*script.mistakes, *script.unused())]


def files_of(run):
    root = Path(run.workspace)
    return {str(file.relative_to(root)): file.read_text() for file in root.rglob("*") if file.is_file()}


def last_words(request):
    return request.messages[-1]["content"]


def held_until(released, reply):
    async def hold(_):
        await eventually(released.is_set, 180)
        return reply

    return hold


async def appears(handle, name):
    workspace = Path((await handle.admitted()).workspace)
    await eventually((workspace / name).exists)
    return workspace


async def logged(handle, kind, saying=""):
    async def look():
        return [i.event async for i in handle.events() if i.event.type == kind and saying in i.event.model_dump_json()]

    return (await polled(look))[-1]


async def counts_as_alive(client, host):
    return not await (await client.store()).hosts.lost(host.id)


# Each of these brings a run to some state, awaits the loss of its host, and checks what became of it.


async def in_a_command(model, client, loss):
    first = node("first", owes=["tool.sh"])
    model.on("first", shell("echo 'echo hi' > tool.sh; chmod +x tool.sh; ln -s tool.sh link; mkdir empty"), "Done.")
    model.on(
        "second",
        write("notes/a.md", "one\n"),
        call("edit_file", path="tool.sh", old_text="hi", new_text="hello"),
        shell("echo built > built.txt"),
        shell("touch began; sleep 300"),
        shell("./link; cat /tmp/installed notes/a.md; ls"),
        write("result.md"),
        "Done.",
    )
    template = team(first, node("second", owes=["result.md"]), container_init_commands=["echo yes > /tmp/installed"])
    handle = await client.start(template, "Go.")
    await appears(handle, "began")
    await loss()

    ended, (told, looked) = await Ended.of(handle), model.of("second")[4:6]
    assert ended.status == "Completed" and UNKNOWN in told.messages[-2]["content"]
    lost, running = last_words(told).split("These were running")
    assert lost.startswith(LOST) and "- echo built > built.txt" in lost and "- touch began; sleep 300" in running
    assert "chmod" not in lost and "sleep 300" in ended.review_notes
    assert looked.results[0].split("\n")[:8] == [
        *["hello", "yes", "one", "empty", "link", "notes", "tool.sh"],
        "Exit status 0.",
    ]
    assert files_of(ended).keys() == {"tool.sh", "link", "notes/a.md", "result.md"}
    assert len(ended.events("workspace.moved")) == 1 and len(ended.events("sandbox.init_command")) == 2
    history = await (await client.temporal()).get_workflow_handle(handle.id).fetch_history()
    assert [replayed.mismatch for replayed in await replay([history])] == [None]


async def in_a_model_turn(model, client, loss):
    released, publish = threading.Event(), shell("touch published")
    model.on("worker", write("a.md"), shell("touch built"), held_until(released, publish), "Done.")
    handle = await client.start(team(), "Go.")
    await eventually(lambda: len(model.requests) == 3)
    await loss()
    released.set()

    ended = await Ended.of(handle)
    assert ended.results[-1].startswith("Not run") and files_of(ended).keys() == {"a.md"}
    assert "- touch built" in last_words(model.requests[-1])


async def about_to_finish(model, client, loss):
    released, fix = threading.Event(), shell("sed -i s/draft/final/ a.md")
    model.on("worker", write("a.md", "draft"), fix, held_until(released, "Done."))
    model.on("worker again", fix, "Done.")
    handle = await client.start(team(node(owes=["a.md"])), "Go.")
    await eventually(lambda: len(model.requests) == 3)
    await loss()
    released.set()

    assert files_of(await handle.wait()) == {"a.md": "final"} and "- sed -i" in model.requests[-1].task


async def in_child_threads(model, client, loss):
    def subagent(request):
        name = request.task.split()[0]
        return [write(f"{name}.md"), shell(f"touch {name}-began; sleep 300"), "Done."][request.turn]

    model.on("worker", call("spawn_subagents", tasks=["left", "right"]), "Done.")
    model.always("subagent", subagent)
    template = team(node(tools=["spawn_subagents"]), subagent_defaults={"tools": ["write_file", "run_command"]})
    handle = await client.start(template, "Go.")
    await appears(handle, "left-began")
    await appears(handle, "right-began")
    await loss()

    ended = await Ended.of(handle)
    assert ended.status == "Completed" and files_of(ended).keys() == {"left.md", "right.md"}
    assert sum(LOST in last_words(request) for request in model.requests) == 3
    assert len(ended.events("workspace.moved")[0].unknown_commands) == 2


async def waiting_for_a_person(model, client, loss):
    model.on("worker", write("a.md"), call("ask_operator", question="Which?"), call("read_file", path="a.md"), "Done.")
    handle = await client.start(team(node(tools=["write_file", "read_file", "ask_operator"])), "Go.")
    asked = await logged(handle, "question.asked")
    await loss()
    await client.answer(asked.question_id, "That one.")

    ended = await Ended.of(handle)
    assert ended.is_clean and "That one." in ended.results[1] and "text" in ended.results[2]


async def paused(model, client, loss):
    released = threading.Event()
    model.on("worker", write("a.md"), held_until(released, write("b.md")), "Done.")
    handle = await client.start(team(), "Go.")
    await eventually(lambda: len(model.requests) == 2)
    await handle.pause()
    released.set()
    await loss()
    await handle.resume()

    assert files_of(await handle.wait()).keys() == {"a.md", "b.md"}


async def cancelled(model, client, loss):
    model.on("worker", write("a.md"), shell("touch began; sleep 300"))
    handle = await client.start(team(), "Go.")
    await appears(handle, "began")
    await loss()
    await handle.cancel()

    ended = await handle.wait()
    assert ended.status == "Cancelled" and [file.path for file in ended.files] == ["a.md"]


async def interrupted(model, client, loss):
    model.on("worker", shell("touch began; sleep 300"), "Stopped.")
    handle = await client.start(team(), "Go.")
    await appears(handle, "began")
    await loss()
    await handle.interrupt("Stop that.")

    assert (await handle.wait()).status == "Completed"


async def terminated(model, client, loss):
    model.on("worker", write("a.md"), shell("touch began; sleep 300"))
    handle = await client.start(team(), "Go.")
    await appears(handle, "began")
    await loss()
    await (await client.temporal()).get_workflow_handle(handle.id).terminate()

    ended = await handle.wait()
    assert ended.status == "Cancelled" and files_of(ended).keys() == {"a.md"}


async def in_a_finishing_pass(model, client, loss):
    model.on("worker", write("page.html", "red"), "Built.")
    model.on("finishing", write("finishing/brief.md", "Green?"), "Briefed.")
    model.on("finisher", call("edit_file", path="page.html", old_text="red", new_text="green"), "Applied.")
    await (await client.start(team(), "Go.", project="finished", finish=True)).wait()
    runs = (await client.store()).runs

    async def briefs():
        return [question for question in await runs.questions() if question.kind == "finishing"]

    [brief] = await polled(briefs)
    await loss()
    await client.answer(brief.id, "Yes, change page.html.")

    gate = await (await client.temporal()).get_workflow_handle("finish-finished").result()
    files = files_of(await runs.get(gate["phase2RunGuid"]))
    assert gate["status"] == "Done" and files["page.html"] == "green" and "finishing/answer.md" in files


async def idle_with_its_run_deleted(model, client, loss):
    model.always(
        "worker", lambda r: "Done." if r.turn else write("new.md" if "More." in r.task else "old.md", "kept\n")
    )
    earlier = await client.start(team(), "Go.", project="idle")
    await earlier.wait()
    await earlier.delete()
    await loss()

    ended = await Ended.of(await client.start(team(), "More.", project="idle"))
    assert ended.is_clean and files_of(ended).keys() == {"old.md", "new.md"}
    assert [file.path for file in ended.files] == ["new.md"]


STATES = [
    *(in_a_command, in_a_model_turn, about_to_finish, in_child_threads, waiting_for_a_person, paused),
    *(cancelled, interrupted, terminated, in_a_finishing_pass, idle_with_its_run_deleted),
]


async def test_runs_in_every_state_finish_on_another_host_when_theirs_is_gone(cluster, connect):
    doomed, all_there = await cluster.add_host(), asyncio.Barrier(len(STATES) + 1)

    async def loss():
        await all_there.wait()
        await all_there.wait()

    async with asyncio.TaskGroup() as runs:
        for state in STATES:
            runs.create_task(state(*await connect(cluster.machine()), loss))
        await all_there.wait()
        await cluster.add_host()
        await doomed.destroy()
        await all_there.wait()

    assert not doomed.path.exists()


async def test_a_frozen_host_that_wakes_is_fenced_off_and_keeps_what_could_not_move(cluster, connect, workspace):
    (frozen, heir), released = await asyncio.gather(cluster.add_host(), cluster.add_host()), threading.Event()
    (model, client), (own_model, on_frozen) = await connect(cluster.machine()), await connect(frozen)
    model.on("worker", write("a.md"), shell("touch began; sleep 300.25"), held_until(released, write("b.md")), "Done.")
    own_model.on("worker", shell("touch began; until [ -e go ]; do sleep 0.1; done"), write("a.md"), "Done.")
    moving = await client.descend(template=team(), message="Go.", host=frozen.id)
    staying = await on_frozen.start(team(), "Go.", workspace=workspace)
    left_behind, _ = [await appears(handle, "began") for handle in (moving, staying)]

    def commands():
        return [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", "300.25"]]

    frozen.freeze()
    await logged(moving, "workspace.moved")
    assert len(commands()) == 1
    frozen.thaw()
    await eventually(lambda: not commands())
    log = (await client.store()).log
    for name in ("late", "request"):  # A free position, and one that is taken.
        with pytest.raises(Fenced):
            await log.append(Position(moving.id, None, name, epoch=0), ev.Notice(text="From the old host."))
    released.set()
    (workspace / "go").touch()

    moved, stayed = await Ended.of(moving), await Ended.of(staying)
    assert Path(moved.workspace).is_relative_to(heir.path) and files_of(moved).keys() == {"a.md", "b.md"}
    assert UNKNOWN in moved.results[1] and sorted(path.name for path in left_behind.iterdir()) == ["a.md", "began"]
    assert stayed.is_clean and stayed.results[0] == "Exit status 0." and not stayed.events("workspace.moved")

    await moving.delete()
    await eventually(lambda: not (left_behind.exists() or Path(moved.workspace).exists()))


async def test_a_project_that_cannot_move_waits_says_why_and_can_be_cancelled(cluster, connect, workspace):
    unshared, _ = await asyncio.gather(cluster.add_host(LONGSHIFT_BLOB_URL=None), cluster.add_host())
    model, client = await connect(unshared)
    model.always("worker", shell("touch began; sleep 300"))
    handles = {
        "its workspace is your own folder": await client.start(team(), "Go.", workspace=workspace),
        "unless every host has the setting blob_url": await client.descend(
            template=team(), message="Go.", host=unshared.id
        ),
    }
    for handle in handles.values():
        await appears(handle, "began")
    unshared.stop()

    for reason, handle in handles.items():
        await logged(handle, "session.notice", reason)
        assert (await handle.get()).status == "Running" and (await handle.cancel()).status == "Cancelled"
    assert len(model.requests) == 2


async def test_outages_and_a_restart_move_nothing(cluster, connect):
    (host, _), released = await asyncio.gather(cluster.add_host(), cluster.add_host()), threading.Event()
    model, client = await connect(cluster.machine())
    model.on("worker", held_until(released, write("a.md", "despite it all\n")), "Done.")
    handle = await client.descend(template=team(), message="Go.", host=host.id)
    await eventually(lambda: model.requests)

    cluster.signal_server("temporal", signal.SIGSTOP)
    host.stop()
    await asyncio.sleep(LOST_AFTER_SECONDS + 1)
    cluster.signal_server("temporal", signal.SIGCONT)
    await asyncio.sleep(0.6)  # The other host is back first, and looks around.
    assert await counts_as_alive(client, host)

    await host.start()
    await polled(lambda: counts_as_alive(client, host))
    cluster.s3.stop()
    released.set()
    await eventually(lambda: "Cannot use the bucket s3://bucket/prefix" in host.log.read_text())
    assert not await handle.artifacts()
    cluster.s3.start()

    ended = await Ended.of(handle)
    assert ended.is_clean and files_of(ended) == {"a.md": "despite it all\n"} and not ended.events("workspace.moved")
    assert cluster.s3.copies_of(b"despite it all\n")


async def test_a_machine_that_never_had_the_files_can_read_fork_restore_and_delete(cluster, connect):
    host, heir = await asyncio.gather(cluster.add_host(), cluster.add_host())
    model, client = await connect(cluster.machine())
    model.on("first", shell("echo by a command > a.md; head -c 12000000 /dev/urandom > large"), "Done.")
    model.on("second", write("b.md", "by a tool\n"), "Done.")
    handle = await client.descend(template=team(node("first"), node("second")), message="Go.", host=host.id)
    workspace = Path((await handle.wait()).workspace)
    large = (workspace / "large").read_bytes()

    assert "+by a command" in await handle.diff() and "+by a tool" in (await handle.artifacts("b.md"))[0].diff
    assert len((await handle.restore()).changes) == 3 and not list(workspace.iterdir())
    await handle.restore(undo=True)
    with pytest.raises(BadInput, match="No restore"):
        await handle.restore(to="nothing")

    lost = host.id
    await host.destroy()
    fork = await (await handle.fork(after_step=1)).wait()
    assert Path(fork.workspace).is_relative_to(heir.path) and Path(fork.workspace, "large").read_bytes() == large

    store = await client.store()
    await polled(lambda: store.hosts.lost(lost))
    assert len((await handle.restore()).changes) == 3 and Path((await handle.get()).workspace).is_relative_to(heir.path)


async def test_the_bucket_gives_no_damaged_blob_and_a_sweep_spares_what_is_about_to_be_logged(cluster, connect):
    writer, reader = [await (await connect(cluster.machine()))[1].store() for _ in range(2)]
    contents = b"left unused", b"wanted again", b"damaged"
    with writer.blobs.adding() as batch:
        unused, wanted, damaged = (batch.put(io.BytesIO(content)) for content in contents)
    await writer.blobs.share([unused, wanted, damaged])

    cluster.s3.copies_of(b"damaged")[0].write_bytes(b"dAmaged")
    with pytest.raises(MissingBlob, match="does not match its digest"):
        await reader.blobs.fetch(damaged)
    await writer.blobs.share([damaged])
    assert (await reader.blobs.fetch(damaged)).read_bytes() == b"damaged"

    sweep = Snapshots(reader, Settings()).sweep
    await sweep()
    assert all(map(cluster.s3.copies_of, contents))
    async with reader.engine.begin() as connection:
        await connection.execute(text("UPDATE bucket_blobs SET unused_since = unused_since - interval '2 days'"))
    await writer.blobs.share([wanted])
    await sweep()
    assert (
        not cluster.s3.copies_of(b"left unused") and (await reader.blobs.fetch(wanted)).read_bytes() == b"wanted again"
    )


def test_changes_since_a_snapshot_replace_what_was_in_their_way_and_leave_mounts_out():
    def written(path, draft="draft"):
        return ev.ArtifactWritten(path=path, agent_id="a", size=1, digest="new", previous_digest=None, draft=draft)

    old = Entry("file", "old", 0o755)
    recorded = {"script": old, "was-file": old, "was-folder": Entry("folder"), "was-folder/inner": old, "same": old}
    changes = [*map(written, ("script", "was-file/inner", "was-folder", "/data/mounted")), written("same", draft=None)]

    assert {path: entry.identity for path, entry in with_changes(recorded, changes).items()} == {
        "script": ("file", "new", 0o755),
        "was-file": ("folder", "", 0o755),
        "was-file/inner": ("file", "new", 0o644),
        "was-folder": ("file", "new", 0o644),
        "same": old.identity,
    }


def test_a_worker_without_working_credentials_says_so_and_asks_no_metadata_address(servers):
    with socket.create_server(("127.0.0.1", 0)) as metadata:
        address = f"http://127.0.0.1:{metadata.getsockname()[1]}"
        machine = servers.machine(AWS_ACCESS_KEY_ID="", AWS_SECRET_ACCESS_KEY="", AWS_METADATA_ENDPOINT=address)
        assert "needs credentials. Set AWS_ACCESS_KEY_ID" in machine.cli("worker", status=2).stderr
        metadata.setblocking(False)
        with pytest.raises(BlockingIOError):
            metadata.accept()
    assert "Cannot use the bucket" in servers.machine(AWS_SECRET_ACCESS_KEY="wrong").cli("worker", status=1).stderr
