"""A real Docker engine for the tests: the machine's own if one answers, otherwise a private one."""

import fcntl
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import docker
import pytest

from support.homes import until


def _answers():
    with suppress(docker.errors.DockerException, OSError):
        docker.from_env(timeout=5).close()
        return True
    return False


def base_system(cache):
    """No registry is needed: the image is a minimal Debian, made once."""
    archive = cache / "test-image.tar"
    cache.mkdir(parents=True, exist_ok=True)
    with archive.with_suffix(".lock").open("w") as lock, tempfile.TemporaryDirectory(dir=cache) as scratch:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not archive.exists():
            draft = Path(scratch, archive.name)
            subprocess.run(["mmdebstrap", "--variant=minbase", "--include=python3", "bookworm", draft], check=True)
            draft.replace(archive)
    return archive


@contextmanager
def engine_with_image(cache):
    """Yields the name of an image that has Python."""
    if _answers():
        yield "python:3.11-slim"
        return
    if os.geteuid() != 0 or not (shutil.which("dockerd") and shutil.which("mmdebstrap")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Docker, or root with dockerd and mmdebstrap")
    with private_engine():
        docker.from_env(timeout=120).api.import_image_from_file(str(base_system(cache)), "longshift-test")
        yield "longshift-test"


@contextmanager
def private_engine(*, on_this_network=False):
    """On this machine's network, it makes no bridge and changes no rule, so only host networking works."""
    folder = Path(tempfile.mkdtemp(prefix="dockerd-"))
    host = f"unix://{folder}/socket"
    (folder / "daemon.json").write_text("{}")
    command = ["unshare", *["--net"] * (not on_this_network), "--mount", "dockerd", "--host", host, "--iptables=false"]
    command += ["--bridge=none", "--ip-forward=false", "--ip-masq=false"] * on_this_network
    command += [f"--data-root={folder}/data", f"--exec-root={folder}/exec", f"--pidfile={folder}/pid"]
    command += [f"--config-file={folder}/daemon.json"]
    with (folder / "log").open("w") as log, pytest.MonkeyPatch.context() as patch:
        daemon = subprocess.Popen(command, stdout=log, stderr=log)
        patch.setenv("DOCKER_HOST", host)
        try:
            until(lambda: _answers() or daemon.poll() is not None)
            assert daemon.poll() is None, (folder / "log").read_text()
            yield
        finally:
            daemon.terminate()
            daemon.wait(60)
            shutil.rmtree(folder, ignore_errors=True)
