"""What every sandbox backend must do. `test_sandbox_network.py` has the rest."""

import asyncio
import os
import shutil
import time

import docker
import pytest

from longshift.activities.sandbox.backends import suspend
from longshift.activities.sandbox.jobs import Outcome, forbid_new_jobs
from longshift.activities.sandbox.protocol import Launch, Mount
from longshift.settings import Settings
from support.homes import eventually
from support.sandbox import LIMITS

TICKING = "(while :; do echo x >> tick; sleep 0.02; done)"
MB = 2**20

only_docker = pytest.mark.parametrize("backend", ["docker"], indirect=True)


async def has_stopped_ticking(workspace):
    size = (workspace / "tick").stat().st_size
    await asyncio.sleep(0.3)
    return (workspace / "tick").stat().st_size == size


async def test_a_failing_command_is_a_result(box):
    assert await box.run("echo out; echo err >&2; exit 7") == (Outcome("exited", 7), "out\nerr\n")


async def test_commands_share_the_workspace_with_the_host(box, workspace):
    name, content = "odd 'name' é\n$x", bytes(range(256)) * 1000
    (workspace / name).write_bytes(content)
    assert await box.output("cp odd* copy; pwd") == "/workspace"
    assert (workspace / "copy").read_bytes() == content and (workspace / "copy").stat().st_uid == os.geteuid()


async def test_a_large_command_and_binary_output(box):
    assert await box.output(f"wc -c << 'END'\n{'x' * 1_000_000}\nEND") == "1000001"
    assert await box.output(r"printf 'a\377b'") == "a\ufffdb"


async def test_input_is_empty_and_tmp_lasts_between_commands(box):
    assert await box.output("cat; echo kept > /tmp/note") == ""
    assert await box.output("cat /tmp/note") == "kept"


async def test_a_timeout_kills_all_that_the_command_started(box, workspace):
    outcome, _ = await box.run(f"setsid sh -c '{TICKING}' & sleep 60", seconds=1)
    assert outcome.end == "timed_out" and await has_stopped_ticking(workspace)


async def test_being_killed_is_not_taken_for_a_timeout(box):
    assert (await box.run("kill -9 $$"))[0] == Outcome("exited", 137)


async def test_endless_output_is_stopped(box):
    assert (await box.run("yes", max_output=2**20))[0].end == "flooded"


async def test_background_processes_last_until_the_sandbox_stops(box, workspace):
    await box.output(f"{TICKING} &")
    await eventually((workspace / "tick").exists)
    assert not await has_stopped_ticking(workspace)
    await box.remove()
    assert await has_stopped_ticking(workspace)


async def test_a_job_runs_once_however_often_it_is_asked_for(box, workspace):
    command = "echo x >> n; sleep 2; echo end; exit 5"
    first = asyncio.create_task(box.run(command, name="once"))
    await eventually((workspace / "n").exists)
    first.cancel()
    await box.start()
    await box.sandbox.launch("once", Launch(60, MB, None))

    answers = [
        *await asyncio.gather(*(box.run(command, name="once") for _ in range(2))),
        await box.run(command, name="once"),
    ]

    assert answers == [(Outcome("exited", 5), "end\n")] * 3 and (workspace / "n").read_text() == "x\n"


async def test_a_job_that_died_with_its_sandbox_is_lost_and_not_repeated(box, workspace):
    first = asyncio.create_task(box.run("echo x >> n; sleep 60", name="once"))
    await eventually((workspace / "n").exists)
    first.cancel()
    await suspend(box.spec.folder)
    await box.start()
    assert (await box.run("echo x >> n", name="once"))[0].end == "lost" and (workspace / "n").read_text() == "x\n"


async def test_nothing_starts_once_the_run_has_ended(box, workspace):
    forbid_new_jobs(box.spec.outputs)
    assert (await box.run("touch late"))[0].end == "lost" and not (workspace / "late").exists()


async def test_what_root_made_stays_usable(box, workspace):
    await box.remove()
    await box.start(installs=True)
    assert await box.output("mkdir out; echo a > out/a; id -u", as_root=True) == "0"
    await box.sandbox.hand_back_files()
    assert await box.output("echo b >> out/a; cat out/a") == "a\nb"
    assert (workspace / "out").stat().st_uid == os.geteuid()


async def test_the_host_is_out_of_sight(box, tmp_path, monkeypatch):
    monkeypatch.setenv("PLANTED_KEY", "planted-value")
    (tmp_path / "secret").write_text("x")
    assert "planted-value" not in await box.output("env; cat /proc/[0-9]*/environ 2> /dev/null; true")
    assert await box.fails(f"cat {tmp_path}/secret") and await box.fails(f"ls {Settings().cache}")
    assert await box.fails("touch .git/x") and await box.fails("mv .git moved")


async def test_the_output_cannot_be_swapped_for_a_host_file(box, tmp_path):
    (tmp_path / "secret").write_text("hidden")
    assert await box.output(f"ln -sf {tmp_path}/secret /outputs/$LONGSHIFT_JOB.log") == ""


