"""Leases on a real stack. The services are real processes, and write down for themselves when they are up."""

import asyncio
import itertools
import os
import shutil
import signal
import socket
import sys
import threading
from pathlib import Path

import psutil
import pytest

from longshift.ontology.leases import arbiter_id
from longshift.starter.handle import polled
from longshift.starter.histories import chain
from longshift.starter.stack.daemons import free_port
from support.api import api_of, everything
from support.cluster import Host
from support.histories import export_histories
from support.homes import Ended, Home, eventually, node, team, until
from support.managed import sdk_of
from support.model_server import call

BUDGET, SIZES = 24, {"small": 4, "medium": 10, "daemon": 12, "large": 22}


class Rig:
    def __init__(self, home, model_url):
        self.home, self.journal = home, home.path / "journal"
        self.ports = {name: free_port() for name in SIZES}
        self.journal.touch()
        script = Path(__file__).parent / "support" / "gpu_service.py"
        serve = {name: f"{sys.executable} -IS {script} {name} {port} journal" for name, port in self.ports.items()}
        ways = {name: f"command = '{command}'" for name, command in serve.items()}
        ways["medium"] += f"\nhealth = 'http://127.0.0.1:{self.ports['medium']}/health'"
        ways["daemon"] = (  # As with systemctl, whose stop returns when the process is gone.
            f"start = 'setsid {serve['daemon']} & echo $! > daemon.pid'\n"
            "stop = 'p=$(cat daemon.pid); kill $p && until grep -q \"down daemon $p\" journal; do sleep 0.05; done'"
        )
        tables = [
            f'[services.{name}]\nurl = "http://127.0.0.1:{self.ports[name]}"\nvram_gb = {SIZES[name]}\n{way}'
            for name, way in ways.items()
        ]
        (home.path / "config.toml").write_text(f"""
            gpus.main.vram_gb = {BUDGET}
            services.broken = {{url = "http://127.0.0.1:1", vram_gb = 1, command = "echo CUDA says no; exit 3"}}
            [slots.default]
            base_url = "{model_url}"
            api_key = "test-key-1"
            [slots.default.models.scripted]
            vram_gb = 1
            start = "touch loaded"
            stop = "rm loaded"
            health = "test -e loaded"
            {chr(10).join(tables)}
        """)

    @property
    def entries(self):
        return [line.split() for line in self.journal.read_text().splitlines()]

    @property
    def running(self):
        """By name. One that was killed has had no chance to write that down."""
        return {name: int(pid) for what, name, pid in self.entries if what == "up" and _lives(int(pid))}

    @property
    def is_empty(self):
        return not self.running and not (self.home.path / "loaded").exists()

    def serves(self, name):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.ports[name])) == 0 and (self.home.path / "loaded").exists()


