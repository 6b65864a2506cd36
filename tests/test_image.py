"""The image, built and run as the Compose file runs it. This takes minutes, so it needs BUILD_IMAGE=1.

It needs root, Docker and mmdebstrap, and starts an engine of its own.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

import docker
import httpx2
import pytest

from longshift.activities.programs import install
from longshift.settings import Settings
from longshift.starter.stack.daemons import free_port
from longshift.starter.stack.stack import Stack
from support.cluster import RCLONE, S3Server
from support.compose import compose_program
from support.docker_engine import base_system, private_engine
from support.homes import Home, node, team, until
from support.model_server import after, shell, write

pytestmark = [
    pytest.mark.skipif(not os.environ.get("BUILD_IMAGE"), reason="needs BUILD_IMAGE=1"),
    pytest.mark.timeout(1500),
]

ROOT = Path(__file__).parents[1]
AUTHORITIES = "/etc/ssl/certs/ca-certificates.crt"
# The build trusts whom this machine trusts, since its packages may come by way of a mirror.
BASE = """FROM minimal
COPY authorities.crt /usr/local/share/authorities.crt
ENV PIP_CERT=/usr/local/share/authorities.crt SSL_CERT_FILE=/usr/local/share/authorities.crt
"""


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
    return done.stdout


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    folder = tmp_path_factory.mktemp("base")
    shutil.copy(AUTHORITIES, folder / "authorities.crt")
    (folder / "Dockerfile").write_text(BASE)
    with private_engine(on_this_network=True):
        docker.from_env(timeout=120).api.import_image_from_file(str(base_system(Settings().cache)), "minimal")
        run("docker", "build", "--network=host", "--tag=base", folder)
        run(
            "docker",
            "build",
            "--network=host",
            "--build-arg=BASE=base",
            "-t",
            "longshift",
            "-f",
            ROOT / "deploy/Dockerfile",
            ROOT,
        )
        yield docker.from_env().images.get("longshift")


@pytest.fixture
async def compose(image, tmp_path, model):
    """The Compose file's own services for Longshift, pointed at a local stack's servers."""
    servers, port = Home(tmp_path / "servers", LONGSHIFT_LOCAL_WORKER="false"), free_port()
    await install([RCLONE], Settings(), print)
    (bucket := S3Server(tmp_path)).start()
    settings = {
        "TEMPORAL_ADDRESS": servers.json("up")["temporalAddress"],
        "LONGSHIFT_DATABASE_URL": Stack(Settings(home=servers.path)).database_url,
        "LONGSHIFT_BLOB_URL": "s3://bucket/prefix",
        **bucket.variables,
        "OTEL_EXPORTER_OTLP_ENDPOINT": "",
        "OPENAI_BASE_URL": model.url,
        "LONGSHIFT_MODEL": "scripted",
    }
    deploy = Path(shutil.copytree(ROOT / "deploy", tmp_path / "deploy", ignore=shutil.ignore_patterns(".env")))
    run(deploy / "compose/make-env")
    local = {"network_mode": "host", "environment": settings}
    probe = ["CMD", "python3", "-c", f"import urllib.request as r; r.urlopen('http://127.0.0.1:{port}/healthz')"]
    api = local | {"command": ["serve", "--host", "127.0.0.1", "--port", str(port)], "healthcheck": {"test": probe}}
    (deploy / "compose.override.yaml").write_text(json.dumps({"services": {"worker-1": local, "api": api}}))

    program = await compose_program()

    def compose(*arguments):
        return run(program, *arguments, cwd=deploy)

    compose.api = f"http://127.0.0.1:{port}"
    compose.secrets = dict(line.split("=", 1) for line in (deploy / ".env").read_text().splitlines() if "=" in line)
    yield compose
    compose("down", "--volumes", "--timeout", "1")
    servers.cli("down")
    bucket.stop()


def test_a_job_runs_in_a_sandbox_in_the_image_and_survives_a_restart(compose, model):
    looking = (
        "id -u; grep CapEff /proc/self/status; ls /var/lib/longshift; env | grep -c LONGSHIFT_DATABASE; unshare -U true"
    )
    model.on(
        "worker",
        shell(looking),
        after(3, write("a.md")),
        shell("echo x >> a.md; sleep 600"),
        shell("cat a.md"),
        "Done.",
    )
    compose("up", "--detach", "--no-deps", "--no-build", "--wait", "worker-1", "api")
    token = {"Authorization": f"Bearer {compose.secrets['LONGSHIFT_API_TOKEN']}"}
    api = httpx2.Client(base_url=f"{compose.api}/api", headers=token, timeout=60)

    started = api.post("/orchestrator/run", json={"template": team(node(owes=["a.md"])), "message": "Go."}).json()
    until(lambda: len(model.requests) == 2)
    compose("restart", "worker-1")  # Drains.
    until(
        lambda: (
            compose("exec", "-T", "worker-1", "sh", "-c", "cat $LONGSHIFT_HOME/workspaces/*/a.md || :") == "text\nx\n"
        )
    )
    compose("restart", "--timeout", "1", "worker-1")  # Kills the command.

    ended = json.loads(compose("exec", "-T", "worker-1", "longshift", "wait", started["id"], "--json"))
    assert (ended["status"], ended["sandbox"], ended["usage"]["lostRequests"]) == ("Completed", "bubblewrap", 0)
    _, _, _, killed, read = model.requests
    assert "unknown" in killed.results[0] and read.results[0].count("x\n") == 1
    user, capabilities, home, variables, nesting = model.requests[1].results[0].splitlines()[:5]
    assert (user, capabilities.split()[1].strip("0"), variables) == ("10001", "", "0")
    assert "No such file" in home and "unshare failed" in nesting
    [started] = api.get(f"/runs/{ended['id']}/events", params={"type": "sandbox.started"}).json()["data"]
    assert started["network"]
    assert api.get(f"/runs/{ended['id']}/files/content", params={"path": "a.md"}).text == "text\nx\n"


def test_under_dockers_own_profiles_the_worker_is_unhealthy_and_says_why(compose):
    settings = json.loads(compose("config", "--format", "json"))["services"]["worker-1"]["environment"]
    worker = docker.from_env().containers.run("longshift", environment=settings, network_mode="host", detach=True)
    try:
        until(lambda: worker.exec_run("longshift health --alive").exit_code == 0)
        status, said = worker.exec_run("longshift health")
    finally:
        worker.remove(force=True, v=True)
    assert status == 1 and b"No sandbox can start" in said
