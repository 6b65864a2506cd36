"""Reading server-sent events, and holding them to the official AG-UI client."""

import json
import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pytest

from longshift.settings import Settings

_VERSION = "1.0.5"


class Frame(NamedTuple):
    event: str | None
    id: str | None
    data: dict

    @property
    def type(self):
        return self.data.get("type")


def frames_in(lines):
    fields = {}
    for line in lines:
        if line:
            name, _, fields[name] = line.partition(": ")
        elif data := fields.pop("data", None):
            yield Frame(fields.pop("event", None), fields.pop("id", None), json.loads(data))


def frames(api, path, last_id=None, **query):
    """The connection lasts for as long as the generator is kept."""
    with api.stream("GET", path, params=query, headers={"Last-Event-ID": last_id} if last_id else {}) as response:
        yield from frames_in(response.raise_for_status().iter_lines())


def through(stream, is_last):
    taken = []
    for frame in stream:
        taken.append(frame)
        if is_last(frame):
            return taken
    raise AssertionError(f"The stream ended early, after {taken[-3:]}")


@cache
def _installed():
    folder = Settings().cache / f"ag-ui-client-{_VERSION}"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        draft = tempfile.mkdtemp(dir=folder.parent)
        options = ["--silent", "--no-package-lock", "--no-audit", "--ignore-scripts", "--prefix", draft]
        subprocess.run(["npm", "install", *options, f"@ag-ui/client@{_VERSION}"], check=True)
        with suppress(OSError):  # Another process was quicker.
            Path(draft).rename(folder)
    return folder


def official_client(*jobs):
    """A job is a list of frames, or what agui_client.mjs takes. Fails if the client refuses or warns."""
    if not (shutil.which("node") and shutil.which("npm")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Node and npm")
    given = [
        job if isinstance(job, dict) else {"stream": "".join(f"data: {json.dumps(frame.data)}\n\n" for frame in job)}
        for job in jobs
    ]
    command = ["node", Path(__file__).with_name("agui_client.mjs"), _installed()]
    done = subprocess.run(command, input=json.dumps(given), capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr[-1500:]
    results = json.loads(done.stdout)
    assert [warning for result in results for warning in result["warnings"]] == []
    return results
