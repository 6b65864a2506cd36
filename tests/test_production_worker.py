"""A worker as an operator runs it: on outside servers, behind TLS, probed and drained."""

import asyncio
import os
import signal
import subprocess
import threading
import time
from contextlib import contextmanager

import pytest

from longshift.activities.programs import BUBBLEWRAP, install
from longshift.ontology.errors import LongshiftError
from longshift.settings import Settings
from longshift.starter.stack.stack import Stack
from support.homes import Home, node, team, until
from support.model_server import write
from support.tls_proxy import NAME, TlsProxy, make_certificates


@pytest.fixture(scope="module")
async def servers(tmp_path_factory):
    """Temporal and Postgres with no worker."""
    home = Home(tmp_path_factory.mktemp("servers"), LONGSHIFT_LOCAL_WORKER="false")
    address = home.json("up")["temporalAddress"]
    await install([BUBBLEWRAP], Settings(), print)
    yield {"TEMPORAL_ADDRESS": address, "LONGSHIFT_DATABASE_URL": Stack(Settings(home=home.path)).database_url}
    home.cli("down")


@pytest.fixture
def host(servers, tmp_path, model):
    return lambda **more: Home(tmp_path / "home", **servers | more, LONGSHIFT_LOCAL_WORKER="false").using(model)


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    make_certificates(folder := tmp_path_factory.mktemp("certificates"))
    return folder


@contextmanager
def worker_of(home):
    log = home.path.with_suffix(".log")
    with log.open("a") as output:
        process = home.spawn("worker", stdout=subprocess.DEVNULL, stderr=output)
    try:
        until(lambda: (home.path / "stack" / f"worker-{process.pid}.pid").exists() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        yield process, log
    finally:
        process.kill()
        process.wait()


def problems(home, *options):
    process = home.spawn("health", *options)
    said = process.communicate()[0]
    assert process.returncode == (said != "Healthy.\n")
    return said if process.returncode else ""


def held_until(gate, reply):
    async def when_open(_):
        while not gate.is_set():
            await asyncio.sleep(0.02)
        return reply

    return when_open


def test_sigterm_lets_a_model_request_finish_and_starts_no_other(host, model, template_file):
    home, gate = host(), threading.Event()
    model.on("worker", held_until(gate, write("a.md")), "Done.")
    assert "No worker" in problems(home, "--alive")
    with worker_of(home) as (worker, log):
        assert not problems(home)
        run = home.json("run", template_file(team(node(owes=["a.md"]))), "Go.", "--detach")["id"]
        until(lambda: model.requests)

        worker.terminate()

        until(lambda: "draining" in problems(home))
        assert not problems(home, "--alive")
        gate.set()
        assert worker.wait(60) == 0 and "with 0 activities left" in log.read_text()
    assert len(model.requests) == home.json("show", run)["usage"]["requests"] == 1
    with worker_of(home):
        ended = home.json("wait", run)
    assert (ended["status"], ended["usage"]["lostRequests"], len(model.requests)) == ("Completed", 0, 2)


def test_a_drain_ends_at_its_limit_or_at_ctrl_c_and_the_request_is_made_again(host, model, template_file):
    gate = threading.Event()
    model.on("worker", held_until(gate, "Done."))
    with worker_of(host(LONGSHIFT_DRAIN_SECONDS="0.2")) as (worker, _):
        run = host().json("run", template_file(team()), "Go.", "--detach")["id"]
        until(lambda: model.requests)
        worker.terminate()
        assert worker.wait(60) == 0
    with worker_of(host(LONGSHIFT_DRAIN_SECONDS="3600")) as (worker, log):
        until(lambda: len(model.requests) == 2)
        worker.terminate()
        until(lambda: "3600 s" in log.read_text())
        worker.send_signal(signal.SIGINT)
        assert worker.wait(60) == 0
    gate.set()
    with worker_of(host()):
        ended = host().json("wait", run)
    assert (ended["status"], ended["usage"]["lostRequests"]) == ("Completed", 2)


async def test_an_api_key_over_tls_runs_a_job_and_its_revocation_fails_the_health_check(
    servers, host, certificates, model, template_file
):
    proxy = TlsProxy(servers["TEMPORAL_ADDRESS"], certificates, api_key="cloud-key")
    model.on("worker", "Done.")
    async with proxy.listening() as address:
        trust = {"TEMPORAL_TLS_SERVER_CA_CERT_PATH": str(certificates / "ca.pem"), "TEMPORAL_TLS_SERVER_NAME": NAME}
        home = host(TEMPORAL_ADDRESS=address, TEMPORAL_API_KEY="cloud-key", **trust)

        def operate():
            with worker_of(home) as (worker, _):
                assert home.json("run", template_file(team()), "Go.")["status"] == "Completed"
                proxy.api_key = "another"
                until(lambda: "Temporal cannot be used" in problems(home))
                assert not problems(home, "--alive")

                worker.send_signal(signal.SIGSTOP)
                os.utime(home.path / "stack" / f"worker-{worker.pid}.health", (time.time() - 60,) * 2)
                assert "stuck" in problems(home, "--alive")

        await asyncio.to_thread(operate)
    assert {"StartWorkflowExecution", "PollWorkflowTaskQueue", "RespondActivityTaskCompleted"} <= proxy.methods


async def test_mutual_tls_needs_the_certificate_and_checks_the_server(servers, host, certificates, monkeypatch):
    files = {"SERVER_CA_CERT": "ca.pem", "CLIENT_CERT": "client.pem", "CLIENT_KEY": "client.key"}
    right = {f"TEMPORAL_TLS_{name}_PATH": str(certificates / file) for name, file in files.items()}
    right["TEMPORAL_TLS_SERVER_NAME"] = NAME

    async def workflows(address, variables):
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(name, value)
            async with host(TEMPORAL_ADDRESS=address).client(temporal_address=address) as client:
                return await (await client.temporal(worker=False)).count_workflows()

    async with (proxy := TlsProxy(servers["TEMPORAL_ADDRESS"], certificates)).listening() as address:
        await workflows(address, right)
        assert "CountWorkflowExecutions" in proxy.methods
        for wrong in (
            {name: value for name, value in right.items() if "CLIENT" not in name},
            right | {"TEMPORAL_TLS_SERVER_NAME": "other.test"},
            right | {"TEMPORAL_TLS_SERVER_CA_CERT_PATH": str(certificates / "client.pem")},
            right | {"TEMPORAL_TLS_CLIENT_KEY_PATH": str(certificates / "missing")},
        ):
            with pytest.raises(LongshiftError, match="Cannot connect to Temporal"):
                await workflows(address, wrong)
