"""Giving a request to each system. Each runner says whether the system claimed success."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import IO

from longshift.activities.models.capabilities import model_facts
from longshift.settings import Settings

from .confinement import confined
from .meter import Meter, serving
from .model import LONGSHIFT

PEERS = ("crewai", "smolagents")

_SCRIPTS = Path(__file__).with_name("peers")
_COMPLETED = (0, 3)
_TEMPERATURE = 0.2  # That of Longshift's templates.


def run_longshift(template: str, request: str, workspace: Path, meter: Meter, output: IO[bytes]) -> bool:
    command = [*LONGSHIFT, "run", template, request, "--model", meter.model.name, "--workspace", str(workspace)]
    with serving(meter) as url:
        environment = os.environ | {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "metered"}
        ran = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    return ran.returncode in _COMPLETED


def run_peer(name: str, request: str, workspace: Path, meter: Meter, output: IO[bytes]) -> bool:
    environment, facts = peer_environment(), model_facts(meter.model.name)
    job = {
        "request": request,
        "model": meter.model.name,
        "temperature": _TEMPERATURE if facts.temperature == "always" else None,
        "native_tools": facts.native_tools,
    }
    with tempfile.TemporaryDirectory() as folder, serving(meter, Path(folder, "socket")):
        visible = {str(environment): environment, "/peers": _SCRIPTS, "/meter": Path(folder)}
        command = [str(environment / "bin" / "python"), f"/peers/with_{name}.py", json.dumps(job)]
        command = confined(command, workspace, keep_changes=True, visible=visible)
        status = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output).returncode
    return status == 0


def peer_environment() -> Path:
    """The peers' own virtual environment, made on first use."""
    folder, wanted = Settings.load().cache / "outcome-peers", _SCRIPTS / "requirements.txt"
    installed = folder / wanted.name
    if not installed.exists() or installed.read_text() != wanted.read_text():
        print(f"Installing the peers in {folder}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([folder / "bin" / "pip", "install", "--quiet", "--requirement", wanted], check=True)
        installed.write_text(wanted.read_text())
    return folder
