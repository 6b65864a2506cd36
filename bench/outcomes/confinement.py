"""Bubblewrap around the peers and the checks, since both run what a model wrote."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from longshift.activities.sandbox.backends import bubblewrap_program
from longshift.settings import Settings

_SYSTEM = ("/usr", "/bin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache", "/etc/passwd", "/etc/ssl/certs")


def confined(
    command: Sequence[str], workspace: Path, *, keep_changes: bool, visible: Mapping[str, Path] | None = None
) -> list[str]:
    """The command with no network and no environment, seeing only programs, the workspace and `visible`."""
    python = Path(sys.executable).resolve()
    arguments = [str(bubblewrap_program(Settings.load())), "--unshare-all", "--die-with-parent", "--new-session"]
    arguments += ["--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--clearenv"]
    for name, value in {"PATH": "/opt/bin:/usr/bin:/bin", "HOME": "/tmp", "LANG": "C.UTF-8"}.items():
        arguments += ["--setenv", name, value]
    for inside, outside in ({path: path for path in (*_SYSTEM, sys.base_prefix)} | dict(visible or {})).items():
        arguments += ["--ro-bind-try", str(outside), inside]
    arguments += ["--symlink", str(python), "/opt/bin/python"]
    if keep_changes:
        return [*arguments, "--bind", str(workspace), "/workspace", "--chdir", "/workspace", *command]
    arguments += ["--ro-bind", str(workspace), "/given", "--tmpfs", "/workspace", "--chdir", "/workspace"]
    return [*arguments, "sh", "-c", 'cp -R /given/. . && exec "$@"', "sh", *command]
