"""The model under test: the local one, or whichever the environment names."""

import json
import subprocess
import sys
from dataclasses import dataclass, field

import psutil

from longshift.activities.models.slots import Slots, local_repo
from longshift.settings import DEFAULT_SLOT, LOCAL_SLOT, Settings

LONGSHIFT = (sys.executable, "-P", "-m", "longshift")


@dataclass(frozen=True)
class Model:
    name: str
    base_url: str
    api_key: str | None = field(default=None, repr=False)
    server_pid: int | None = None

    def cpu_seconds(self) -> float:
        """What a local server and its children have used so far."""
        if self.server_pid is None:
            return 0
        server = psutil.Process(self.server_pid)
        return sum(sum(process.cpu_times()[:4]) for process in [server, *server.children(recursive=True)])


def start(name: str) -> Model:
    """Brings the stack up beforehand, so that no run is charged for that."""
    repo = local_repo(name)
    slots = Slots(Settings.load())
    slot = None if repo else slots.get(DEFAULT_SLOT)
    subprocess.run([*LONGSHIFT, "up", *(["--model", name] if repo else [])], stdout=subprocess.DEVNULL, check=True)
    if slot:
        return Model(name, slot.base_url, slot.api_key)
    status = json.loads(subprocess.check_output([*LONGSHIFT, "status", "--json"]))
    return Model(repo or name, slots.get(LOCAL_SLOT).base_url, server_pid=status["serverPids"]["ollama"])
