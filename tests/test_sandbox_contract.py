"""What every sandbox backend must do."""

import asyncio
import itertools
import os
import secrets
import socket
from dataclasses import replace

import docker
import pytest

from longshift.activities.sandbox.backends import open_sandbox
from longshift.activities.sandbox.jobs import Job, Outcome, forbid_new_jobs
from longshift.activities.sandbox.protocol import SandboxError, SandboxSpec
from longshift.composition.containers import DEFAULT_IMAGE, ResourceLimits
from longshift.settings import Settings
from longshift.starter.stack.programs import BUBBLEWRAP, install
from support.homes import eventually

TICKING = "(while :; do echo x >> tick; sleep 0.02; done)"
only_docker = pytest.mark.parametrize("backend", ["docker"], indirect=True)


class Box:
    def __init__(self, backend, spec):
        self.backend, self.spec, self.opened = backend, spec, []
        self._names = (f"job-{n}" for n in itertools.count())

    async def start(self, **changes):
        """Each call gives a new object, as another worker would have."""
        self.sandbox = open_sandbox(self.backend, replace(self.spec, **changes), Settings())
        self.opened.append(self.sandbox)
        await self.sandbox.start()

    async def run(self, command, seconds=60, name=None, max_output=2**26, **options):
        job = Job(self.sandbox, name or next(self._names))
        return await job.run(command, seconds, max_output, **options), job.output(2**23)

    async def output(self, command, **options):
        outcome, output = await self.run(command, **options)
        assert outcome == Outcome("exited", 0), output
        return output.strip()

    async def fails(self, command):
        return (await self.run(command))[0].exit_code not in (0, None)


@pytest.fixture(params=["bubblewrap", "docker"])
def backend(request):
    return request.param, request.getfixturevalue("docker_image") if request.param == "docker" else DEFAULT_IMAGE


@pytest.fixture
async def box(backend, workspace, tmp_path):
    name, image = backend
    if name == "bubblewrap":
        await install([BUBBLEWRAP], Settings(), print)
    (outputs := tmp_path / "scratch" / "outputs").mkdir(parents=True)
    (workspace / ".git").mkdir()
    spec = SandboxSpec(
        f"contract-{secrets.token_hex(6)}", workspace, outputs, (".git",), image, ResourceLimits(), False
    )
    box = Box(name, spec)
    await box.start()
    yield box
    for sandbox in box.opened:
        await sandbox.stop()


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
    await box.sandbox.stop()
    assert await has_stopped_ticking(workspace)


async def test_a_job_runs_once_however_often_it_is_asked_for(box, workspace):
    command = "echo x >> n; sleep 2; echo end; exit 5"
    first = asyncio.create_task(box.run(command, name="once"))
    await eventually((workspace / "n").exists)
    first.cancel()
    await box.start()
    await box.sandbox.launch("once", 60, as_root=False)

    answers = [
        *await asyncio.gather(*(box.run(command, name="once") for _ in range(2))),
        await box.run(command, name="once"),
    ]

    assert answers == [(Outcome("exited", 5), "end\n")] * 3 and (workspace / "n").read_text() == "x\n"


async def test_a_job_that_died_with_its_sandbox_is_lost_and_not_repeated(box, workspace):
    first = asyncio.create_task(box.run("echo x >> n; sleep 60", name="once"))
    await eventually((workspace / "n").exists)
    first.cancel()
    await box.sandbox.stop()
    await box.start()
    assert (await box.run("echo x >> n", name="once"))[0].end == "lost" and (workspace / "n").read_text() == "x\n"


async def test_nothing_starts_once_the_run_has_ended(box, workspace):
    forbid_new_jobs(box.sandbox)
    assert (await box.run("touch late"))[0].end == "lost" and not (workspace / "late").exists()


async def test_what_root_made_stays_usable(box, workspace):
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


@pytest.mark.parametrize("network", [False, True])
async def test_a_service_on_the_hosts_loopback_is_out_of_reach(box, network):
    await box.sandbox.stop()
    await box.start(network=network)
    with socket.create_server(("127.0.0.1", 0)) as service:
        _, output = await box.run(f"exec 3<> /dev/tcp/127.0.0.1/{service.getsockname()[1]}")
    assert "Connection refused" in output


@only_docker
async def test_the_network_policy_decides_whether_a_neighbour_is_reachable(box):
    server = docker.from_env().containers.run(box.spec.image, "python3 -m http.server 80", detach=True)
    try:
        server.reload()
        address = server.attrs["NetworkSettings"]["Networks"]["bridge"]["IPAddress"]
        connect = f"for n in $(seq 20); do (exec 3<> /dev/tcp/{address}/80) && exit; sleep 0.2; done; exit 1"
        assert await box.fails(connect)
        await box.sandbox.stop()
        await box.start(network=True)
        assert not await box.fails(connect)
    finally:
        server.remove(force=True)


@only_docker
async def test_limits_hold(box):
    await box.sandbox.stop()
    await box.start(resources=ResourceLimits(cpu_limit="0.5", memory_limit="64m"))
    assert (await box.run("python3 -c 'b\"x\" * 300_000_000'"))[0] == Outcome("exited", 137)
    assert docker.from_env().containers.get(box.spec.name).attrs["HostConfig"]["NanoCpus"] == 500_000_000


@only_docker
async def test_a_stopped_container_comes_back_and_a_removed_one_is_an_error(box):
    container = docker.from_env().containers.get(box.spec.name)
    container.stop(timeout=0)
    assert await box.output("echo back") == "back"
    container.remove(force=True)
    with pytest.raises(SandboxError, match="was removed"):
        await box.run("true")
