"""The deployment files. `test_image.py` builds and runs the image."""

import json
import re
import shutil
import stat
import subprocess
from pathlib import Path

import pytest
import yaml
from cryptography.fernet import Fernet

from longshift.settings import Settings
from support.compose import compose_program

DEPLOY = Path(__file__).parents[1] / "deploy"


async def test_the_compose_file_is_valid_has_no_default_secret_and_publishes_on_loopback_only(tmp_path):
    deploy = shutil.copytree(DEPLOY, tmp_path / "deploy", ignore=shutil.ignore_patterns(".env"))
    check = [await compose_program(), "config", "--format", "json"]
    assert "run compose/make-env" in subprocess.run(check, cwd=deploy, capture_output=True, text=True).stderr

    subprocess.run([deploy / "compose/make-env"], check=True, capture_output=True)
    services = json.loads(subprocess.run(check, cwd=deploy, capture_output=True, check=True).stdout)["services"]

    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {"127.0.0.1"}
    mounted = [volume for service in services.values() for volume in service.get("volumes", ())]
    assert all(Path(volume["source"]).is_file() for volume in mounted if volume["type"] == "bind")
    assert Fernet(services["worker-1"]["environment"]["LONGSHIFT_SECRET_KEY"])
    assert stat.S_IMODE((deploy / ".env").stat().st_mode) == 0o600
    assert subprocess.run([deploy / "compose/make-env"], capture_output=True).returncode, "It replaces no secrets."


@pytest.mark.parametrize("file", ["Dockerfile", "compose.yaml", "kubernetes/kustomization.yaml", "kubernetes/api.yaml"])
def test_each_variable_is_a_setting(file):
    named = set(re.findall(r"LONGSHIFT_(\w+)", (DEPLOY / file).read_text())) - {"DATABASE_PASSWORD"}
    assert set(map(str.lower, named)) <= Settings.model_fields.keys()


def test_kubernetes_waits_out_a_drain():
    workers, _ = yaml.safe_load_all((DEPLOY / "kubernetes/workers.yaml").read_text())
    [drain] = re.findall(r"DRAIN_SECONDS=(\d+)", (DEPLOY / "kubernetes/kustomization.yaml").read_text())
    assert workers["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] > int(drain) + 2