def _lives(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture(scope="module")
def rig(tmp_path_factory, model_server):
    rig = Rig(Home(tmp_path_factory.mktemp("gpu-home")).using(model_server), model_server.url)
    rig.home.cli("up")
    yield rig
    rig.home.cli("down")


@pytest.fixture
async def client(rig):
    async with rig.home.client() as client:
        yield client


def using(*services, tools=(), **more):
    return team(node(tools=list(tools)), gpu_services=services, **more)


def held_until(event, reply="Done."):
    async def answer(_):
        await eventually(event.is_set)
        return reply

    return answer


async def once(handle, is_so):
    async def look():
        return run if is_so(run := await handle.get()) else None

    return await polled(look, 60) or pytest.fail(repr(await handle.get()))


def lease_states(ended):
    return [state for state, _ in itertools.groupby(event.state for event in ended.events("session.lease"))]


async def test_fifty_runs_share_a_gpu_through_crashes(rig, client, model):
    kinds = ["small", "medium", "small daemon", "large", "medium daemon", "small", "small medium"]
    wishes, unserved, go = [kinds[n % len(kinds)].split() for n in range(50)], [], threading.Event()

    async def work(request):
        await eventually(go.is_set)
        unserved.extend(name for name in wishes[int(request.task.split()[0])] if not rig.serves(name))
        return "Done."

    model.always("worker", work)
    runs = [await client.start(using(*wish), f"{number} is your number.") for number, wish in enumerate(wishes)]
    queued = await once(runs[-1], lambda run: "Queued" in (run.waiting_for or ""))
    [host] = rig.home.json("gpu")
    assert queued.status == "Pending" and "Queued for GPU main" in rig.home.cli("show", queued.id).stdout
    assert len(host["leases"]) > 40 and 0 < host["gpus"][0]["usedGb"] <= BUDGET

    temporal, victims = await client.temporal(), [host["leases"][place]["holder"] for place in (0, 30)]
    await eventually(lambda: model.requests)
    for victim in victims:
        await temporal.get_workflow_handle(victim).terminate()
    wishes[:] = [[] if run.id in victims else wish for run, wish in zip(runs, wishes, strict=True)]
    go.set()
    for part, after in (("worker", 12), ("temporal", 30)):
        await eventually(lambda after=after: len(model.requests) >= after, 120)
        rig.home.kill(part)
        await asyncio.sleep(0.2)
        rig.home.cli("up")
    ended = [await run.wait() for run in runs]

    assert [run.status for run in ended] == ["Cancelled" if run.id in victims else "Completed" for run in runs]
    assert not unserved and await eventually(lambda: rig.is_empty)
    changes = [SIZES[name] * (1 if what == "up" else -1) for what, name, _ in rig.entries]
    assert max(itertools.accumulate(changes)) + 1 <= BUDGET and sum(changes) == 0
    assert len(changes) / 2 < sum(map(len, wishes))  # Runs shared them.
    places = {lease["holder"]: place for place, lease in enumerate(host["leases"])}
    firsts = dict.fromkeys(runs[int(request.task.split()[0])].id for request in model.requests)
    assert all(turn <= places.get(run, 50) + 20 for turn, run in enumerate(firsts))


async def test_the_lease_is_given_up_while_nobody_works(rig, client, model, tmp_path):
    go, seen = threading.Event(), []

    def check(_):
        seen.append(rig.serves("large"))
        return "Done."

    asking = call("ask_operator", question="Which colour?")
    model.on("lead", call("spawn_subagents", tasks=["ask", "work"]), check)
    model.always("subagent", lambda r: held_until(go) if r.task.startswith("work") else check if r.turn else asking)
    swarm = team(
        node("lead", tools=["spawn_subagents"]),
        gpu_services=["large"],
        subagent_defaults={"tools": ["ask_operator"]},
        circuit_breaker={"session_timeout_seconds": 60},
    )
    first = await client.start(swarm, "Go.")
    await once(first, lambda run: run.status == "Waiting")
    model.on("worker", "Done.")
    second = await client.start(using("medium", circuit_breaker={"session_timeout_seconds": 2}), "Go.")
    await asyncio.sleep(3)
    assert (await second.get()).status == "Pending" and rig.serves("large")  # One thread is still at work.

    go.set()
    assert (await second.wait()).status == "Completed" and await eventually(lambda: rig.is_empty)
    [question] = rig.home.json("questions")
    rig.home.cli("answer", question["id"], "Green")

    ended = await Ended.of(first)
    assert ended.is_clean and seen == [True, True]
    assert lease_states(ended) == ["waiting", "held", "given_up", "waiting", "held"]
    for name in (first.id, arbiter_id(client.settings.host_id)) if os.environ.get("RECORD_HISTORIES") else ():
        export_histories(rig.home, name, tmp_path, "leases")


async def test_the_lease_outlasts_continuing_as_new(rig, client, model):
    for name in ("first", "second"):
        model.on(name, *[call("ask_operator", question=f"{n}?") for n in range(2)], lambda _: str(rig.serves("small")))
    nodes = [node(name, tools=["ask_operator"]) for name in ("first", "second")]
    handle, temporal = await client.start(team(*nodes, gpu_services=["small"]), "Go."), await client.temporal()
    arbiter, thread = arbiter_id(client.settings.host_id), f"{handle.id}.1.1"

    async def lengthen(name, signal, payload):
        workflow = temporal.get_workflow_handle(name)
        lacking = 1000 - (await workflow.describe()).history_length
        await asyncio.gather(*(workflow.signal(signal, payload) for _ in range(lacking)))

    async def answer_after(*meanwhile):
        [question] = await polled(client.questions, 60)
        await asyncio.gather(*meanwhile)
        await client.answer(question.id, "Yes.")

    await answer_after(lengthen(handle.id, "thread_waiting", {"thread": "none", "label": None}))
    await answer_after(lengthen(thread, "padding", None), eventually(lambda: rig.is_empty))
    await answer_after(eventually(lambda: rig.is_empty))
    await answer_after(lengthen(arbiter, "report", {}))

    assert (await handle.wait()).result == "True" and await eventually(lambda: rig.is_empty)
    for name in (handle.id, thread, arbiter):
        assert len([history async for history in chain(temporal, name)]) > 1


async def test_a_queued_run_can_be_cancelled(rig, client, model):
    model.on("worker", held_until(go := threading.Event()))
    first = await client.start(using("large"), "Go.")
    await eventually(lambda: model.requests)
    second = await client.start(using("medium"), "Go.")
    await once(second, lambda run: run.waiting_for)

    cancelled = await second.cancel()
    await eventually(lambda: [one["holder"] for one in rig.home.json("gpu")[0]["leases"]] == [first.id])
    go.set()

    assert (cancelled.status, cancelled.waiting_for) == ("Cancelled", None)
    assert (await first.wait()).status == "Completed" and await eventually(lambda: rig.is_empty)


async def test_a_pause_lets_the_request_finish_first(rig, client, model):
    go = threading.Event()
    model.on("worker", held_until(go, call("list_files")), lambda _: str(rig.serves("small")))
    handle = await client.start(using("small", tools=["list_files"]), "Go.")
    await eventually(lambda: model.requests)

    await handle.pause()
    await asyncio.sleep(1.5)
    assert rig.serves("small")
    go.set()
    await eventually(lambda: rig.is_empty)

    await handle.resume()
    assert (await handle.wait()).result == "True"


def test_an_idle_session_holds_nothing(rig, model):
    model.always("*", lambda _: str((rig.home.path / "loaded").exists()))
    with api_of(rig.home) as api:
        sdk = sdk_of(api)
        agent, place = sdk.agents.create(name="helper", model="scripted"), sdk.environments.create(name="plain")
        session = sdk.sessions.create(agent=agent.id, environment_id=place.id)

        def replies():
            return [one.content[0].text for one in sdk.sessions.events.list(session.id) if one.type == "agent.message"]

        for turn in (1, 2):
            hello = {"type": "user.message", "content": [{"type": "text", "text": "Hello."}]}
            sdk.sessions.events.send(session.id, events=[hello])
            until(lambda turn=turn: len(model.requests) == turn)
            until(lambda: rig.is_empty)

        assert replies() == ["True", "True"] and everything(api, "/api/gpus")[0]["leases"] == []


async def test_what_cannot_be_had_is_refused_before_any_request(rig, client, model, template_file):
    refused = rig.home.cli("run", template_file(using("large", "small")), "Go.", status=2)
    assert "can never fit: it needs 27 GB" in refused.stderr

    request = {"template": using("large", "small"), "message": "Go."}
    bare = await (await client.temporal()).execute_workflow("BuildRun", request, id="bare", task_queue="longshift")
    broken = await Ended.of(await client.start(using("broken", "small", "misspelt"), "Go."))
    with socket.create_server(("127.0.0.1", rig.ports["large"])):
        displaced = await (await client.start(using("large"), "Go.")).wait()

    assert "can never fit" in bare["error"] and "did not start is answering" in displaced.error
    assert "broken did not start: its command exited with 3" in broken.error and "CUDA says no" in broken.error
    assert "'misspelt', which is not in config.toml" in broken.events("session.notice")[0].text
    assert not model.requests and await eventually(lambda: rig.is_empty)


async def test_a_unit_that_dies_is_restarted_until_it_has_died_too_often(rig, client, model):
    model.always("worker", held_until(never := threading.Event()))
    handle, killed = await client.start(using("small"), "Go."), []
    await eventually(lambda: model.requests)

    for _ in range(3):
        await eventually(lambda: rig.running.get("small") not in (None, *killed) and rig.serves("small"))
        await eventually(lambda: rig.home.json("gpu")[0]["leases"][0]["waitingFor"] is None)
        killed.append(rig.running["small"])
        os.kill(killed[-1], signal.SIGKILL)

    ended = await Ended.of(handle)
    never.set()
    assert "small died 3 times" in ended.error and any("small died" in e.text for e in ended.events("session.lease"))
    assert await eventually(lambda: rig.is_empty)


async def test_nothing_is_left_running_whatever_is_killed(rig, client, model):
    model.always("worker", held_until(go := threading.Event()))
    handle, temporal = await client.start(using("medium", "daemon"), "Go."), await client.temporal()
    await eventually(lambda: model.requests)

    def is_served_anew(before):
        return rig.running.keys() == before.keys() and not {*rig.running.values()} & {*before.values()}

    before = rig.running
    await asyncio.sleep(1.5)  # For the worker to see the board.
    await temporal.get_workflow_handle(arbiter_id(client.settings.host_id)).terminate()
    for name in before:
        os.kill(int((rig.home.path / "units" / f"{name}.unit" / "keeper").read_text()), signal.SIGKILL)
    await eventually(lambda: is_served_anew(before))

    rig.home.cli("down")
    assert rig.is_empty and {unit["state"] for unit in rig.home.json("gpu")[0]["units"]} == {"stopped"}
    assert "leases and the queue are not shown" in rig.home.cli("gpu").stderr
    rig.home.cli("up")
    await eventually(lambda: len(rig.running) == 2)

    await temporal.get_workflow_handle(handle.id).terminate()
    assert await eventually(lambda: rig.is_empty)
    go.set()


async def test_a_unit_runs_on_the_host_that_registered_it(rig, client, model, tmp_path, workspace):
    shared = {"TEMPORAL_ADDRESS": client.stack.temporal.address, "LONGSHIFT_DATABASE_URL": client.stack.database_url}
    other = Host(tmp_path / "other", **shared, LONGSHIFT_LOCAL_WORKER="false")
    other.path.mkdir()
    shutil.copy(rig.home.path / "secret.key", other.path)
    (other.path / "config.toml").write_text(f"""
        gpus.main.vram_gb = 8
        services.small = {{url = "http://127.0.0.1:1", host = "{client.settings.host_id}", vram_gb = 4, command = "no"}}
        services.own = {{url = "http://127.0.0.1:1", vram_gb = 8, start = "touch on", stop = "rm on", health = "ls on"}}
    """)
    model.on("worker", lambda _: f"{[*rig.running]} {(other.path / 'on').exists()}")
    await other.start()
    try:
        async with other.using(model).client() as visitor:
            ended = await (await visitor.start(using("small", "own"), "Go.", workspace=workspace)).wait()
        assert ended.result == "['small'] True"
        assert {host["host"] for host in rig.home.json("gpu")} == {other.id, client.settings.host_id}
        await eventually(lambda: rig.is_empty and not (other.path / "on").exists())
    finally:
        other.stop()
