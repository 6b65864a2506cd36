"""Starting the stack at login: a systemd user unit, or a launchd agent on macOS."""

import plistlib
import shutil
import subprocess
import sys
from pathlib import Path

import platformdirs

from ...ontology.errors import LongshiftError
from ...settings import Settings

_UNIT = """[Unit]
Description=Longshift's local stack

[Service]
Type=oneshot
RemainAfterExit=yes
Environment={environment}
ExecStart={command} up
ExecStop={command} down

[Install]
WantedBy=default.target
"""


def _quoted(word: str) -> str:
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%").replace("\n", "\\n") + '"'


def _file(settings: Settings) -> Path:
    if sys.platform == "darwin":
        return Path.home() / "Library" / "LaunchAgents" / f"longshift-{settings.host_id}.plist"
    return platformdirs.user_config_path() / "systemd" / "user" / f"longshift-{settings.host_id}.service"


def _systemctl(*arguments: str) -> None:
    if not shutil.which("systemctl"):
        raise LongshiftError("This machine has no systemd. Run `longshift up` from your login script instead.")
    done = subprocess.run(["systemctl", "--user", *arguments], capture_output=True, text=True)
    if done.returncode:
        raise LongshiftError(f"`systemctl --user {' '.join(arguments)}` failed: {done.stderr.strip()}")


def install(settings: Settings) -> Path:
    """The service gets the home and the cache, and no other variable: keys do not belong in such a file."""
    file, command = _file(settings), [sys.executable, "-P", "-m", "longshift"]
    places = {"LONGSHIFT_HOME": str(settings.home), "LONGSHIFT_CACHE": str(settings.cache)}
    file.parent.mkdir(parents=True, exist_ok=True)
    if sys.platform == "darwin":
        job = {"Label": file.stem, "ProgramArguments": [*command, "up"], "EnvironmentVariables": places}
        file.write_bytes(plistlib.dumps(job | {"RunAtLoad": True, "AbandonProcessGroup": True}))
        return file
    environment = " ".join(_quoted(f"{name}={value}") for name, value in places.items())
    file.write_text(_UNIT.format(environment=environment, command=" ".join(map(_quoted, command))))
    try:
        _systemctl("enable", file.name)
    except LongshiftError:
        file.unlink()
        raise
    return file


def uninstall(settings: Settings) -> Path | None:
    if not (file := _file(settings)).exists():
        return None
    if sys.platform != "darwin":
        _systemctl("disable", file.name)
    file.unlink()
    return file