async def test_commands_have_no_capabilities_and_can_gain_none(box):
    status = dict(
        line.split(":\t") for line in (await box.output("grep -E '^(Cap|NoNew)' /proc/self/status")).split("\n")
    )
    assert int(status["CapEff"], 16) == int(status["CapPrm"], 16) == 0 and status["NoNewPrivs"] == "1"
    assert await box.fails("python3 -c 'import socket; socket.socket(socket.AF_PACKET, socket.SOCK_RAW)'")


async def test_mounts_variables_and_the_working_directory(box, tmp_path):
    for name in ("theirs", "ours"):
        (tmp_path / name).mkdir()
    (tmp_path / "theirs" / "a").write_text("read me")
    (tmp_path / "swapped").symlink_to(tmp_path / "theirs")
    mounts = (
        Mount(tmp_path / "theirs", "/data", True),
        Mount(tmp_path / "ours", "/out"),
        Mount(tmp_path / "swapped", "/s"),
    )
    await box.remove()
    await box.start(
        mounts=(*box.spec.mounts, *mounts), environment={"WORD": "$a b"}, working_directory="/workspace/app"
    )
    assert await box.output('cp /data/a /out/b; echo "$WORD"; pwd') == "$a b\n/workspace/app"
    assert (tmp_path / "ours" / "b").read_text() == "read me"
    assert await box.fails("touch /data/x") and await box.fails("cat /s/a")


async def test_a_sleeping_sandbox_keeps_its_files_and_a_removed_one_is_born_again(box):
    await box.output("echo kept > /tmp/note")
    born = (await box.sandbox.wake()).birth
    await suspend(box.spec.folder)
    assert await box.output("cat /tmp/note") == "kept" and (await box.sandbox.wake()).birth == born
    if box.backend == "docker":
        docker.from_env().containers.get(box.sandbox.name).remove(force=True)
    else:
        shutil.rmtree(box.spec.folder)
    assert await box.fails("cat /tmp/note") and (await box.sandbox.wake()).birth != born


async def test_a_snapshot_holds_what_was_installed(box, tmp_path):
    await box.output("echo saved > /tmp/note")
    assert await box.sandbox.save(box.snapshot) > 0
    await box.output("echo later > /tmp/note")
    await box.remove()
    await box.start(snapshot=box.snapshot)
    assert await box.output("cat /tmp/note") == "saved"


@pytest.mark.parametrize("backend", ["docker"], indirect=True)
async def test_a_command_waits_for_a_snapshot_that_is_being_taken(box):
    await box.output("head -c 40000000 /dev/urandom > /tmp/bulk")
    api, began = docker.from_env().api, f"{time.time():f}"
    saving = asyncio.create_task(box.sandbox.save(box.snapshot))
    await eventually(lambda: api.inspect_container(box.sandbox.name)["State"]["Paused"])

    await box.output("echo during > /tmp/note")
    await saving

    history = api.events(began, f"{time.time():f}", {"container": box.sandbox.name}, decode=True)
    actions = [event["Action"].partition(":")[0] for event in history]
    assert actions[actions.index("pause") :][:3] == ["pause", "commit", "unpause"]


@pytest.mark.parametrize(
    ("limit", "command"),
    [
        ("memory_limit", "python3 -c 'import time; hog = b\"x\" * 400_000_000; time.sleep(20)'"),
        (
            "memory_limit",
            "for n in 1 2 3 4 5; do python3 -c 'import time; h = b\"x\" * 40_000_000; time.sleep(3)' & done; wait",
        ),
        ("process_limit", "for n in $(seq 300); do sleep 20 & done; wait"),
        ("disk_quota", "for n in $(seq 400); do head -c 1000000 /dev/zero > part$n; sleep 0.01; done; sleep 20"),
        ("disk_quota", "head -c 400000000 /dev/zero > /tmp/one"),
        ("disk_quota", "(sleep 0.2; head -c 30000000 /dev/zero | tee /tmp/a > b; sleep 20) & sleep 20"),
    ],
)
async def test_passing_a_limit_is_named_and_the_sandbox_goes_on(box, workspace, limit, command):
    await box.remove()
    await box.start(limits=LIMITS._replace(memory=100 * MB, processes=64, disk=40 * MB))
    outcome, _ = await box.run(command, seconds=15)
    assert outcome.end != "timed_out" and {incident.limit for incident in box.incidents()} == {limit}
    assert sum(file.stat().st_size for file in workspace.iterdir()) < 200 * MB
    assert await box.output("rm -f part* b /tmp/a /tmp/one; echo fine") == "fine" and not box.incidents()


async def test_what_was_there_before_does_not_count_and_a_full_sandbox_cannot_grow(box, workspace):
    await box.remove()
    (workspace / "large").write_bytes(os.urandom(30 * MB))
    await box.start(limits=LIMITS._replace(disk=20 * MB))
    assert await box.output("head -c 10000000 large > some") == "" and not box.incidents()
    await box.run("cat large > more")
    assert box.incidents() and await box.fails("cat large > again") and (workspace / "again").stat().st_size <= MB
    await box.output("rm more again some")
    assert await box.output("head -c 5000000 large > fits") == ""


@only_docker
async def test_the_cores_are_limited(box):
    await box.remove()
    await box.start(limits=LIMITS._replace(cores=0.5))
    assert docker.from_env().containers.get(box.sandbox.name).attrs["HostConfig"]["NanoCpus"] == 500_000_000
